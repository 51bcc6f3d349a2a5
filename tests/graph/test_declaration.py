import numpy as np
import onnx_ir as ir
import pytest
from onnx import helper
from support.graphs import floats, integers, model_of, node, noise, single, value_info

from togi.errors import InputError, ModelError, UnsupportedError
from togi.frontends import read_model
from togi.graph import check_supported, declare_model, evaluate_model, format_graph
from togi.tensor import Constant, Origin, Placeholder
from togi.tensor.traversal import operands_of, topological_order

FEEDS = {"x": noise(2, 3)}


def graph_of(*nodes, constants=None, **options):
    return read_model(model_of(nodes, FEEDS, constants, **options))


def test_every_unsupported_operator_is_listed_at_once():
    model = graph_of(
        node("Divine", "x", "a", name="first"),
        node("Divine", "a", "b", name="second"),
        node("Relu", "b", name="foreign", domain="example"),
    )
    with pytest.raises(UnsupportedError) as refusal:
        check_supported(model)
    assert str(refusal.value).splitlines()[:3] == [
        "The model uses 2 operators that togi does not support:",
        "  Divine: nodes 'first', 'second'",
        "  example.Relu: node 'foreign'",
    ]


def test_operators_in_and_before_branches_are_listed_too():
    branch = helper.make_graph([node("Augur", "a", "d")], "branch", [], [value_info("d", np.float32, None)])
    choice = node("If", "flag", then_branch=branch, else_branch=branch)
    model = graph_of(node("Guess", "x", "a"), choice, constants={"flag": np.array(True)})
    with pytest.raises(UnsupportedError, match=r"Augur: .*\n  Guess: "):
        check_supported(model)


def test_nodes_that_no_output_needs_are_ignored():
    model = graph_of(node("Divine", "x", "unused"), node("Neg", "x"))
    np.testing.assert_array_equal(evaluate_model(model, FEEDS)["y"], -FEEDS["x"])


def test_the_constant_part_is_evaluated():
    model = graph_of(
        node("Shape", "x", "shape"),
        node("ReduceProd", "shape", "count"),
        node("Reshape", "x count", "flat"),
        node("Exp", "w", "gain"),
        node("Mul", "flat gain", name="scaling"),
        constants={"w": noise(6)},
    )
    program = declare_model(model, {})
    (y,) = program.outputs
    flat, gain = operands_of(y)
    assert isinstance(gain, Constant)
    np.testing.assert_allclose(gain.values, np.exp(noise(6)))
    assert [tensor.name for tensor in topological_order([y])] == ["x", "flat", "gain", "y"]
    assert program.origins == {flat: Origin("flat", "Reshape"), y: Origin("scaling", "Mul")}


def test_every_step_of_a_node_has_its_origin():
    program = declare_model(graph_of(node("Softmax", "x", name="scores")), {})
    steps = topological_order(program.outputs)[1:]
    assert len({step.name for step in steps}) == 4
    assert program.origins == dict.fromkeys(steps, Origin("scores", "Softmax"))


def test_views_of_weights_copy_nothing():
    nodes = [node("Reshape", "w shape", "r"), node("Transpose", "r", "t"), node("Unsqueeze", "t axes")]
    constants = {"w": noise(4, 6, 10), "shape": integers(15, 16), "axes": integers(0)}
    model = graph_of(*nodes, constants=constants)
    (y,) = declare_model(model, {}).outputs
    np.testing.assert_array_equal(y.values[0], constants["w"].reshape(15, 16).T)
    assert np.shares_memory(y.values, model.graph.initializers["w"].const_value.numpy())


def test_constants_of_other_types_fold():
    nodes = [node("Sqrt", "w", "root"), node("CastLike", "root x", "narrow"), node("Add", "x narrow")]
    model = graph_of(*nodes, constants={"w": np.array([4.0, 9.0, 16.0])})
    np.testing.assert_array_equal(evaluate_model(model, FEEDS)["y"], FEEDS["x"] + floats([2, 3, 4]))


def test_an_output_may_be_an_input_a_constant_or_another_output():
    nodes = [node("Identity", "x", "same"), node("Neg", "x", "y"), node("Dropout", "y", "again")]
    program = declare_model(graph_of(*nodes, constants={"w": noise(2)}, outputs="same w y again"), {})
    same, weight, y, again = program.outputs
    assert isinstance(same, Placeholder) and isinstance(weight, Constant) and again is y


def test_the_model_is_left_as_it_was():
    model = graph_of(node("Neg", "w", "n"), node("Add", "x n"), constants={"w": noise(3)})
    before = ir.to_proto(model).SerializeToString()
    declare_model(model, {})
    assert ir.to_proto(model).SerializeToString() == before


def test_a_deep_graph_needs_no_recursion():
    chain = [node("Neg", f"v{n}" if n else "x", f"v{n + 1}") for n in range(3000)]
    np.testing.assert_array_equal(
        evaluate_model(graph_of(*chain, outputs="v3000"), FEEDS)["v3000"], FEEDS["x"]
    )


def test_free_dimensions_come_from_shapes():
    proto, _ = single("Relu", FEEDS["x"])
    proto.graph.input[0].CopyFrom(value_info("x", np.float32, ["batch", 3]))
    proto.graph.output[0].CopyFrom(value_info("y", np.float32, ["batch", -1]))
    assert declare_model(read_model(proto), {"x": (7, 3)}).outputs[0].shape == (7, 3)
    with pytest.raises(InputError, match="Input 'x' has free dimensions"):
        declare_model(read_model(proto), {})


@pytest.mark.parametrize(
    ("dtype", "shape", "cause"),
    [(np.float32, [2, 4], "shape"), (np.float32, [2, 3, 1], "shape"), (np.int32, [2, 3], "type int32")],
)
def test_outputs_are_checked_against_what_the_model_declares(dtype, shape, cause):
    proto, _ = single("Relu", FEEDS["x"])
    proto.graph.output[0].CopyFrom(value_info("y", dtype, shape))
    with pytest.raises(ModelError, match=f"Output 'y': the model declares {cause}"):
        declare_model(read_model(proto), {})


@pytest.mark.parametrize(
    ("feeds", "cause"),
    [({"z": noise(2, 3)}, r"inputs are \['x'\]"), ({"x": np.zeros((2, 3))}, "must be float32")],
)
def test_evaluation_checks_its_inputs(feeds, cause):
    with pytest.raises(InputError, match=cause):
        evaluate_model(graph_of(node("Relu", "x")), feeds)


def test_format_graph():
    model = graph_of(
        node("Gemm", "x w", "product", name="dense", alpha=0.5, transB=1),
        node("Clip", "product _ top"),
        constants={"w": noise(4, 3), "top": floats(6)},
    )
    assert format_graph(model).splitlines() == [
        "opset 19",
        "input x: float32[2, 3]",
        "product = Gemm(x, w: float32[4, 3], alpha=0.5, transB=1)  # dense",
        "y = Clip(product, _, top: float32[] {6.0})",
        "output y: float32",
    ]


def branch_of(operator):
    return helper.make_graph(
        [node(operator, "a", operator)], "b", [], [value_info(operator, np.float32, None)]
    )


@pytest.mark.parametrize(("rank", "function"), [(2, np.exp), (3, np.abs)])
def test_a_branch_on_a_shape_is_taken_at_compile_time(rank, function):
    model = graph_of(
        node("Neg", "x", "a"),
        node("Shape", "x", "shape"),
        node("Size", "shape", "rank"),
        node("Equal", "rank wanted", "flag"),
        node("If", "flag", then_branch=branch_of("Exp"), else_branch=branch_of("Abs")),
        constants={"wanted": np.array(rank)},
    )
    np.testing.assert_allclose(evaluate_model(model, FEEDS)["y"], function(-FEEDS["x"]))


def test_the_steps_of_a_definition_belong_to_the_node_that_calls_it():
    program = declare_model(graph_of(node("MeanVarianceNormalization", "x", name="norm", axes=[1])), {})
    assert set(program.origins.values()) == {Origin("norm", "MeanVarianceNormalization")}
