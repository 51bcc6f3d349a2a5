"""One converter for each TFLite builtin. To add one, write a function and list it in its file's table."""

from togi.frontends.tflite.builder import Converter
from togi.frontends.tflite.operators import elementwise, linear, movement, reductions, slicing, spatial

CONVERTERS: dict[str, Converter] = {
    **elementwise.CONVERTERS,
    **linear.CONVERTERS,
    **movement.CONVERTERS,
    **reductions.CONVERTERS,
    **slicing.CONVERTERS,
    **spatial.CONVERTERS,
}
