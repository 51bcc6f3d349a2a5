"""One converter for each TFLite builtin. To add one, write a function and list it in its file's table.

Three kinds are also named in the package above:

- one that ignores the scales of quantised tensors, as those that only move elements do, in `quantization.py`;
- one that calls a subgraph, in `expansion.py`;
- one that takes strings or resource handles, in `reader.py`.
"""

from togi.frontends.tflite.builder import Converter
from togi.frontends.tflite.operators import (
    bits,
    blocks,
    bundled,
    complex_numbers,
    control,
    elementwise,
    gathering,
    generation,
    linear,
    movement,
    padding,
    recurrent,
    reductions,
    resources,
    scattering,
    slicing,
    spatial,
    stablehlo,
    suppression,
    transposed,
)

CONVERTERS: dict[str, Converter] = {
    **bits.CONVERTERS,
    **blocks.CONVERTERS,
    **bundled.CONVERTERS,
    **complex_numbers.CONVERTERS,
    **control.CONVERTERS,
    **elementwise.CONVERTERS,
    **gathering.CONVERTERS,
    **generation.CONVERTERS,
    **linear.CONVERTERS,
    **movement.CONVERTERS,
    **padding.CONVERTERS,
    **recurrent.CONVERTERS,
    **reductions.CONVERTERS,
    **resources.CONVERTERS,
    **scattering.CONVERTERS,
    **slicing.CONVERTERS,
    **spatial.CONVERTERS,
    **stablehlo.CONVERTERS,
    **suppression.CONVERTERS,
    **transposed.CONVERTERS,
}
