"""The scalar functions that are built from primitives, against float64."""

import math

import numpy as np
import pytest
from support.graphs import floats, integers, model_of, node, noise, single

SIZES = np.geomspace(1e-6, 80, 500, dtype=np.float32)
POINTS = np.concatenate([-SIZES, floats([0]), SIZES])
EDGES = floats([-np.inf, -(2**24), -2.5, -1, -0.5, 0, 0.49999997, 1, 1.5, 2**23 + 1, np.inf, np.nan])


@pytest.mark.parametrize(
    ("operator", "exact"),
    [
        ("Erf", np.vectorize(math.erf)),
        ("Asinh", np.arcsinh),
        ("Atan", np.arctan),
        ("Cosh", np.cosh),
        ("Sinh", np.sinh),
        ("Sigmoid", lambda x: 1 / (1 + np.exp(-x))),
        ("Softplus", lambda x: np.logaddexp(x, 0)),
    ],
)
def test_relative_error(run, operator, exact):
    np.testing.assert_allclose(run(*single(operator, POINTS))["y"], exact(POINTS.astype(float)), rtol=2e-6)


@pytest.mark.parametrize(("operator", "exact"), [("Sin", np.sin), ("Cos", np.cos)])
def test_waves_stay_accurate_for_thousands_of_turns(run, operator, exact):
    angles = np.concatenate([POINTS, POINTS * 400])
    np.testing.assert_allclose(run(*single(operator, angles))["y"], exact(angles.astype(float)), atol=3e-7)


@pytest.mark.parametrize(("operator", "exact"), [("Floor", np.floor), ("Ceil", np.ceil), ("Sign", np.sign)])
def test_exact_functions(run, operator, exact):
    np.testing.assert_array_equal(run(*single(operator, EDGES))["y"], exact(EDGES))


@pytest.mark.parametrize("exponent", [0, 1, 2, 5, -1, -2, 0.5, -0.5, 0.75, 1.25, 0.3, -1.7])
@pytest.mark.parametrize("known", [True, False])
def test_power(run, exponent, known):
    x, e = floats([-3, -1, -0.5, 0, 0.25, 1, 7.5]), floats(exponent)
    feeds, constants = ({"x": x}, {"e": e}) if known else ({"x": x, "e": e}, {})
    with np.errstate(all="ignore"):
        expected = np.power(x.astype(float), e)
    actual = run(model_of([node("Pow", "x e")], feeds, constants), feeds)["y"]
    np.testing.assert_allclose(actual, expected, rtol=2e-6)


def test_division_by_a_constant_is_exact(run):
    multiples = np.arange(200, dtype=np.float32)
    np.testing.assert_array_equal(run(*single("Div", multiples * 41, floats(41)))["y"], multiples)


@pytest.mark.parametrize("operator", ["Max", "Min"])
def test_extremes_pass_on_nan_from_either_side(run, operator):
    feeds = {"a": floats([np.nan, 1]), "b": floats([1, np.nan])}
    assert np.isnan(run(model_of([node(operator, "a b")], feeds), feeds)["y"]).all()


@pytest.mark.parametrize(
    ("operator", "exact"),
    [
        ("Acos", np.arccos),
        ("Acosh", np.arccosh),
        ("Asin", np.arcsin),
        ("Atanh", np.arctanh),
        ("Log1p", np.log1p),
    ],
)
def test_functions_with_a_limited_domain(run, operator, exact):
    x = np.concatenate([POINTS, EDGES, 1 + POINTS, floats([1e30])])
    with np.errstate(all="ignore"):
        expected = exact(x.astype(float))
    np.testing.assert_allclose(run(*single(operator, x, opset=29))["y"], expected, rtol=2e-6)


@pytest.mark.parametrize(("fmod", "exact"), [(1, np.fmod), (0, np.mod)])
def test_the_remainder_of_floats_is_exact(run, fmod, exact):
    a, b = (noise(500, seed=n) * np.exp(noise(500, seed=n + 2).clip(-2, 2) * 28) for n in range(2))
    feeds = {"a": a, "b": b}
    actual = run(model_of([node("Mod", "a b", fmod=fmod)], feeds, opset=28), feeds)["y"]
    np.testing.assert_array_equal(actual, exact(a, b))


def test_powers_of_integers(run):
    feeds = {"a": integers(3, -2, 0, 0, -1, -1, 2, 1), "b": integers(39, 63, 0, 64, 1001, -4, -1, -9)}
    actual = run(model_of([node("Pow", "a b")], feeds, dtype=np.int64), feeds)["y"]
    assert actual.tolist() == [3**39, -(2**63), 1, 0, -1, 1, 0, 1]
