"""Operators on quantised tensors: ONNX's own, and those of the `togi` domain that quantised groups become.

A `togi` operator takes the attributes and further inputs of the float operator whose name it bears. `coding`
describes those that it adds. No float is stored or summed here, so every target gives the same bits.
"""

from togi.ops.integer import (  # noqa: F401 (importing a family registers its operators)
    activations,
    arithmetic,
    averages,
    cells,
    conversion,
    linear_quantization,
    movement,
    products,
    resize,
    softmax,
)
