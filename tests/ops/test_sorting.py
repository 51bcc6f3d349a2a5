import numpy as np
import pytest
from support.graphs import floats, integers, noise
from support.one_node import assert_agrees, one_node, tied

from togi.errors import InputError, ModelError


def top_k(x, k, constants=(1,), **attributes):
    return one_node("TopK", [x, integers(k)], [x.dtype, np.int64], constants, **attributes)


def unique(x, **attributes):
    return one_node("Unique", [x], [x.dtype, *[np.int64] * 3], **attributes)


@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize(("axis", "k"), [(0, 3), (1, 1), (1, 6), (1, 23), (-1, 2), (1, 0)])
def test_top_k_breaks_ties_by_position(run, axis, k, largest):
    assert_agrees(run, *top_k(tied(3, 23, 4), k, axis=axis, largest=largest))


@pytest.mark.parametrize("dtype", [np.float64, np.int32, np.int64])
def test_top_k_with_k_from_data(run, dtype):
    assert_agrees(run, *top_k(tied(2, 300, dtype=dtype, kinds=100) - 50, 17, constants=()))


def test_top_k_with_k_as_an_attribute(run):
    assert_agrees(run, *one_node("TopK", [noise(2, 9)], [np.float32, np.int64], opset=9, k=4))


@pytest.mark.parametrize(("largest", "order"), [(1, [1, 4, 3, 0, 2]), (0, [5, 0, 2, 3, 1])])
def test_top_k_puts_nan_above_every_number(run, largest, order):
    x = floats([-0.0, np.nan, 0, np.inf, np.nan, -np.inf])
    assert run(*top_k(x, 5, largest=largest))["y1"].tolist() == order


@pytest.mark.parametrize("k", [-1, 5, 2**62])
@pytest.mark.parametrize(("constants", "error"), [((), InputError), ((1,), ModelError)])
def test_a_k_out_of_range_is_an_error(run, k, constants, error):
    with pytest.raises(error, match="TopK node 'subject': k must be from 0 to 4"):
        run(*top_k(noise(4), k, constants))


@pytest.mark.parametrize("in_order", [0, 1])
@pytest.mark.parametrize(
    ("x", "attributes"),
    [
        (tied(5, 13, kinds=20), {}),
        (tied(40, 3, dtype=np.int64, kinds=2), {"axis": 0}),
        (tied(2, 30, 2, dtype=np.int8, kinds=2), {"axis": -2}),
        (tied(0), {}),
    ],
)
def test_unique(run, x, attributes, in_order):
    assert_agrees(run, *unique(x, sorted=in_order, **attributes))


def test_unique_counts_nans_as_one_value(run):
    x = floats([np.nan, 2, np.nan, -np.inf, 2])
    for found, expected in zip(run(*unique(x)).values(), np.unique(x, True, True, True), strict=True):
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("last", [0, 1])
@pytest.mark.parametrize("operator", ["ArgMax", "ArgMin"])
@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.uint16])
def test_the_extreme_of_narrow_integers_breaks_ties_by_position(run, dtype, operator, last):
    limits = np.iinfo(dtype)
    x = np.array([limits.min, limits.min + 1, 7, limits.max], dtype)[tied(40, 5, dtype=int, kinds=4)]
    find = getattr(np, operator.lower())
    expected = 4 - find(x[:, ::-1], axis=1) if last else find(x, axis=1)
    outputs = run(*one_node(operator, [x], [np.int64], axis=1, keepdims=0, select_last_index=last))
    np.testing.assert_array_equal(outputs["y0"], expected, strict=True)
