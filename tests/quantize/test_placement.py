import pytest
from support.graphs import floats, integers, model_of, node, noise

from togi.frontends import read_model
from togi.quantize.placement import place_groups

CONSTANTS = {
    "w": noise(4, 4, 1, 1),
    "zero": floats(0),
    "one": floats(1),
    "six": floats(6),
    "infinity": floats("inf"),
    "pads": integers(*[0] * 8),
}


def groups_round(*middle, outputs="y", kept=()):
    """The groups of x → Conv → a → `middle` → b → Conv → y, as their operators and results."""
    nodes = [node("Conv", "x w", "a"), *middle, node("Conv", "b w")]
    graph = read_model(model_of(nodes, {"x": noise(1, 4, 2, 2)}, CONSTANTS, outputs)).graph
    groups = place_groups(graph, {"x", *(value.name for n in graph for value in n.outputs)}, kept)
    return " ".join(f"{g.operator}{'=' if g.only_moves else ':'}{','.join(g.results)}" for g in groups)


@pytest.mark.parametrize(
    ("middle", "expected"),
    [
        (node("Relu", "a", "b"), "Conv:b Conv:y"),
        (node("Clip", "a zero six", "b"), "Conv:b Conv:y"),
        (node("Clip", "a _ six", "b"), "Conv:b Conv:y"),
        (node("Clip", "a one six", "b"), "Conv:a Clip:b Conv:y"),
        (node("MaxPool", "a", "b", kernel_shape=[1, 1]), "Conv:a MaxPool=b Conv:y"),
        (node("Pad", "a pads zero", "b"), "Conv:a Pad=b Conv:y"),
        (node("Pad", "a pads six", "b"), "Conv:a Conv:y"),
        (node("Add", "a x", "b"), "Conv:a Add:b Conv:y"),
        (node("Mul", "six a", "b"), "Conv:a Mul:b Conv:y"),
        (node("Add", "a infinity", "b"), "Conv:a Conv:y"),
        (node("Exp", "a", "b"), "Conv:a Conv:y"),
    ],
)
def test_what_lies_between_two_layers(middle, expected):
    assert groups_round(middle) == expected


def test_a_clamp_is_not_absorbed_where_the_unclamped_value_is_read():
    assert groups_round(node("Relu", "a", "b"), outputs="y a") == "Conv:a Relu:b Conv:y"


def test_what_leads_to_no_weights_stays_in_float():
    tail = node("Sigmoid", "b", "score")
    assert groups_round(node("Relu", "a", "b"), tail, outputs="y score") == "Conv:b Conv:y"


def test_a_layer_kept_in_float_keeps_its_activation_in_float():
    assert groups_round(node("HardSwish", "a", "b"), kept=["a"]) == "Conv:y"
