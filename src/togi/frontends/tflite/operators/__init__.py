"""One converter for each TFLite builtin. To add one, write a function and list it in its file's table."""

from togi.frontends.tflite.builder import Converter
from togi.frontends.tflite.operators import (
    bundled,
    control,
    elementwise,
    linear,
    movement,
    recurrent,
    reductions,
    resources,
    slicing,
    spatial,
)

CONVERTERS: dict[str, Converter] = {
    **bundled.CONVERTERS,
    **control.CONVERTERS,
    **elementwise.CONVERTERS,
    **linear.CONVERTERS,
    **movement.CONVERTERS,
    **recurrent.CONVERTERS,
    **reductions.CONVERTERS,
    **resources.CONVERTERS,
    **slicing.CONVERTERS,
    **spatial.CONVERTERS,
}
