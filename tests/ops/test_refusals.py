"""A node that is wrong, or beyond togi, is refused with its name and the cause."""

import re

import pytest
from support.graphs import floats, integers, model_of, node, noise, single

from togi.errors import ModelError, UnsupportedError
from togi.frontends import read_model
from togi.graph import declare_model

IMAGE = noise(1, 4, 5, 5)
FILTERS = noise(2, 4, 3, 3)

INCONSISTENT = {
    "shapes [1, 4, 5, 5] and [3] do not broadcast": single("Add", IMAGE, noise(3)),
    "one type, not float32 and int64": single("Add", IMAGE, integers(1)),
    "its input X cannot be int64": single("Sqrt", integers(4)),
    "cannot take 2 inputs": single("Relu", IMAGE, IMAGE),
    "has no attribute 'axes' in opset 18": single("ReduceMean", IMAGE, axes=[1], opset=18),
    "opset 13 has no such operator": single("HardSwish", IMAGE, opset=13),
    "attribute 'kernel_shape' is missing": single("MaxPool", IMAGE),
    "attribute 'axis' must be an integer": single("Softmax", IMAGE, axis=1.0),
    "attribute 'auto_pad' is 'SAME'": single("Conv", IMAGE, FILTERS, auto_pad="SAME"),
    "input 1 is missing": single("Conv", IMAGE, None, noise(2)),
    "with group=2 do not suit": single("Conv", IMAGE, FILTERS, group=2),
    "a bias of [3] does not suit 2 channels": single("Conv", IMAGE, FILTERS, noise(3)),
    "a window of 7 does not fit in 5": single("Conv", IMAGE, FILTERS, dilations=[3, 3]),
    "strides [0, 1] must be 2 positive numbers": single("Conv", IMAGE, FILTERS, strides=[0, 1]),
    "cannot multiply [1, 4, 5, 5] by [4, 2]": single("MatMul", IMAGE, noise(4, 2)),
    "cannot reshape [1, 4, 5, 5] to [3, -1]": single("Reshape", IMAGE, integers(3, -1)),
    "cannot join": single("Concat", IMAGE, FILTERS, axis=0),
    "an index is out of range for 4 elements": single("Gather", IMAGE, integers(4), axis=1),
    "axis 4 is out of range for rank 4": single("Softmax", IMAGE, axis=4),
    "'ijk' does not suit rank 4": single("Einsum", IMAGE, equation="ijk->i"),
    "cannot give the result 'ii'": single("Einsum", noise(3, 3), equation="ij->ii"),
    "out of range for 3 elements": single("ScatterElements", noise(3), integers(3), noise(1)),
    "it cannot take 1 inputs": single("Attention", IMAGE, opset=23),
    "attribute 'axes' must be ints": single("MeanVarianceNormalization", IMAGE, axes=1),
    "ReduceMean in its definition: axis 7": single("MeanVarianceNormalization", IMAGE, axes=[7]),
    "does not permute 4 axes": single("Transpose", IMAGE, perm=[0, 1, 1, 2]),
}

BEYOND = {
    "disagree on whether count_include_pad counts": single(
        "AveragePool",
        noise(1, 1, 6),
        kernel_shape=[2],
        strides=[2],
        dilations=[2],
        ceil_mode=1,
        count_include_pad=1,
    ),
    "is too large": single("Expand", IMAGE, integers(2**50, 1, 1, 1)),
    "with sizes and not scales": single(
        "Resize", noise(4), floats([0, 1]), floats([2]), coordinate_transformation_mode="tf_crop_and_resize"
    ),
}


def assert_refused(model, error, cause):
    with pytest.raises(error, match=rf"^{model.graph.node[0].op_type} node 'subject': .*{re.escape(cause)}"):
        declare_model(read_model(model), {})


@pytest.mark.parametrize("cause", INCONSISTENT)
def test_inconsistent(cause):
    assert_refused(INCONSISTENT[cause][0], ModelError, cause)


@pytest.mark.parametrize("cause", BEYOND)
def test_unsupported(cause):
    assert_refused(BEYOND[cause][0], UnsupportedError, cause)


@pytest.mark.parametrize("operator", ["Expand", "Reshape", "Tile"])
def test_shapes_must_be_constant(operator):
    model = model_of([node(operator, "x n", name="subject")], {"x": noise(4), "n": integers(1)})
    assert_refused(model, UnsupportedError, "input 1 ('n') must be a constant")
