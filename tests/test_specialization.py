"""Models that one compile cannot serve: a small input decides a shape, or the logic needs a length itself."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import TensorProto, helper, numpy_helper
from support.graphs import integers, noise

import togi
import togi.compiler
from togi.specialization.variants import MOST_VARIANTS

WEIGHTS, X = noise(64, 24), noise(1, 64)


def model_with(nodes, inputs, **constants):
    declared = [
        helper.make_tensor_value_info(name, TensorProto.INT64 if name == "n" else TensorProto.FLOAT, shape)
        for name, shape in inputs.items()
    ]
    weights = [numpy_helper.from_array(values, name) for name, values in constants.items()]
    outputs = [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)]
    return helper.make_model(
        helper.make_graph(nodes, "g", declared, outputs, weights), opset_imports=[helper.make_opsetid("", 17)]
    )


REPEATED = model_with(
    [helper.make_node("MatMul", ["x", "w"], ["p"]), helper.make_node("Tile", ["p", "n"], ["y"])],
    {"x": [1, 64], "n": [2]},
    w=WEIGHTS,
)
SQUEEZED = model_with([helper.make_node("Squeeze", ["x"], ["y"])], {"x": ["rows", 3]})
CLIPPED = model_with(
    [helper.make_node("Slice", ["x", "first", "last"], ["y"])],
    {"x": ["rows"]},
    first=integers(0),
    last=integers(5),
)


@pytest.fixture
def compiles(monkeypatch):
    finished, compile_model = [], togi.compiler.compile_model

    def recording(*arguments, **options):
        finished.append(compile_model(*arguments, **options))
        return finished[-1]

    monkeypatch.setattr(togi.compiler, "compile_model", recording)
    return finished


def repeat(model, times):
    assert_allclose(model(X, integers(times, 1)), np.tile(X @ WEIGHTS, (times, 1)), atol=1e-5)


def test_each_value_is_compiled_once_and_that_is_said_once(compiles, caplog):
    model = togi.compile(REPEATED, cache=False)
    for times in (2, 3, 2, 3, 4):
        repeat(model, times)
    assert len(compiles) == 3
    (notice,) = caplog.messages
    assert "each value of 'n'" in notice


def test_the_variants_are_bounded_and_hold_one_copy_of_the_weights(compiles):
    model = togi.compile(REPEATED, cache=False)
    for times in [*range(2, MOST_VARIANTS + 4), 2]:
        repeat(model, times)
    artifacts = [engine.artifact for engine in model._variants.engines]
    assert (len(artifacts), len(compiles)) == (MOST_VARIANTS, MOST_VARIANTS + 3)
    assert len({block.ctypes.data for artifact in artifacts for block in artifact.blocks}) == 1
    assert sum(artifact.weights.nbytes for artifact in artifacts) < WEIGHTS.nbytes


def test_the_cache_keeps_each_value_apart(compiles):
    for times in (5, 6, 5, 6):
        repeat(togi.compile(REPEATED), times)
    assert len(compiles) == 2


def test_a_file_holds_one_value_and_refuses_others(tmp_path):
    model, path = togi.compile(REPEATED), tmp_path / "net.togi"
    with pytest.raises(togi.TogiError, match="comes from 'n'"):
        model.save(path)
    repeat(model, 2)
    model.save(path)
    repeat(loaded := pickle.loads(pickle.dumps(togi.load(path))), 2)
    with pytest.raises(togi.InputError, match=r"'n' is \[2, 1\]"):
        repeat(loaded, 3)
    repeat(model, 3)
    with pytest.raises(togi.InputError, match="needed 2"):
        model.save(path)


def test_a_length_that_decides_the_rank_is_compiled_in(caplog):
    model = togi.compile(SQUEEZED)
    for rows in (1, 4, 1):
        assert_array_equal(model(noise(rows, 3)), noise(rows, 3).squeeze())
    (notice,) = caplog.messages
    assert "'rows'" in notice or "rows" in notice.partition("unless")[2]


def test_a_slice_is_right_on_both_sides_of_its_end(compiles):
    model = togi.compile(CLIPPED, cache=False)
    for rows in (3, 4, 5, 6, 9, 2):
        assert_array_equal(model(noise(rows)), noise(rows)[:5])
    assert len(compiles) <= 2


def test_a_shape_that_is_computed_from_data_cuts_the_model(compiles):
    nodes = [
        helper.make_node("ReduceMax", ["n"], ["shape"], axes=[0], keepdims=0),
        helper.make_node("Reshape", ["x", "shape"], ["y"]),
    ]
    model = togi.compile(model_with(nodes, {"x": [1, 64], "n": [50, 2]}), cache=False)
    for shape in (4, 16), (32, 2):
        assert_array_equal(model(X, np.full((50, 2), shape)), X.reshape(shape))
    assert not any("n" in artifact.pinned for artifact in compiles)


def test_a_range_as_long_as_the_data_says_needs_no_compile_for_each_length(compiles):
    nodes = [
        helper.make_node("ReduceSum", ["x"], ["total"], keepdims=0),
        helper.make_node("Range", ["zero", "total", "one"], ["steps"]),
        helper.make_node("Mul", ["steps", "total"], ["y"]),
    ]
    model = togi.compile(
        model_with(nodes, {"x": ["rows"]}, zero=np.array(0, "f"), one=np.array(1, "f")), cache=False
    )
    for rows in 40, 77, 300:
        assert_array_equal(model(np.ones(rows, np.float32)), np.arange(rows) * rows)
    assert len(compiles) == 2
