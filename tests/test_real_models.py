"""Real files through `togi.compile`, on the x86 levels that this CPU runs, against the peers."""

import pytest
from support.kernels import LEVELS
from support.peers import relative_error, run_litert, run_onnxruntime
from support.real_models import (
    DYNAMIC_RANGE_TFLITE,
    FLOAT_ONNX,
    FLOAT_TFLITE,
    comparable_onnx,
    free_dimensions_fixed,
    tflite_file,
    tiered,
    with_float_weights,
)

import togi
from togi.frontends import input_specs, read_model
from togi.seeded import seeded_inputs

QUICK = ["mnist_cntk", "hello_world_fp32", "mlperf_tiny_anomaly_fp32"]
# They take minutes, and have no kind of layer that the others lack.
HEAVY = ["light_densenet121", "light_inception_v2", "light_vgg19", "light_zfnet512"]


def assert_matches(source, oracle, levels=LEVELS):
    shapes = {spec.name: free_dimensions_fixed(spec.shape) for spec in input_specs(read_model(source))}
    feeds = expected = None
    for level in levels:
        model = togi.compile(source, target=level, threads=2, shapes=shapes, cache=False)
        feeds = feeds or seeded_inputs(model.inputs)
        expected = expected or oracle(feeds)
        actual = model.run(feeds)
        assert list(actual) == list(expected)
        for output in expected:
            assert relative_error(actual[output], expected[output]) < 1e-4, f"{output} on {level}"


@pytest.mark.parametrize("name", tiered(FLOAT_ONNX, QUICK))
def test_onnx(name):
    proto = comparable_onnx(name)
    assert_matches(
        proto, lambda feeds: run_onnxruntime(proto, feeds), LEVELS[-1:] if name in HEAVY else LEVELS
    )


@pytest.mark.parametrize("name", tiered(FLOAT_TFLITE, QUICK))
def test_tflite(name):
    path = tflite_file(name)
    assert_matches(path, lambda feeds: run_litert(path, feeds))


def test_dynamic_range_tflite():
    """On the file itself LiteRT would round the activations to eight bits."""
    path = tflite_file(DYNAMIC_RANGE_TFLITE)
    assert_matches(path, lambda feeds: run_litert(with_float_weights(path.read_bytes()), feeds))
