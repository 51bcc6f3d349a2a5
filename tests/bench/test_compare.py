import math

import numpy as np
import pytest

from togi.bench.compare import Difference, IncomparableError, difference


def test_the_worst_output_of_each_kind_is_reported():
    expected = {"a": np.float32([3, 4]), "b": np.float32([3, 4]), "q": np.int8([-128, 0])}
    actual = {"a": np.float32([3, 4]), "b": np.float32([3, 5]), "q": np.int8([127, 1])}
    assert difference(actual, expected) == Difference(relative_l2=0.2, largest_step=255)
    assert str(difference(actual, expected)) == "2.0e-01 relative L2, 255 steps"


@pytest.mark.parametrize(
    ("actual", "expected", "error"),
    [
        ([math.nan, 1], [0, 1], math.inf),
        ([0, 1], [math.inf, 1], math.inf),
        ([math.nan, -math.inf, 1], [math.nan, -math.inf, 1], 0),
        ([0, 2], [0, 0], 2),
        ([], [], 0),
    ],
)
def test_the_error_is_never_nan(actual, expected, error):
    assert difference({"y": np.float32(actual)}, {"y": np.float32(expected)}).relative_l2 == error


def test_outputs_of_different_sizes_are_not_broadcast():
    with pytest.raises(IncomparableError, match="'y'"):
        difference({"y": np.ones(1)}, {"y": np.ones(2)})
