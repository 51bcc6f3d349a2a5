"""The sets of models that the benchmarks run."""

from dataclasses import replace
from pathlib import Path

import onnx

from togi.bench.weights import with_seeded_weights, without_final_softmax
from togi.seeded import seeded_inputs
from togi.specialization import Specializer
from togi.specialization.shapes import example_shape
from togi.specs import Array

DEFAULT_FOLDER = Path(__file__).resolve().parents[2] / "shared" / "models"

SETS = {
    "fp32": (
        "tflite/mobilenet_v1_224_fp32.tflite",
        "tflite/mobilenet_v2_224_fp32.tflite",
        "tflite/mobilenet_v3_small_224_fp32.tflite",
        "tflite/mobilenet_v3_large_224_fp32_untrained.tflite",
        "onnx/mobilenet_v2_224_fp32.onnx",
        "onnx/mobilenet_v3_small_224_fp32.onnx",
        "onnx/ultraface_rfb_320.onnx",
        "onnx/light_resnet50.onnx",
    ),
    "int8": (
        "tflite/mobilenet_v1_224_int8.tflite",
        "tflite/mobilenet_v2_224_int8.tflite",
        "tflite/mobilenet_v3_small_224_int8.tflite",
        "tflite/mobilenet_v3_large_224_int8_untrained.tflite",
        "onnx/mobilenet_v2_224_qdq_int8.onnx",
        "onnx/resnet18_224_qdq_int8.onnx",
        "tflite/mlperf_tiny_kws_int8.tflite",
        "tflite/mlperf_tiny_resnet8_int8.tflite",
        "tflite/mlperf_tiny_vww_int8.tflite",
    ),
    "tflite": (
        "tflite/ssd_mobilenet_v1_coco_uint8.tflite",
        "tflite/deeplabv3_mnv2_dm05_uint8.tflite",
        "tflite/movenet_lightning_int8.tflite",
        "tflite/blazeface_front_fp16.tflite",
        "tflite/lstm_mnist_fp32.tflite",
        "tflite/lstm_mnist_int8.tflite",
    ),
}


def with_weights(path: Path, scratch: Path) -> Path:
    """The file itself, or for a `light_*` file, which has no weights, a seeded copy in `scratch`."""
    if not path.name.startswith("light_"):
        return path
    copy = scratch / path.name
    onnx.save(without_final_softmax(with_seeded_weights(onnx.load(path))), copy)
    return copy


def example_inputs(path: Path) -> dict[str, Array]:
    """Seeded, with the shapes that the file records or else a batch of one. Nothing is compiled."""
    model = Specializer(path, "native", {}, cache=False)
    shapes = model.default_shapes or map(example_shape, model.inputs)
    return seeded_inputs(replace(spec, shape=s) for spec, s in zip(model.inputs, shapes, strict=False))
