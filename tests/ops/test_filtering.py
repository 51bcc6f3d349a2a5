import numpy as np
import pytest
from support.graphs import floats, noise
from support.one_node import assert_agrees, one_node, tied


@pytest.mark.parametrize("constants", [(), (0,)])
@pytest.mark.parametrize(
    "x",
    [
        tied(3, 5, 7, kinds=2),
        tied(40, dtype=bool, kinds=2),
        tied(4, 1, 3, dtype=np.int64, kinds=3),
        floats([[0, -0.0, np.nan, -1]]),
        np.zeros((2, 3), np.float32),
        np.ones((2, 3), np.uint8),
        tied(2, 0),
    ],
)
def test_non_zero(run, x, constants):
    assert_agrees(run, *one_node("NonZero", [x], [np.int64], constants))


@pytest.mark.parametrize("constants", [(), (1,)])
@pytest.mark.parametrize("conditions", [0, 4, 9, 70])
@pytest.mark.parametrize("attributes", [{}, {"axis": 1}, {"axis": -1}])
def test_compress_with_fewer_or_more_conditions_than_slices(run, attributes, conditions, constants):
    inputs = [noise(2, 9, 3), tied(conditions, dtype=bool, kinds=3)]
    assert_agrees(run, *one_node("Compress", inputs, [np.float32], constants, **attributes))
