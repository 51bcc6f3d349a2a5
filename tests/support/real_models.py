"""The real float models, in forms whose outputs are worth comparing."""

import numpy as np
import onnx
import pytest

from support.files import shared_file
from support.tflite_files import pack, schema, unpack
from togi.bench.weights import with_seeded_weights, without_final_softmax

FLOAT_ONNX = [
    "light_bvlc_alexnet",
    "light_densenet121",
    "light_inception_v1",
    "light_inception_v2",
    "light_resnet50",
    "light_shufflenet",
    "light_squeezenet",
    "light_vgg19",
    "light_zfnet512",
    "mnist_cntk",
    "mobilenet_v2_224_fp32",
    "mobilenet_v3_small_224_fp32",
    "ultraface_rfb_320",
    "yunet_n_dynamic",
]
FLOAT_TFLITE = [
    "hello_world_fp32",
    "blazeface_front_fp16",
    "mlperf_tiny_anomaly_fp32",
    "mlperf_tiny_resnet8_fp32",
    "mlperf_tiny_vww_fp32",
    "mobilenet_v1_025_224_fp32",
    "mobilenet_v1_224_fp32",
    "mobilenet_v2_224_fp32",
    "mobilenet_v3_small_224_fp32",
    "mobilenet_v3_large_224_fp32_untrained",
]
DYNAMIC_RANGE_TFLITE = "mlperf_tiny_kws_dynamic_range"
MOBILENETS = [
    "mobilenet_v1_224_int8",
    "mobilenet_v2_224_int8",
    "mobilenet_v3_small_224_int8",
    "mobilenet_v3_large_224_int8_untrained",
]
OLDER_MOBILENETS = ["mobilenet_v1_224_uint8", "mobilenet_v2_224_uint8", "mobilenet_v3_small_224_uint8"]
TINY = [f"mlperf_tiny_{name}_int8" for name in ("anomaly", "kws", "resnet8", "vww")] + [
    "micro_speech_int8",
    "ds_cnn_small_int16",
]
INTEGER_TFLITE = TINY + MOBILENETS + OLDER_MOBILENETS


def tiered(names, quick):
    return [pytest.param(name, marks=[] if name in quick else [pytest.mark.slow]) for name in names]


def comparable_onnx(name):
    proto = onnx.load(shared_file(f"onnx/{name}.onnx"))
    if name.startswith("light_"):
        proto = without_final_softmax(with_seeded_weights(proto))
    _expose_logits(proto)
    return proto


def tflite_file(name):
    return shared_file(f"tflite/{name}.tflite")


def with_float_weights(content):
    model = unpack(content)
    for tensor in model.subgraphs[0].tensors:
        if tensor.type == schema.TensorType.INT8:
            buffer, quantization = model.buffers[tensor.buffer], tensor.quantization
            stored = buffer.data.view(np.int8).reshape(tensor.shape)
            axis = quantization.quantizedDimension
            real = np.moveaxis(np.moveaxis(stored, axis, -1) * quantization.scale, -1, axis)
            buffer.data = np.frombuffer(real.astype(np.float32).tobytes(), np.uint8)
            tensor.type, tensor.quantization = schema.TensorType.FLOAT32, None
    return pack(model)


def free_dimensions_fixed(shape):
    return tuple(n if isinstance(n, int) else 96 if position else 1 for position, n in enumerate(shape))


def _expose_logits(proto):
    """ONNX Runtime's Sigmoid is good to 1e-7 absolute, which says nothing of a score of 1e-6."""
    outputs = {value.name for value in proto.graph.output}
    for node in proto.graph.node:
        if node.op_type == "Sigmoid" and node.output[0] in outputs:
            node.op_type = "Identity"
