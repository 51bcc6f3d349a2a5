"""A real text encoder, as it is published and as ONNX Runtime's tools rewrite it."""

from collections import Counter

import numpy as np
import onnx
import pytest
from support.files import hub_file
from support.peers import relative_error, run_onnxruntime

import togi
from togi.frontends import read_model
from togi.graph import with_single_operators

pytestmark = pytest.mark.slow

LAYERS = 6
RANDOM = np.random.default_rng(0)
FEEDS = {
    "input_ids": RANDOM.integers(1000, 20000, (2, 12)),
    "attention_mask": (np.arange(12) < [[12], [7]]).astype(np.int64),
    "token_type_ids": RANDOM.integers(0, 2, (2, 12)),
}


@pytest.fixture(scope="module")
def minilm():
    return hub_file("Xenova/all-MiniLM-L6-v2/onnx/model.onnx")


def optimized(source, folder, has_multi_head_attention=False):
    from onnxruntime.transformers.fusion_options import FusionOptions
    from onnxruntime.transformers.optimizer import optimize_model

    options, path = FusionOptions("bert"), folder / "optimized.onnx"
    options.use_multi_head_attention = has_multi_head_attention
    optimize_model(str(source), optimization_options=options, opt_level=0).save_model_to_file(str(path))
    return path


def with_multi_head_attention(source, folder):
    return optimized(source, folder, has_multi_head_attention=True)


def saved_by_a_session(source, folder):
    import onnxruntime

    options, path = onnxruntime.SessionOptions(), folder / "saved.onnx"
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(path)
    onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    return path


def assert_matches(path):
    actual, expected = togi.compile(path, cache=False).run(FEEDS), run_onnxruntime(path, FEEDS)
    for name in expected:
        assert relative_error(actual[name], expected[name]) < 1e-4, name


def test_every_long_spelling_is_recognised(minilm):
    counts = Counter(node.op_type for node in with_single_operators(read_model(minilm)).graph)
    assert (counts["LayerNormalization"], counts["Gelu"]) == (2 * LAYERS + 1, LAYERS)
    assert counts["ReduceMean"] == counts["Erf"] == 0
    assert_matches(minilm)


@pytest.mark.parametrize(
    ("rewritten", "operator"),
    [
        (optimized, "Attention"),
        (with_multi_head_attention, "MultiHeadAttention"),
        (saved_by_a_session, "FusedMatMul"),
    ],
)
def test_fused_operators(minilm, tmp_path, rewritten, operator):
    path = rewritten(minilm, tmp_path)
    assert sum(node.op_type == operator for node in onnx.load(path).graph.node) == LAYERS
    assert_matches(path)
