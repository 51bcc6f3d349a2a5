import numpy as np
import pytest
from support.graphs import noise
from support.one_node import assert_agrees, one_node, tied


@pytest.mark.parametrize("reverse", [0, 1])
@pytest.mark.parametrize("exclusive", [0, 1])
@pytest.mark.parametrize(
    ("x", "axis"), [(noise(3, 19, 5), 1), (tied(2, 33, dtype=np.int64), -1), (noise(1, 4), 0)]
)
def test_sums_are_formed_in_order(run, x, axis, exclusive, reverse):
    options = {"constants": (1,), "exclusive": exclusive, "reverse": reverse}
    assert_agrees(run, *one_node("CumSum", [x, np.int64(axis)], [x.dtype], **options))
