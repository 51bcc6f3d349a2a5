"""Models that other runtimes have got wrong. Each answer was worked out from the specification."""

import numpy as np
import pytest
from support.graphs import floats, integers, model_of, node, single, value_info

FIVE = floats([[[1, 2, 3, 4, 5]]])
ONES = floats([[[1, 1, 1]]])
PAIRS = {"kernel_shape": [2], "strides": [2]}

CASES = {
    "an empty input name means absent": (
        single("Pad", floats([1, 2]), integers(1, 1), None),
        [0, 1, 2, 0],
    ),
    "an average does not count overhang": (
        single("AveragePool", FIVE, **PAIRS, ceil_mode=1, count_include_pad=1),
        [[[1.5, 3.5, 5]]],
    ),
    "no window lies wholly in padding": (
        single("MaxPool", FIVE, **PAIRS, pads=[1, 1], ceil_mode=1),
        [[[1, 3, 5]]],
    ),
    "a tie falls on the side asked for": (
        single("Resize", floats(range(20)), None, None, integers(6), nearest_mode="round_prefer_ceil"),
        [1, 5, 8, 11, 15, 18],
    ),
    "a position before the first element is clamped": (
        single("Resize", floats([0, 1, 2, 3]), None, floats([2]), nearest_mode="floor"),
        [0, 0, 0, 1, 1, 2, 2, 3],
    ),
    "the given scale counts, not the ratio of sizes": (
        single("Resize", floats([0, 1, 2]), None, floats([2.5]), mode="linear"),
        [0, 0.1, 0.5, 0.9, 1.3, 1.7, 2],
    ),
    "SAME padding allows for dilation": (
        single("Conv", FIVE, ONES, dilations=[2], auto_pad="SAME_UPPER"),
        [[[4, 6, 9, 6, 8]]],
    ),
    "output padding lengthens the result": (
        single("ConvTranspose", floats([[[1, 2, 3]]]), ONES, strides=[2], pads=[1, 1], output_padding=[1]),
        [[[1, 3, 2, 5, 3, 3]]],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_one_node(run, name):
    (model, feeds), expected = CASES[name]
    np.testing.assert_allclose(run(model, feeds)["y"], floats(expected), rtol=1e-6, strict=True)


def test_a_weight_that_is_also_an_input_is_a_constant(run):
    model, feeds = single("Conv", FIVE, ONES)
    model.graph.input.append(value_info("c0", np.float32, ONES.shape))
    assert run(model, feeds)["y"].tolist() == [[[6, 9, 12]]]


def test_zero_padding_takes_part_in_a_max_pool(run):
    feeds = {"x": floats([[[[-1, -2], [-3, -4]]]])}
    nodes = [node("Pad", "x pads", "p"), node("MaxPool", "p", kernel_shape=[2, 2], strides=[2, 2])]
    model = model_of(nodes, feeds, {"pads": integers(0, 0, 1, 1, 0, 0, 1, 1)})
    assert run(model, feeds)["y"].tolist() == [[[[0, 0], [0, 0]]]]


def test_a_pooled_value_survives_its_activation(run):
    feeds = {"x": floats([[[-3, -2, 1, 4]]])}
    nodes = [node("MaxPool", "x", "p", **PAIRS), node("Relu", "p", "r"), node("Add", "p r")]
    assert run(model_of(nodes, feeds), feeds)["y"].tolist() == [[[-2, 8]]]
