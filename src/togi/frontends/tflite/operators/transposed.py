"""Transposed convolutions. Their inputs are the result's shape, the weights, the image and a bias."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import onnx_ir as ir
import tflite

from togi.frontends.tflite.builder import Attribute, Builder, Converter, int64s
from togi.frontends.tflite.operators.activation import fused_activation
from togi.frontends.tflite.operators.integers import Integers
from togi.frontends.tflite.operators.windows import dilations_of, filter_shape, on_image, overhang, strides_of
from togi.frontends.tflite.records import Operator


def transpose_conv(builder: Builder, operator: Operator) -> ir.Value:
    """The weights are [outputs, height, width, inputs]."""
    return _builtin(builder, operator, operator.options(tflite.TransposeConvOptions), (3, 0, 1, 2), [1, 1])


def conv_3d_transpose(builder: Builder, operator: Operator) -> ir.Value:
    """The weights are [depth, height, width, outputs, inputs]."""
    options = operator.options(tflite.Conv3DOptions)
    return _builtin(builder, operator, options, (4, 3, 0, 1, 2), dilations_of(options))


def _builtin(
    builder: Builder, operator: Operator, options: Any, weight_order: Sequence[int], dilations: list[int]
) -> ir.Value:
    layer = replace(operator, operands=(operator.input(2), operator.input(1), operator.optional_input(3)))
    wanted = Integers.of(builder, operator.input(0))[1:-1]
    result = spread(builder, layer, wanted, options, weight_order, dilations)
    return fused_activation(builder, operator, options, result)


def spread(
    builder: Builder,
    layer: Operator,
    wanted: Integers,
    options: Any,
    weight_order: Sequence[int],
    dilations: list[int],
) -> ir.Value:
    """The inputs of `layer` are in a convolution's order, and `wanted` holds the sides of its result."""
    image, rank, strides = layer.input(0), len(weight_order), int64s(strides_of(options))
    spans = (int64s(filter_shape(layer, rank))[list(weight_order[2:])] - 1) * dilations + 1
    # The padding is that of the convolution which would take the result back to the image.
    is_same = options.Padding() == tflite.Padding.SAME
    before = overhang(wanted, spans, strides) // 2 if is_same else Integers(builder, 0 * spans)

    operands = builder.transposed(layer.input(1), weight_order), builder.bias(layer)
    window: dict[str, Attribute] = {"strides": strides.tolist(), "dilations": dilations}
    extents = [image.extent(axis) for axis in range(1, rank - 1)]
    if wanted.known is not None and before.known is not None and None not in extents:
        after = (np.array(extents) - 1) * strides + spans - before.known - wanted.known
        window["pads"] = [*before.known.tolist(), *after.clip(min=0).tolist()]
        window["output_padding"] = (-after).clip(min=0).tolist()
        return on_image(builder, image, "ConvTranspose", operands, window, rank)
    # The largest result that the image can have is cropped.
    window["output_padding"] = (strides - 1).tolist()
    whole = on_image(builder, image, "ConvTranspose", operands, window, rank)
    return builder.emit("Slice", whole, before.operand, (before + wanted).operand, int64s(range(1, rank - 1)))


CONVERTERS: dict[str, Converter] = {"CONV_3D_TRANSPOSE": conv_3d_transpose, "TRANSPOSE_CONV": transpose_conv}
