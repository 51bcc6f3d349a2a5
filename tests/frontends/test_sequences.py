"""Sequences of a static length become tensor operators."""

import numpy as np
import pytest
from support.containers import agrees_with_onnxruntime, parse
from support.graphs import integers, noise

import togi
from togi.hosted import HostedModel

CONSTANTS = (
    "<int64 zero = {0}, int64 one = {1}, int64 two = {2}, int64 last = {-1}, int64[2] uneven = {1, 4}>"
)


def model_with(nodes, opset=17):
    return parse(f"(float[N, 5] x, int64 i, int64[2] given) => (float[] y) {CONSTANTS} {{ {nodes} }}", opset)


def feeds(batch):
    return {"x": noise(batch, 5), "i": np.array(-2), "given": integers(2, 3)}


@pytest.mark.parametrize("opset", [11, 17])
@pytest.mark.parametrize(
    "nodes",
    [
        "s = SplitToSequence<keepdims = 0>(x) y = SequenceAt(s, i)",
        "s = SplitToSequence<axis = 1>(x) y = SequenceAt(s, last)",
        "s = SplitToSequence(x, two) y = SequenceAt(s, last)",
        "s = SplitToSequence<axis = -1>(x, uneven) y = SequenceAt(s, one)",
        "s = SplitToSequence(x, two) n = SequenceLength(s) y = Cast<to = 1>(n)",
        "d = Shape(x) n = Gather(d, one) h = Div(n, two) "
        "s = SplitToSequence<axis = 1>(x, h) y = SequenceAt(s, two)",
        "s = SplitToSequence<axis = 1, keepdims = 0>(x) y = ConcatFromSequence<axis = 0, new_axis = 1>(s)",
        "s = SplitToSequence<axis = 1>(x, two) t = SequenceErase(s, one) y = ConcatFromSequence<axis = 1>(t)",
        "a = Neg(x) s = SequenceConstruct(x, a) t = Identity(s) "
        "y = ConcatFromSequence<axis = -1, new_axis = 1>(t)",
        "a = Neg(x) e = SequenceEmpty() s = SequenceInsert(e, x) "
        "t = SequenceInsert(s, a, zero) y = SequenceAt(t, zero)",
    ],
)
def test_it_is_generated_code_throughout(nodes, opset):
    if opset < 14:  # Identity did not take sequences yet.
        nodes = nodes.replace("t = Identity(s)", "t = SequenceInsert(s, x)")
    model = agrees_with_onnxruntime(model_with(nodes, opset), feeds(3), feeds(4))
    assert not isinstance(model, HostedModel)


@pytest.mark.parametrize(
    "nodes",
    [
        "s = SplitToSequence<axis = 1>(x, given) y = SequenceAt(s, one)",
        "s = SplitToSequence<axis = 1>(x, uneven) y = SequenceAt(s, i)",
        "a = Neg(x) s = SequenceConstruct(x, a) y = SequenceAt(s, i)",
        "s = SplitToSequence(x) y = ConcatFromSequence<axis = 1>(s)",
    ],
)
def test_what_depends_on_data_is_left_to_the_host(nodes):
    assert isinstance(agrees_with_onnxruntime(model_with(nodes), feeds(3)), HostedModel)


@pytest.mark.parametrize("maker", ["SplitToSequence<axis = 1>(x, uneven)", "SequenceConstruct(x)"])
def test_a_position_out_of_range_stays_an_error(maker):
    with pytest.raises(togi.TogiError, match="out of range"):
        togi.compile(model_with(f"s = {maker} y = SequenceAt(s, two)")).run(feeds(3))
