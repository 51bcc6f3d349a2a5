"""For each Caffe2 operator that togi reads, the function that spells it in ONNX.

To add one, write a function and list it in its file's table. One that has an Int8 twin is also named in
`quantized.py`, and one whose later outputs serve only the gradient in `liveness.py`, in the package above.
"""

from togi.frontends.caffe2.operators import (
    control,
    detection,
    elementwise,
    fills,
    linear,
    movement,
    normalization,
    quantized,
    reductions,
    sparse,
    spatial,
    stylizer,
)
from togi.frontends.caffe2.workspace import Converter

_FLOAT_CONVERTERS = {
    kind: converter
    for family in (
        control,
        detection,
        elementwise,
        fills,
        linear,
        movement,
        normalization,
        reductions,
        sparse,
        spatial,
        stylizer,
    )
    for kind, converter in family.CONVERTERS.items()
}

CONVERTERS: dict[str, Converter] = _FLOAT_CONVERTERS | quantized.int8_converters(_FLOAT_CONVERTERS)
