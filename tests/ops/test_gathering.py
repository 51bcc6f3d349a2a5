"""Indices that come at run time."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

import togi
from togi import frontends, graph

TABLE = np.arange(5 * 19, dtype=np.float32).reshape(5, 19)


def embedding(count):
    nodes = [
        helper.make_node("Gather", ["table", "ids"], ["rows"], name="embed"),
        helper.make_node("Relu", ["rows"], ["y"]),
    ]
    ids = helper.make_tensor_value_info("ids", TensorProto.INT64, [count])
    y = helper.make_tensor_value_info("y", TensorProto.FLOAT, [count, 19])
    body = helper.make_graph(nodes, "g", [ids], [y], [numpy_helper.from_array(TABLE, "table")])
    return helper.make_model(body, opset_imports=[helper.make_opsetid("", 19)])


def test_rows_are_picked_from_either_end():
    ids = np.array([4, 0, -1, -5, 2])
    np.testing.assert_array_equal(togi.compile(embedding(5))(ids), TABLE[ids])


@pytest.mark.parametrize("bad", [5, -6, 2**32, 2**62, -(2**63)])
def test_an_index_out_of_range_is_an_error_and_the_model_goes_on(bad, tmp_path):
    togi.compile(embedding(3)).save(tmp_path / "net.togi")
    model = togi.load(tmp_path / "net.togi")
    with pytest.raises(togi.TogiError, match="Gather node 'embed': an index is out of range for 5"):
        model(np.array([0, bad, 1]))
    np.testing.assert_array_equal(model(np.array([0, 3, 1])), TABLE[[0, 3, 1]])


def test_the_evaluator_checks_too():
    with pytest.raises(togi.TogiError, match="out of range"):
        graph.evaluate_model(frontends.read_model(embedding(1)), {"ids": np.array([5])})
