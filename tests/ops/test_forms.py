"""The forms of declaration on which fast code depends."""

import pytest
from support.graphs import floats, integers, noise, single

from togi.frontends import read_model
from togi.graph import declare_model
from togi.tensor.printer import format_expr

IMAGE = noise(1, 4, 6, 6)

FORMS = {
    "(sum(((x[0, k2, i2 + k0 - 1, i3 + k1] if 0 <= i2 + k0 - 1 < 6 else 0.0) * c0[i1, k2, k0, k1])"
    " for k0 < 3, k1 < 3, k2 < 4) + c1[i1])": single(
        "Conv", IMAGE, noise(2, 4, 3, 3), noise(2), pads=[1, 0, 1, 0]
    ),
    "sum((x[0, i1, i2 + k0, i3] * c0[i1, 0, k0, 0]) for k0 < 3)": single(
        "Conv", IMAGE, noise(4, 1, 3, 1), group=4
    ),
    "((x[0, i1, i2, i3] * subject.0[i1]) + subject.1[i1])": single(
        "BatchNormalization", IMAGE, *[floats([1] * 4)] * 4
    ),
    "min(max(x[0, i1, i2, i3], 0.0), 6.0)": single("Clip", IMAGE, floats(0), floats(6)),
    "(x[0, i1, i2, i3] * 0.5)": single("Div", IMAGE, floats(2)),
    "sqrt(x[0, i1, i2, i3])": single("Pow", IMAGE, floats(0.5)),
    "x[0, i1, ((i2) // 2), ((i3) // 3)]": single("Resize", IMAGE, None, floats([1, 1, 2, 3])),
    "x[0, i1, i2, 2*i3 + 1]": single("Gather", IMAGE, integers(1, 3, 5), axis=3),
    "(sum(x[0, i1, 2*i2 + k0, 2*i3 + k1] for k0 < 2, k1 < 2) * 0.25)": single(
        "AveragePool", IMAGE, kernel_shape=[2, 2], strides=[2, 2]
    ),
}


@pytest.mark.parametrize("form", FORMS, ids=lambda form: FORMS[form][0].graph.node[0].op_type)
def test_form(form):
    (output,) = declare_model(read_model(FORMS[form][0]), {}).outputs
    assert format_expr(output.body) == form
