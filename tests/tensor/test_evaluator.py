"""The evaluator against plain loops and NumPy."""

import itertools

import numpy as np
import pytest
from onnx import TensorProto, helper
from support.graphs import floats, noise

from togi.tensor import (
    cast,
    compute,
    concatenate,
    constant,
    evaluate,
    lookup,
    maximum,
    padded,
    placeholder,
    ravel,
    reduce,
    reinterpret,
    select,
    sum_over,
    unravel,
)


def value_of(shape, element):
    return evaluate([compute(shape, element)])[0]


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_grouped_convolution_matches_loops(seed, dtype):
    random = np.random.default_rng(seed)
    groups, outputs, channels, taps, stride, pad, width = random.integers(1, 4, 7).tolist()
    x = random.integers(-99, 99, (groups * channels, 5)).astype(dtype)
    w = random.integers(-99, 99, (groups * outputs, channels, taps)).astype(dtype)
    expected = np.zeros((groups * outputs, width), dtype)
    for o, i, c, k in itertools.product(*map(range, (*expected.shape, channels, taps))):
        if 0 <= i * stride + k - pad < 5:
            expected[o, i] += x[o // outputs * channels + c, i * stride + k - pad] * w[o, c, k]

    data, weights = placeholder("x", x.shape, dtype), constant(w)

    def element(o, i):
        def product(k, c):
            return padded(data, (o // outputs * channels + c, i * stride + k - pad), 0) * weights[o, c, k]

        return sum_over([taps, channels], product)

    (actual,) = evaluate([compute(expected.shape, element)], {data: x})
    np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize("shape", [(24,), (4, 6), (3, 1, 8), (2, 3, 4), (6, 2, 2)])
def test_reshape_of_a_reversed_transpose(shape):
    x = constant(noise(4, 3, 2))
    turned = compute((2, 3, 4), lambda i, j, k: x[3 - k, j, i])
    actual = value_of(shape, lambda *at: turned[unravel(ravel(at, shape), turned.shape)])
    np.testing.assert_array_equal(actual, x.values[::-1].T.reshape(shape), strict=True)


@pytest.mark.parametrize(
    ("op", "expected", "of_nothing"),
    [("add", np.sum, 0), ("mul", np.prod, 1), ("max", np.max, -np.inf), ("min", np.min, np.inf)],
)
def test_reductions(op, expected, of_nothing):
    x = constant(noise(2, 3, 4))
    actual = value_of([3], lambda j: reduce(op, [2, 4], lambda i, k: x[i, j, k]))
    np.testing.assert_allclose(actual, expected(x.values, axis=(0, 2)), rtol=1e-6)
    assert value_of([], lambda: reduce(op, [0], lambda k: x[0, 0, k])) == of_nothing


def test_a_sum_counts_axes_that_its_term_ignores():
    x = constant(floats([1, 2, 3]))
    assert value_of([], lambda: sum_over([3, 5], lambda k, _: x[k] * x[k])) == 70


def test_lookup_and_concatenation():
    x, order = constant(floats([10, 20, 30])), constant([2, 0, 0, 1])
    picked = compute([4], lambda i: x[lookup(order, i)])
    assert evaluate([concatenate([picked, x], 0)])[0].tolist() == [30, 10, 10, 20, 10, 20, 30]


def test_padding_an_empty_tensor_reads_nothing():
    assert value_of([3], lambda i: padded(constant(floats([])), [i - 1], 7)).tolist() == [7, 7, 7]


def test_integer_division_truncates_and_survives_zero():
    a, b = constant([7, -7, 7, -7, 5]), constant([2, 2, -2, -2, 0])
    assert value_of([5], lambda i: a[i] / b[i]).tolist() == [3, -3, -3, 3, 0]


def test_maximum_keeps_a_nan_on_the_left_only():
    a, b = constant(floats([np.nan, 1])), constant(floats([1, np.nan]))
    np.testing.assert_array_equal(value_of([2], lambda i: maximum(a[i], b[i])), [np.nan, 1])


def test_conversions_and_selection():
    x = constant(floats([-1.75, 1.0]))
    assert value_of([2], lambda i: cast(x[i], np.int32)).tolist() == [-1, 1]
    assert value_of([], lambda: reinterpret(x[1], np.int32)) == 0x3F800000
    assert value_of([2], lambda i: select(x[i] < 0, 0, x[i])).tolist() == [0, 1]


@pytest.mark.parametrize("code", [TensorProto.BFLOAT16, TensorProto.FLOAT8E5M2])
def test_narrow_floats_are_floats(code):
    x = constant(floats([-3, -1]).astype(helper.tensor_dtype_to_np_dtype(code)))
    assert value_of([2], lambda i: x[1 - i] / 2).astype(float).tolist() == [-0.5, -1.5]
    assert value_of([], lambda: reduce("max", [0], lambda k: x[k])).astype(float) == -np.inf


def test_operands_must_have_one_type():
    with pytest.raises(TypeError, match="float32 and int64"):
        constant(floats([1]))[0] + constant([1])[0]
