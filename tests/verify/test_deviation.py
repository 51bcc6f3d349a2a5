import numpy as np
import pytest
from support.graphs import floats, noise

from togi.deviation import deviation


@pytest.mark.parametrize(("factor", "agrees"), [(1, True), (1 + 5e-5, True), (1 + 2e-4, False)])
def test_floats_are_judged_by_relative_l2(factor, agrees):
    found = deviation(noise(100) * np.float32(factor), noise(100), quantized=False)
    assert found.agrees is agrees
    assert found.relative_l2 == pytest.approx(factor - 1, abs=1e-7)


@pytest.mark.parametrize(("actual", "agrees"), [(5e-7, True), (5e-6, False)])
def test_rounding_noise_round_zero_meets_the_floor(actual, agrees):
    assert deviation(floats([actual] * 9), floats([0] * 9), quantized=False).agrees is agrees


@pytest.mark.parametrize("special", [np.nan, np.inf])
def test_a_value_that_is_not_finite_must_be_on_both_sides(special):
    assert deviation(floats([1, special]), floats([1, special]), quantized=False).agrees
    assert not deviation(floats([1, special]), floats([1, 2]), quantized=False).agrees
    assert not deviation(floats([1, 2]), floats([1, special]), quantized=False).agrees


@pytest.mark.parametrize(
    ("dtype", "actual", "expected", "quantized", "agrees"),
    [
        (np.int8, 4, 5, True, True),
        (np.uint8, 5, 3, True, False),
        (np.int8, -128, 127, True, False),
        (np.int8, 4, 5, False, False),
        (np.int64, 4, 5, True, False),
        (np.int64, 2**62 + 1, 2**62, False, False),
        (np.int64, -(2**63), 2**63 - 1, False, False),
        (np.bool_, True, False, True, False),
        (np.bool_, True, True, False, True),
    ],
)
def test_only_quantised_integers_may_be_a_step_apart(dtype, actual, expected, quantized, agrees):
    found = deviation(np.array(actual, dtype), np.array(expected, dtype), quantized=quantized)
    assert (found.agrees, found.steps) == (agrees, abs(actual - expected))


def test_shapes_must_match_and_not_merely_broadcast():
    found = deviation(floats([[1, 2]]), floats([1, 2]), quantized=False)
    assert (found.agrees, found.summary) == (False, "float32[1, 2] instead of float32[2]")
