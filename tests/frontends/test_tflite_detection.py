"""TFLite_Detection_PostProcess against LiteRT, in generated code and as standard ONNX."""

import numpy as np
import onnx
import onnx_ir as ir
import pytest
from support.files import shared_file
from support.peers import run_litert, run_onnxruntime
from support.tflite_detection import CLASSES, detector

import togi
from togi.errors import ModelError
from togi.frontends import read_model
from togi.interchange.standard import read_standard


def assert_same_detections(actual, expected, written=None):
    """LiteRT leaves the rows that are not `written` as it finds them, and togi clears them."""
    assert list(actual) == list(expected)
    *rows, count = expected
    np.testing.assert_array_equal(actual[count], expected[count], strict=True)
    if written is None:
        written = np.arange(expected[rows[0]].shape[1]) < expected[count]
    for name in rows:
        assert actual[name].shape == expected[name].shape
        np.testing.assert_allclose(actual[name][0, written], expected[name][0, written], atol=2e-6)
        assert not actual[name][0, ~written].any()


def check(content, feeds, written=None):
    expected = run_litert(content, feeds)
    assert_same_detections(togi.compile(content).run(feeds), expected, written)
    proto = ir.to_proto(read_standard(content))
    onnx.checker.check_model(proto, full_check=True)
    assert_same_detections(run_onnxruntime(proto, feeds), expected, written)
    return list(expected.values())[-1].item()


@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
@pytest.mark.parametrize("regular", [False, True])
def test_suppression(dtype, regular):
    assert check(*detector(dtype, use_regular_nms=regular, max_detections=20)) == 20


@pytest.mark.parametrize(
    ("options", "counts"),
    [
        ({"columns": CLASSES, "encoding": 10, "nms_score_threshold": 0.0}, [12]),
        ({"dtype": np.uint8, "nms_score_threshold": 255 / 256}, range(1, 12)),
        ({"nms_score_threshold": 2.0}, [0]),
        ({"nms_score_threshold": 2.0, "use_regular_nms": True}, [0]),
        ({"use_regular_nms": True, "detections_per_class": 2, "max_classes_per_detection": 2}, [10]),
    ],
)
def test_options(options, counts):
    assert check(*detector(**options)) in counts


@pytest.mark.parametrize("classes", [3, CLASSES + 2])
def test_several_classes_for_each_detection(classes):
    written = np.tile(np.arange(classes) < CLASSES, 12)
    assert check(*detector(max_classes_per_detection=classes), written) == 12


@pytest.mark.parametrize("kind", ["fast", "regular"])
def test_model_from_the_tensorflow_converter(kind):
    path = shared_file(f"tflite/glow_ops/tflite_detection_post_processing_{kind}.tflite")
    feeds = {}
    for value, part in zip(read_model(path).graph.inputs, ["boxes", "scores"], strict=True):
        content = path.with_name(f"tflite_detection_post_processing_{part}.bin").read_bytes()[1:]
        feeds[value.name] = np.frombuffer(content, np.float32).reshape(value.shape.numpy())
    assert check(path.read_bytes(), feeds) > 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"num_classes": 2}, "6 scores a box for 2 classes"),
        ({"max_detections": 0}, "not all positive"),
        ({"nms_iou_threshold": 1.5}, "nms_iou_threshold is 1.5"),
        ({"y_scale": "ten"}, "malformed"),
    ],
)
def test_malformed_options(options, message):
    with pytest.raises(ModelError, match=message):
        read_model(detector(**options)[0])
