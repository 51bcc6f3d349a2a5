"""Nodes that combine lengths which depend on the data."""

import numpy as np
import pytest
from support.free_dimensions import FreeModel
from support.graphs import floats
from support.kernels import TARGETS
from support.peers import run_onnxruntime
from support.texts import parse

from togi.errors import InputError
from togi.frontends import read_model

USES = {
    "broadcast": "y = Sub(high, low)",
    "three at once": "again = Compress(x, above) y = Sum(high, low, again)",
    "with a number": "pair = Constant<value_floats = [3.0, 4.0]>() y = Mul(high, pair)",
    "joined": "a = Unsqueeze(high, one) b = Unsqueeze(low, one) y = Concat<axis = 1>(a, b)",
    "gathered": """a = Unsqueeze(high, one) b = Unsqueeze(low, one) c = Sub(b, b) at = Cast<to = 7>(c)
        y = GatherElements<axis = 1>(a, at)""",
}


@pytest.mark.parametrize("name", USES)
def test_they_are_checked_when_the_model_runs(name):
    proto = parse(f"""(float[N] x) => (float y) <float zero = {{0}}, int64[1] one = {{1}}> {{
        above = Greater(x, zero)
        below = Less(x, zero)
        high = Compress(x, above)
        low = Compress(x, below)
        {USES[name]}
    }}""")
    proto.graph.output[0].type.tensor_type.ClearField("shape")
    balanced = {"x": floats([1, -2, 0, -3, 4])}
    model = FreeModel(read_model(proto), balanced, {"x": ("N",)}, target=TARGETS[-1])
    assert not model.pinned and not model.general.pinned_values
    np.testing.assert_array_equal(model.run(balanced)[0], run_onnxruntime(proto, balanced)["y"], strict=True)
    for unbalanced in [1, 2, 3, 4, -1, -2], [-1, -2]:
        with pytest.raises(InputError, match="differ in a length that depends on the data"):
            model.run({"x": floats(unbalanced)})
