import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.graphs import floats, noise

from togi.quantize.parameters import parameters_for, quantize_weights, to_float, to_int8
from togi.quantize.weights import Weights

bounds = st.floats(-(2.0**100), 2.0**100, width=32)


@given(bounds, bounds)
def test_any_range_holds_its_ends_within_half_a_step_and_zero_exactly(a, b):
    parameters = parameters_for(min(a, b), max(a, b))
    assert parameters.scale > 0 and -128 <= parameters.zero_point <= 127
    restored = to_float(to_int8(floats([a, b, 0]), parameters), parameters)
    assert restored[:2] == pytest.approx([a, b], abs=0.501 * parameters.scale)
    assert restored[2] == 0


@pytest.mark.parametrize("axis", [0, 1])
def test_each_channel_uses_the_whole_symmetric_range(axis):
    values = noise(4, 4) * np.expand_dims(floats([1e-4, 1, 30, 1e4]), 1 - axis)
    weights, bias = quantize_weights(Weights(values, axis, None), 0.1)
    assert bias is None
    assert np.abs(weights.integers).max(axis=1 - axis).tolist() == [127] * 4
    assert np.abs(weights.integers - values / np.expand_dims(weights.scales, 1 - axis)).max() <= 0.5


def test_dead_channels_keep_their_biases():
    values, biases = floats([[0, 0], [0, 0], [1e-30, -1e-12], [1, 2]]), floats([0, 3, -7, 0.5])
    weights, bias = quantize_weights(Weights(values, 0, biases), 0.001)
    assert (bias.scales >= np.finfo(np.float32).tiny).all()
    np.testing.assert_array_equal(bias.scales, weights.scales * np.float32(0.001))
    np.testing.assert_allclose(bias.integers * bias.scales, biases, atol=1e-5)
