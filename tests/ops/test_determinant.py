import numpy as np
import pytest
from support.graphs import floats, noise
from support.one_node import one_node

from togi.errors import ModelError


def determinants(run, x):
    return run(*one_node("Det", [x], [x.dtype]))["y0"]


@pytest.mark.parametrize("shape", [(1, 1), (2, 3, 4, 4), (3, 9, 9), (2, 0, 0)])
def test_against_numpy(run, shape):
    x = noise(*shape).astype(np.float64)
    np.testing.assert_allclose(determinants(run, x), np.linalg.det(x), rtol=1e-12, strict=True)


def test_zero_pivots_and_nan(run):
    x = floats([[[0, 2], [3, 0]], [[0, 1], [0, 2]], [[1, 2], [2, 4]], [[0, 1], [np.nan, 1]]])
    np.testing.assert_array_equal(determinants(run, x), [-6, 0, 0, np.nan])


def test_a_matrix_must_be_square(run):
    with pytest.raises(ModelError, match=r"square matrices, not \[2, 3\]"):
        determinants(run, noise(2, 3))
