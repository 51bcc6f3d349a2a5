"""Real files through the evaluator, against ONNX Runtime."""

import numpy as np
import onnx
import pytest
from support.bounds import assert_reads_in_range
from support.files import shared_file
from support.peers import relative_error, run_onnxruntime

from togi.bench.weights import with_seeded_weights
from togi.frontends import input_specs, read_model
from togi.graph import declare_model, evaluate_model

QUICK = [
    "mnist_cntk",
    "mobilenet_v3_small_224_fp32",
    "ultraface_rfb_320",
    "yunet_n_dynamic",
    "light_shufflenet",
]
HEAVY = [
    "mobilenet_v2_224_fp32",
    "light_bvlc_alexnet",
    "light_densenet121",
    "light_inception_v1",
    "light_inception_v2",
    "light_resnet50",
    "light_squeezenet",
    "light_vgg19",
    "light_zfnet512",
]


def free_dimensions_fixed(shape):
    return tuple(n if isinstance(n, int) else 96 if position else 1 for position, n in enumerate(shape))


def expose_logits(proto):
    """ONNX Runtime's Sigmoid is good to 1e-7 absolute, which says nothing of a score of 1e-6."""
    outputs = {value.name for value in proto.graph.output}
    for node in proto.graph.node:
        if node.op_type == "Sigmoid" and node.output[0] in outputs:
            node.op_type = "Identity"


@pytest.mark.parametrize("name", QUICK + [pytest.param(name, marks=pytest.mark.slow) for name in HEAVY])
def test_matches_onnxruntime(name):
    proto = onnx.load(shared_file(f"onnx/{name}.onnx"))
    if name.startswith("light_"):
        proto = with_seeded_weights(proto)
    expose_logits(proto)
    model = read_model(proto)
    shapes = {spec.name: free_dimensions_fixed(spec.shape) for spec in input_specs(model)}
    random = np.random.default_rng(0)
    feeds = {name: random.uniform(-1, 1, shape).astype(np.float32) for name, shape in shapes.items()}

    assert_reads_in_range(declare_model(model, shapes).outputs)
    actual, expected = evaluate_model(model, feeds), run_onnxruntime(proto, feeds)
    assert list(actual) == list(expected)
    for output in expected:
        assert relative_error(actual[output], expected[output]) < 1e-4, output
