"""The error of the fitted float32 functions and of the float64 ones, in generated code on every target."""

import math

import numpy as np
import pytest
from support.graphs import floats, integers, model_of, node, single
from support.kernels import TARGETS, assert_matches_evaluator, program_of, run_generated
from support.peers import run_onnxruntime

from togi.frontends import read_model
from togi.graph import declare_model
from togi.ops import functions, gaussian
from togi.ops.patterns import elementwise
from togi.tensor import placeholder

by_target = pytest.mark.parametrize("target", TARGETS, ids=lambda target: target.name)

SIZES = np.concatenate([np.geomspace(1e-35, 1e30, 5_000), np.linspace(1e-3, 12, 100_000)])
SWEEP = np.concatenate([-SIZES, SIZES]).astype(np.float32)
DOUBLES = np.concatenate([-SIZES[::7], SIZES[::7]])
SPECIAL = [0, -0.0, 40, -40, 3e38, -3e38, np.inf, -np.inf, np.nan]

erf, erfc = np.vectorize(math.erf), np.vectorize(math.erfc)


def sigmoid(x):
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-x))


GELUS = {
    "none": (gaussian.gelu, lambda x: x * erfc(-x / math.sqrt(2)) / 2),
    "tanh": (
        gaussian.approximate_gelu,
        lambda x: x * sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x**3)),
    ),
}


def generated(function, target, *operands):
    feeds = {placeholder("x", array.shape, array.dtype): array for array in operands}
    return run_generated(program_of(elementwise(function, *feeds)), feeds, target)[0]


def ulps(actual, exact):
    return (np.abs(actual - exact) / np.spacing(np.abs(exact).astype(actual.dtype))).max()


@by_target
@pytest.mark.parametrize(
    ("function", "exact", "most_ulps"),
    [(gaussian.erf, erf, 7), (functions.tanh, np.tanh, 3.5), (functions.sigmoid, sigmoid, 3)],
    ids=["erf", "tanh", "sigmoid"],
)
def test_saturating_functions(function, exact, most_ulps, target):
    x = SWEEP[SWEEP > -80]
    actual = generated(function, target, x)
    assert ulps(actual, exact(x.astype(float))) <= most_ulps
    assert np.abs(actual).max() == 1


@by_target
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("function", "exact"), [(gaussian.erf, erf), (functions.tanh, np.tanh)])
def test_odd_functions_at_special_values(function, exact, dtype, target):
    x = np.array(SPECIAL, dtype)
    actual = generated(function, target, x)
    np.testing.assert_array_equal(actual, exact(x))
    assert np.signbit(actual[:2]).tolist() == [False, True]


@by_target
@pytest.mark.parametrize("form", GELUS)
def test_the_worst_error_of_gelu_is_no_more_than_onnxruntime_s(form, target):
    function, exact = GELUS[form]
    x = SWEEP[np.abs(SWEEP) < 1e10]
    peer = run_onnxruntime(*single("Gelu", x, opset=20, approximate=form))["y"]
    ours, theirs = (np.abs(y - exact(x.astype(float))) for y in (generated(function, target, x), peer))
    assert ours.max() <= theirs.max()
    assert (ours / np.abs(x)).max() <= (theirs / np.abs(x)).max()


@by_target
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("form", GELUS)
def test_gelu_is_relu_far_from_zero(form, dtype, target):
    x = np.array(SPECIAL, dtype)
    np.testing.assert_array_equal(generated(GELUS[form][0], target, x), np.maximum(x, 0))


@by_target
@pytest.mark.parametrize(
    ("function", "exact", "x"),
    [
        (functions.exp, np.exp, np.append(np.linspace(-707, 709.78, 20_000), DOUBLES[np.abs(DOUBLES) < 700])),
        (functions.log, np.log, np.append(np.geomspace(3e-308, 1.7e308, 20_000), np.abs(DOUBLES))),
        (functions.tanh, np.tanh, DOUBLES * 2),
        (functions.nearest, np.rint, np.append(DOUBLES, [0.5, 1.5, -2.5, 2**52 - 0.5, 2**52 + 1])),
        (gaussian.erf, erf, DOUBLES),
    ],
    ids=["exp", "log", "tanh", "round", "erf"],
)
def test_float64_functions(function, exact, x, target):
    assert ulps(generated(function, target, x), exact(x)) <= 4


@by_target
@pytest.mark.parametrize(
    ("function", "exact", "x"),
    [
        (functions.exp, np.exp, [0, 709.79, 1e300, np.inf, -746, -1e300, -np.inf, np.nan]),
        (functions.log, np.log, [1, 0, -0.0, -1, np.inf, -np.inf, np.nan]),
    ],
)
def test_float64_functions_at_special_values(function, exact, x, target):
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(generated(function, target, np.array(x)), exact(x))


@pytest.mark.parametrize(
    ("operator", "exact"),
    [
        ("Acos", np.arccos),
        ("Acosh", np.arccosh),
        ("Asin", np.arcsin),
        ("Asinh", np.arcsinh),
        ("Atan", np.arctan),
        ("Atanh", np.arctanh),
        ("Cosh", np.cosh),
        ("Expm1", np.expm1),
        ("Log1p", np.log1p),
        ("Sigmoid", sigmoid),
        ("Sinh", np.sinh),
    ],
)
def test_float64_operators(run, operator, exact):
    with np.errstate(all="ignore"):
        expected = exact(DOUBLES)
    actual = run(*single(operator, DOUBLES, opset=29))["y"]
    np.testing.assert_allclose(actual, expected, rtol=2e-15, atol=1e-300)


@pytest.mark.parametrize(("operator", "exact"), [("Sin", np.sin), ("Cos", np.cos)])
def test_float64_waves_stay_accurate_for_a_billion_turns(run, operator, exact):
    angles = np.append(DOUBLES[np.abs(DOUBLES) < 1e10], np.linspace(0, 1e10, 1000))
    np.testing.assert_allclose(run(*single(operator, angles))["y"], exact(angles), rtol=0, atol=6e-16)


@by_target
def test_float64_powers(target):
    random = np.random.default_rng(0)
    base = np.exp(random.normal(size=5000) * np.geomspace(1e-6, 100, 5000))
    exponent = random.uniform(-1, 1, 5000) * random.choice([3, 700], 5000) / np.log(base)
    actual, exact = generated(functions.power, target, base, exponent), base**exponent
    assert ulps(actual, exact) <= 20
    moderate = np.abs(np.log(exact)) < 30
    assert ulps(actual[moderate], exact[moderate]) <= 3


def test_float64_powers_at_special_values(run):
    edges = [0, 0.5, -0.5, 1, 2, -2, 3, 1e300, -1e300, np.inf, np.nan]
    feeds = dict(zip("ab", np.meshgrid([0, 0.5, 1, 2, -2, np.inf, np.nan], edges), strict=True))
    with np.errstate(all="ignore"):
        expected = feeds["a"] ** feeds["b"]
    actual = run(model_of([node("Pow", "a b")], feeds, dtype=np.float64), feeds)["y"]
    np.testing.assert_allclose(actual, expected, rtol=5e-16)


@by_target
@pytest.mark.parametrize(("dtype", "decades"), [(np.float32, 30), (np.float64, 290)])
def test_remainders_are_exact_across_the_range(dtype, decades, target):
    random = np.random.default_rng(0)
    a, b = (random.choice([-1, 1], (2, 5000)) * 10 ** random.uniform(-decades, decades, (2, 5000))).astype(
        dtype
    )
    np.testing.assert_array_equal(generated(functions.float_remainder, target, a, b), np.fmod(a, b))


def test_float64_is_rounded_to_float16_once(run):
    """Through float32, the first two would become ties."""
    x = np.array([1 + 2**-11 + 2**-40, 1 + 3 * 2**-11 - 2**-40, 1 + 2**-11, 1e300, -1e-300, np.inf, np.nan])
    with np.errstate(over="ignore"):
        expected = x.astype(np.float16)
    np.testing.assert_array_equal(run(*single("Cast", x, dtype=np.float16, to=10))["y"], expected)


def test_an_integer_to_a_float_s_power_is_truncated(run):
    feeds = {"a": integers(3, -3, 49, 625, 2, 2, 10, 0), "b": floats([39, 3, 0.5, 0.75, 2.5, -1, -0.5, 0.5])}
    actual = run(model_of([node("Pow", "a b")], feeds, dtype=np.int64), feeds)["y"]
    assert actual.tolist() == [3**39, -27, 7, 125, 5, 0, 0, 0]


@pytest.mark.parametrize(
    ("operator", "shapes", "attributes"),
    [
        ("Conv", [(1, 32, 14, 14), (35, 32, 3, 3), (35,)], {"pads": [1, 1, 1, 1]}),
        ("Conv", [(1, 19, 9, 9), (19, 1, 3, 3)], {"group": 19, "strides": [2, 2]}),
        ("MatMul", [(37, 70), (70, 45)], {}),
        ("MaxPool", [(1, 5, 9, 21)], {"kernel_shape": [3, 3], "pads": [1, 1, 1, 1]}),
        ("Softmax", [(7, 45)], {}),
    ],
)
def test_float64_layers_keep_their_precision(operator, shapes, attributes):
    random = np.random.default_rng(0)
    model, feeds = single(operator, *map(random.standard_normal, shapes), **attributes)
    program = declare_model(read_model(model), {})
    assert_matches_evaluator(program, {program.inputs[0]: feeds["x"]}, tolerance=1e-14)
