"""Real files through the evaluator, against ONNX Runtime."""

import numpy as np
import pytest
from support.bounds import assert_reads_in_range
from support.peers import relative_error, run_onnxruntime
from support.real_models import FLOAT_ONNX, comparable_onnx, free_dimensions_fixed, tiered

from togi.frontends import input_specs, read_model
from togi.graph import declare_model, evaluate_model

QUICK = [
    "mnist_cntk",
    "mobilenet_v3_small_224_fp32",
    "ultraface_rfb_320",
    "yunet_n_dynamic",
    "light_shufflenet",
]


@pytest.mark.parametrize("name", tiered(FLOAT_ONNX, QUICK))
def test_matches_onnxruntime(name):
    proto = comparable_onnx(name)
    model = read_model(proto)
    shapes = {spec.name: free_dimensions_fixed(spec.shape) for spec in input_specs(model)}
    random = np.random.default_rng(0)
    feeds = {name: random.uniform(-1, 1, shape).astype(np.float32) for name, shape in shapes.items()}

    assert_reads_in_range(declare_model(model, shapes).outputs)
    actual, expected = evaluate_model(model, feeds), run_onnxruntime(proto, feeds)
    assert list(actual) == list(expected)
    for output in expected:
        assert relative_error(actual[output], expected[output]) < 1e-4, output
