"""Every primitive at every type, on the values where instructions and their meanings tend to part."""

import itertools

import numpy as np
import pytest
from support.kernels import TARGETS, assert_matches_evaluator, program_of, run_generated
from support.primitives import (
    APPROXIMATE,
    BINARY,
    BOOL,
    DOUBLE,
    DTYPES,
    FLOAT,
    INTEGERS,
    SHIFTS,
    UNARY,
    awkward,
    awkward_pairs,
    beyond_integers,
    exact_functions,
)

from togi.ops.patterns import elementwise, reduced
from togi.schedule import Loop, Schedule, default_schedule
from togi.tensor import apply, cast, placeholder, quantize, reinterpret, truncate
from togi.tensor.primitives import MEANINGS

by_target = pytest.mark.parametrize("target", TARGETS, ids=lambda target: target.name)


def one_at_a_time(nest, _target):
    return Schedule(tuple(Loop(axis.name) for axis in (*nest.axes, *nest.reduce_axes)))


def check(functions, *operands):
    """Each function of the operands, in vectors on every target and in scalars on the barest."""
    feeds = {placeholder("x", array.shape, array.dtype): array for array in operands}
    program = program_of(*(elementwise(function, *feeds) for function in functions))
    assert_matches_evaluator(program, feeds)
    assert_matches_evaluator(program, feeds, one_at_a_time, TARGETS[:1])


def generated(function, values, target, scheduler=default_schedule):
    x = placeholder("x", values.shape, values.dtype)
    return run_generated(program_of(elementwise(function, x)), {x: values}, target, scheduler)[0]


def test_no_primitive_is_left_out():
    tested = itertools.chain(*BINARY.values(), *UNARY.values(), SHIFTS, APPROXIMATE, ["select", "quantize"])
    # Only `quantize` uses these, on cores that have them, where tests/targets executes it.
    assert set(tested) == set(MEANINGS) - {"max_number", "min_number"}


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_exact_primitives(dtype):
    check(exact_functions(dtype), *awkward_pairs(dtype))


@pytest.mark.parametrize("source", [BOOL, *INTEGERS], ids=str)
def test_casts_from_integers(source):
    check([lambda x, dtype=dtype: cast(x, dtype) for dtype in DTYPES], np.resize(awkward(source), 19))


@pytest.mark.parametrize("source", [FLOAT, DOUBLE], ids=str)
@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_casts_from_floats_round_toward_zero(dtype, source):
    limits = np.iinfo(dtype)
    values = [0.9, -0.9, 1.5, 2.5, 126.9, limits.max * 0.99, limits.min] + [-1.5, -127.9] * (limits.min < 0)
    check([lambda x: cast(x, dtype)], np.resize(np.array(values, source), 19))


@pytest.mark.parametrize("source", [FLOAT, DOUBLE], ids=str)
def test_truncation_is_defined_for_every_float(source):
    check([lambda x, dtype=dtype: truncate(x, dtype) for dtype in INTEGERS], beyond_integers(source))
    values = np.array([-2.9, 3e9, -3e9, np.inf, np.nan], source)
    assert generated(lambda x: truncate(x, np.int32), values, TARGETS[-1]).tolist() == [-2, *[-(2**31)] * 4]


@pytest.mark.parametrize(("source", "dtype"), [(FLOAT, DOUBLE), (DOUBLE, FLOAT)], ids=str)
def test_casts_between_floats(source, dtype):
    check([lambda x: cast(x, dtype)], awkward(source))


def test_only_zero_is_false_and_bits_are_kept():
    check([lambda x: cast(x, bool), lambda x: reinterpret(x, np.uint32)], awkward(FLOAT))


@pytest.mark.parametrize(
    ("dtype", "zero_point", "low", "high"),
    [(np.int8, 0, -128, 127), (np.int8, -7, -7, 90), (np.uint8, 131, 0, 255), (np.int16, 1, -32768, 32767)],
)
def test_quantize_rounds_ties_to_even_and_saturates(dtype, zero_point, low, high):
    halves = np.arange(-300, 300, 0.5, np.float32)
    values = np.concatenate([halves, np.nextafter(halves + 0.5, np.float32(0)), halves * 127, awkward(FLOAT)])
    check([lambda x: quantize(x, zero_point, low, high, dtype)], values)


@pytest.mark.parametrize("op", ["max", "min"])
def test_extremes_pass_over_nan(op):
    rows = np.float32(list(itertools.product([np.nan, -np.inf, -1, np.inf], repeat=3)))
    x = placeholder("x", (len(rows), 21))
    program = program_of(*(reduced(op, x.shape, [dimension], x.__getitem__) for dimension in (0, 1)))
    assert_matches_evaluator(program, {x: np.repeat(rows, 7, axis=1)})


def test_lanes_beyond_the_tail_cannot_spoil_a_sum_or_trap():
    """They hold zero, whose reciprocal is infinite."""
    x, n = placeholder("x", (3, 21)), placeholder("n", (3, 21), np.int32)
    sums = (reduced("add", t.shape, [1], lambda at, t=t: 8 / t[at]) for t in (x, n))
    assert_matches_evaluator(program_of(*sums), {t: np.full(t.shape, 2, t.dtype) for t in (x, n)})


def every_magnitude(low, high):
    return np.geomspace(low, high, 50_001).astype(np.float32)


def both_signs(values):
    return np.concatenate([values, -values])


@by_target
@pytest.mark.parametrize(
    ("op", "values", "most_ulps"),
    [
        (
            "exp",
            np.append(np.linspace(-86.9, 88.72, 100_001, dtype=np.float32), every_magnitude(1e-30, 1)),
            2,
        ),
        ("log", np.append(every_magnitude(1.2e-38, 3.4e38), every_magnitude(0.5, 2)), 3),
        ("tanh", both_signs(np.append(every_magnitude(1e-37, 1e38), every_magnitude(0.1, 10))), 5),
    ],
    ids=APPROXIMATE,
)
def test_accuracy(op, values, most_ulps, target):
    exact = MEANINGS[op](values.astype(np.float64))
    error = np.abs(generated(lambda x: apply(op, x), values, target) - exact)
    assert (error / np.spacing(np.abs(exact).astype(np.float32))).max() <= most_ulps


@by_target
@pytest.mark.parametrize("scheduler", [default_schedule, one_at_a_time])
@pytest.mark.parametrize(
    ("op", "values"),
    [
        ("exp", [0, -0.0, 88.73, 1e30, np.inf, -104, -1e30, -np.inf, np.nan]),
        ("log", [1, 0, -0.0, -1, -1e-30, np.inf, -np.inf, np.nan]),
        ("tanh", [0, -0.0, 20, -20, 1e30, -1e30, np.inf, -np.inf, np.nan]),
        ("round", [0.5, -0.5, 1.5, 2.5, -0.0, 0.49999997, 2**23 - 0.5, 2**23 + 1, -3e38, -np.inf, np.nan]),
    ],
)
def test_special_values(op, values, scheduler, target):
    values = np.float32(values)
    with np.errstate(all="ignore"):
        expected = MEANINGS[op](values)
    actual = generated(lambda x: apply(op, x), values, target, scheduler)
    np.testing.assert_array_equal(actual, expected)
    np.testing.assert_array_equal(np.signbit(actual[expected == 0]), np.signbit(expected[expected == 0]))
