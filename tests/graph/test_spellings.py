"""Long spellings become single operators, and stay as they are where that would change the model."""

import itertools
import math

import numpy as np
import onnx_ir as ir
import pytest
from onnx import helper, numpy_helper
from support.graphs import floats, integers, model_of, node, noise, value_info
from support.peers import relative_error, run_onnxruntime

from togi.compiler import describe_stage
from togi.frontends import read_model
from togi.graph import evaluate_model, with_single_operators
from togi.graph.spellings import rewrite
from togi.targets import resolve_target

X = noise(2, 3, 8) * 2
CONSTANTS = {
    "one": floats(1),
    "two": floats(2),
    "three": floats(3),
    "half": floats(0.5),
    "minus_half": floats(-0.5),
    "root_two": floats(1.414213),
    "root_half": floats(math.sqrt(0.5)),
    "slope": floats(0.797885),
    "bend": floats(0.044715),
    "epsilon": floats(0.01),
    "last": integers(-1),
    "middle": integers(1),
    "whole_two": np.array(2),
    "deep_two": np.full((1, 1, 1, 1), 2, np.float32),
    "epsilons": np.abs(noise(8)),
}


def program(*lines, **attributes):
    """Each line is `output Operator inputs`. `attributes` holds those of a node, by its output."""
    words = [line.split(maxsplit=2) for line in lines]
    return [
        node(operator, inputs, output, **attributes.get(output, {})) for output, operator, inputs in words
    ]


def spelled(nodes, outputs="y", opset=11, x=X):
    used = {name for each in nodes for name in each.input}
    narrowed = {name: c.astype(x.dtype) if c.dtype.kind == "f" else c for name, c in CONSTANTS.items()}
    constants = {name: array for name, array in narrowed.items() if name in used}
    return model_of(nodes, {"x": x}, constants, outputs, opset, x.dtype)


def layer_norm(*changes, axes=(-1,), **attributes):
    lines = ["m ReduceMean x", "c Sub x m", "s Pow c two", "v ReduceMean s", "e Add v epsilon", "r Sqrt e"]
    by_output = {line.split()[0]: line for line in [*lines, "y Div c r", *changes]}
    return program(*by_output.values(), **{"m": {"axes": axes}, "v": {"axes": axes}, **attributes})


def rms_norm(*ending, square=("s Pow x two",)):
    lines = [*square, "v ReduceMean s", "e Add epsilon v", *ending]
    return program(*lines, v={"axes": [-1]}, wide={"to": 1})


def softmax(*ending, axes=(-1,)):
    lines = ["p ReduceMax x", "g Sub x p", "w Exp g", "t ReduceSum w", *ending]
    return program(*lines, p={"axes": axes}, t={"axes": axes})


ERF = ["u Div x root_two", "f Erf u", "gate Add f one"]
HALVED = ["h Mul x gate", "y Mul h half"]
CUBIC = ["b Mul bend cube", "sum Add x b", "u Mul sum slope", "f Tanh u", "gate Add one f"]

FIRING = {
    "layer norm": ("LayerNormalization", layer_norm()),
    "layer norm of a product": ("LayerNormalization", layer_norm("s Mul c c")),
    "layer norm by a reciprocal": ("LayerNormalization", layer_norm("i Reciprocal r", "y Mul i c")),
    "layer norm that centres twice": ("LayerNormalization", layer_norm("again Sub x m", "y Div again r")),
    "layer norm of two axes": ("LayerNormalization", layer_norm(axes=[2, 1])),
    "layer norm with a cast exponent": (
        "LayerNormalization",
        layer_norm("n Cast whole_two", "s Pow c n", n={"to": 1}),
    ),
    "RMS norm": ("RMSNormalization", rms_norm("r Sqrt e", "y Div x r")),
    "RMS norm by a power": ("RMSNormalization", rms_norm("i Pow e minus_half", "y Mul x i")),
    "RMS norm of a cast": (
        "RMSNormalization",
        rms_norm("r Sqrt e", "i Div one r", "y Mul x i", square=["wide Cast x", "s Pow wide two"]),
    ),
    "GELU by a factor": ("Gelu", program("u Mul root_half x", *ERF[1:], *HALVED)),
    "GELU halved last": ("Gelu", program(*ERF, "h Mul gate x", "y Div h two")),
    "GELU with a halved gate": ("Gelu", program(*ERF, "h Div gate two", "y Mul h x")),
    "GELU of a halved input": ("Gelu", program(*ERF, "h Div x two", "y Mul gate h")),
    "tanh GELU of a power": ("Gelu", program("cube Pow x three", *CUBIC, *HALVED)),
    "tanh GELU of a product": ("Gelu", program("s Mul x x", "cube Mul s x", *CUBIC, *HALVED)),
    "tanh GELU factored": (
        "Gelu",
        program(
            *("a Mul x slope", "b Mul bend x", "c Mul b x", "d Add c one", "u Mul a d"),
            *("f Tanh u", "gate Add f one", *HALVED),
        ),
    ),
    "softmax": ("Softmax", softmax("y Div w t")),
    "softmax of a middle axis": ("Softmax", softmax("i Reciprocal t", "y Mul w i", axes=[1])),
    "log softmax": ("LogSoftmax", softmax("l Log t", "y Sub g l", axes=[0])),
}

NOT_FIRING = {
    "a leading axis": layer_norm(axes=[1]),
    "a variance of other axes": layer_norm(v={"axes": [1]}),
    "a fourth power": rms_norm("r Sqrt e", "y Div x r", square=["q Pow x two", "s Pow q two"]),
    "an epsilon for each channel": layer_norm("e Add v epsilons"),
    "a constant that raises the rank": layer_norm("s Pow c deep_two"),
    "another tensor divided": layer_norm("y Div x r"),
    "another divisor in GELU": program("u Div x two", *ERF[1:], *HALVED),
    "another tensor gated": program(*ERF, "z Neg x", "h Mul z gate", "y Mul h half"),
    "a softmax of two axes": softmax("y Div w t", axes=[1, 2]),
    "dropped dimensions": program(
        "p ReduceMax x", "g Sub x p", "w Exp g", "t ReduceSum w", "y Div w t",
        p={"axes": [0], "keepdims": 0}, t={"axes": [0], "keepdims": 0},
    ),
}  # fmt: skip


def operators_after(proto):
    graph = with_single_operators(read_model(proto)).graph
    return [each.op_type for each in graph.all_nodes() if each.op_type != "Constant"]


def assert_agrees(proto, x=X, tolerance=1e-5):
    expected = run_onnxruntime(proto, {"x": x})
    for name, actual in evaluate_model(read_model(proto), {"x": x}).items():
        assert actual.dtype == expected[name].dtype
        assert relative_error(actual, expected[name]) < tolerance


def assert_unchanged(proto):
    model = read_model(proto)
    assert with_single_operators(model) is model
    assert_agrees(proto)


@pytest.mark.parametrize("name", FIRING)
def test_becomes_one_operator(name):
    operator, nodes = FIRING[name]
    assert operators_after(spelled(nodes)) == [operator]
    assert_agrees(spelled(nodes))


@pytest.mark.parametrize("is_grouped_left", [False, True])
@pytest.mark.parametrize("factors", [*itertools.permutations(["x", "half", "gate"])], ids="×".join)
def test_gelu_in_any_order(factors, is_grouped_left):
    a, b, c = factors
    nodes = program(*ERF, f"h Mul {a} {b}", f"y Mul h {c}" if is_grouped_left else f"y Mul {c} h")
    assert operators_after(spelled(nodes)) == ["Gelu"]


def test_axes_as_inputs():
    proto = spelled(layer_norm("m ReduceMean x last", "v ReduceMean s last", m={}, v={}), opset=18)
    assert operators_after(proto) == ["LayerNormalization"]
    assert_agrees(proto)


@pytest.mark.parametrize("name", ["layer norm", "GELU halved last", "tanh GELU of a power"])
def test_float16(name):
    (operator, nodes), x = FIRING[name], X.astype(np.float16)
    assert operators_after(spelled(nodes, x=x)) == [operator]
    assert_agrees(spelled(nodes, x=x), x, tolerance=np.finfo(np.float16).eps)


@pytest.mark.parametrize("name", NOT_FIRING)
def test_stays(name):
    assert_unchanged(spelled(NOT_FIRING[name]))


@pytest.mark.parametrize("name", ["RMS norm", "GELU halved last", "tanh GELU factored", "log softmax"])
def test_stays_if_a_step_has_another_user(name):
    nodes = FIRING[name][1]
    for step in (each.output[0] for each in nodes[:-1]):
        assert_unchanged(spelled(nodes, outputs=f"y {step}"))
        assert_unchanged(spelled([*nodes, node("Neg", step, "z")], outputs="y z"))


def test_a_shared_mean_leaves_an_rms_norm_of_the_centred_values():
    proto = spelled(layer_norm(), outputs="y m")
    assert operators_after(proto) == ["ReduceMean", "Sub", "RMSNormalization"]
    assert_agrees(proto)


def choice(then_nodes, else_nodes):
    def branch(nodes):
        return helper.make_graph(nodes, "branch", [], [value_info(nodes[-1].output[0], np.float32, None)])

    condition = node("Constant", "", "yes", value=numpy_helper.from_array(np.array(True)))
    return [condition, node("If", "yes", "z", then_branch=branch(then_nodes), else_branch=branch(else_nodes))]


def test_fires_in_a_branch():
    proto = spelled(choice(softmax("y Div w t"), program("n Neg x")), outputs="z")
    assert sorted(operators_after(proto)) == ["If", "Neg", "Softmax"]
    assert_agrees(proto)


def test_stays_if_a_branch_reads_a_step():
    nodes = [*softmax("y Div w t"), *choice(program("a Neg w"), program("b Neg x"))]
    assert_unchanged(spelled(nodes, outputs="y z"))


def test_the_given_model_is_left_alone():
    model = read_model(spelled(layer_norm()))
    before = ir.to_proto(model)
    assert with_single_operators(model) is not model
    assert ir.to_proto(model) == before


def test_the_graph_stage_shows_the_operator():
    text = describe_stage(read_model(spelled(layer_norm())), {}, resolve_target("native"), "graph")
    assert "y = LayerNormalization(x, " in text


def test_each_node_is_tried_a_bounded_number_of_times(monkeypatch):
    count, tried, find = 200, [], rewrite._spelling_ending_in
    monkeypatch.setattr(rewrite, "_spelling_ending_in", lambda last: tried.append(last) or find(last))
    lines = [
        line
        for n, source in enumerate(["x", *(f"y{n}" for n in range(count - 1))])
        for line in (
            *(f"u{n} Div {source} root_two", f"f{n} Erf u{n}", f"g{n} Add f{n} one"),
            *(f"h{n} Mul {source} g{n}", f"y{n} Mul h{n} half"),
        )
    ]
    assert operators_after(spelled(program(*lines), outputs=f"y{count - 1}")) == ["Gelu"] * count
    assert len(tried) <= 2 * len(lines)
