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
from togi.frontends.tflite.operators.windows import dilations_of, filter_shape, on_image, strides_of
from togi.frontends.tflite.records import Operator


def transpose_conv(builder: Builder, operator: Operator) -> ir.Value:
    """The weights are [outputs, height, width, inputs]."""
    return _spread(builder, operator, operator.options(tflite.TransposeConvOptions), (3, 0, 1, 2), [1, 1])


def conv_3d_transpose(builder: Builder, operator: Operator) -> ir.Value:
    """The weights are [depth, height, width, outputs, inputs]."""
    options = operator.options(tflite.Conv3DOptions)
    return _spread(builder, operator, options, (4, 3, 0, 1, 2), dilations_of(options))


def _spread(
    builder: Builder, operator: Operator, options: Any, weight_order: Sequence[int], dilations: list[int]
) -> ir.Value:
    image, rank, strides = operator.input(2), len(weight_order), int64s(strides_of(options))
    kernel = int64s(filter_shape(operator, rank))[list(weight_order[2:])]
    spans, wanted = (kernel - 1) * dilations + 1, Integers.of(builder, operator.input(0))[1:-1]
    # The padding is that of the convolution which would take the result back to the image.
    overhang = -((wanted - 1) % strides + 1) + spans
    before = (
        overhang.at_least(0) // 2
        if options.Padding() == tflite.Padding.SAME
        else Integers(builder, 0 * spans)
    )

    layer = replace(operator, operands=(image, operator.input(1), operator.optional_input(3)))
    operands = builder.transposed(operator.input(1), weight_order), builder.bias(layer)
    window: dict[str, Attribute] = {"strides": strides.tolist(), "dilations": dilations}
    extents = [image.extent(axis) for axis in range(1, rank - 1)]
    if wanted.known is not None and before.known is not None and None not in extents:
        after = (np.array(extents) - 1) * strides + spans - before.known - wanted.known
        window["pads"] = [*before.known.tolist(), *after.clip(min=0).tolist()]
        window["output_padding"] = (-after).clip(min=0).tolist()
        result = on_image(builder, image, "ConvTranspose", operands, window, rank)
    else:  # The largest result that the image can have is cropped.
        window["output_padding"] = (strides - 1).tolist()
        whole = on_image(builder, image, "ConvTranspose", operands, window, rank)
        result = builder.emit(
            "Slice", whole, before.operand, (before + wanted).operand, int64s(range(1, rank - 1))
        )
    return fused_activation(builder, operator, options, result)


CONVERTERS: dict[str, Converter] = {"CONV_3D_TRANSPOSE": conv_3d_transpose, "TRANSPOSE_CONV": transpose_conv}
