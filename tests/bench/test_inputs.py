import numpy as np
import pytest

from togi.errors import InputError
from togi.seeded import seeded_inputs
from togi.specs import TensorSpec


def draw(dtype, shape=(64, 64), seed=0):
    return seeded_inputs([TensorSpec("x", shape, np.dtype(dtype))], seed)["x"]


@pytest.mark.parametrize("dtype", ["float32", "float16", "int8", "uint8", "int16", "int64", "bool"])
@pytest.mark.parametrize("shape", [(), (2, 3)])
def test_inputs_are_arrays_that_match_their_spec(dtype, shape):
    x = draw(dtype, shape)
    assert (type(x), x.dtype, x.shape) == (np.ndarray, dtype, shape)


@pytest.mark.parametrize(("dtype", "low", "high"), [("int8", -128, 127), ("uint8", 0, 255), ("int64", 0, 1)])
def test_quantised_inputs_span_their_type_and_indices_stay_small(dtype, low, high):
    x = draw(dtype)
    assert (x.min(), x.max()) == (low, high)


def test_the_seed_decides_the_values():
    assert np.array_equal(draw("float32", seed=1), draw("float32", seed=1))
    assert not np.array_equal(draw("float32", seed=1), draw("float32", seed=2))


def test_a_free_dimension_is_named():
    with pytest.raises(InputError, match=r"'x'.*\[batch, 3, \?\].*--shapes"):
        draw("float32", ("batch", 3, None))
