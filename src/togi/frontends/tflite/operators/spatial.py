"""Operators on images: convolution, pooling and resizing.

TFLite's images are NHWC and ONNX's are NCHW, so each operator stands between two transposes.
They cost nothing once compiled, because the planner absorbs them into the layout of buffers.
"""

from collections.abc import Sequence
from typing import Any

import onnx_ir as ir
import tflite

from togi.errors import UnsupportedError
from togi.frontends.source import DamageError
from togi.frontends.tflite.builder import Attribute, Builder, Converter, Operand
from togi.frontends.tflite.operators.activation import fused_activation
from togi.frontends.tflite.records import Operator

_TO_CHANNELS_FIRST = (0, 3, 1, 2)
_TO_CHANNELS_LAST = (0, 2, 3, 1)


def conv_2d(builder: Builder, operator: Operator) -> ir.Value:
    """The weights are [outputs, height, width, inputs of one group]."""
    channels, per_group = operator.input(0).extent(3), _filter_shape(operator)[3]
    groups = 1 if channels is None else _exact_quotient(channels, per_group)
    return _convolve(builder, operator, operator.options(tflite.Conv2DOptions), (0, 3, 1, 2), groups)


def depthwise_conv_2d(builder: Builder, operator: Operator) -> ir.Value:
    """The weights are [1, height, width, outputs], with the outputs of each input channel side by side."""
    options = operator.options(tflite.DepthwiseConv2DOptions)
    # Some converters leave the multiplier unset, so it serves only where the shape is missing.
    groups = operator.input(0).extent(3) or _exact_quotient(
        _filter_shape(operator)[3], options.DepthMultiplier()
    )
    return _convolve(builder, operator, options, (3, 0, 1, 2), groups)


def pool(op_type: str) -> Converter:
    def convert(builder: Builder, operator: Operator) -> ir.Value:
        options = operator.options(tflite.Pool2DOptions)
        window = _window(operator, options, (options.FilterHeight(), options.FilterWidth()), (1, 1))
        return fused_activation(builder, operator, options, _on_image(builder, operator, op_type, **window))

    return convert


def resize_bilinear(builder: Builder, operator: Operator) -> ir.Value:
    return _resize(builder, operator, operator.options(tflite.ResizeBilinearOptions), mode="linear")


def resize_nearest_neighbor(builder: Builder, operator: Operator) -> ir.Value:
    options = operator.options(tflite.ResizeNearestNeighborOptions)
    rounding = "round_prefer_ceil" if options.AlignCorners() or options.HalfPixelCenters() else "floor"
    return _resize(builder, operator, options, mode="nearest", nearest_mode=rounding)


def depth_to_space(builder: Builder, operator: Operator) -> ir.Value:
    block_size = operator.options(tflite.DepthToSpaceOptions).BlockSize()
    return _on_image(builder, operator, "DepthToSpace", blocksize=block_size)


def space_to_depth(builder: Builder, operator: Operator) -> ir.Value:
    block_size = operator.options(tflite.SpaceToDepthOptions).BlockSize()
    return _on_image(builder, operator, "SpaceToDepth", blocksize=block_size)


def _on_image(
    builder: Builder, operator: Operator, op_type: str, *operands: Operand, **attributes: Attribute
) -> ir.Value:
    """Applies an ONNX operator to the first input, followed by `operands`."""
    image = builder.transposed(operator.input(0), _TO_CHANNELS_FIRST)
    result = builder.emit(op_type, image, *operands, **attributes)
    return builder.emit("Transpose", result, perm=_TO_CHANNELS_LAST)


def _convolve(
    builder: Builder, operator: Operator, options: Any, weight_order: Sequence[int], groups: int
) -> ir.Value:
    dilations = (options.DilationHFactor(), options.DilationWFactor())
    window = _window(operator, options, _filter_shape(operator)[1:3], dilations)
    weights, bias = builder.transposed(operator.input(1), weight_order), builder.bias(operator)
    result = _on_image(builder, operator, "Conv", weights, bias, group=groups, dilations=dilations, **window)
    return fused_activation(builder, operator, options, result)


def _filter_shape(operator: Operator) -> list[int]:
    shape = operator.input(1).shape
    if shape is None or None in shape:
        raise UnsupportedError("with weights of unknown shape")
    if len(shape) != 4:
        raise DamageError(f"its weights have the shape {shape}")
    return [extent for extent in shape if extent is not None]


def _exact_quotient(channels: int, divisor: int) -> int:
    if divisor < 1 or channels % divisor:
        raise DamageError(f"its {channels} channels do not divide by {divisor}")
    return channels // divisor


def _window(
    operator: Operator, options: Any, kernel: Sequence[int], dilations: Sequence[int]
) -> dict[str, Attribute]:
    """The attributes that place a sliding window, with explicit pads unless they depend on a free size."""
    strides = (options.StrideH(), options.StrideW())
    if min(*kernel, *strides, *dilations) < 1:
        raise DamageError("its window size, strides and dilations are not all positive")
    window: dict[str, Attribute] = {"kernel_shape": kernel, "strides": strides}
    same = options.Padding() == tflite.Padding.SAME
    totals = []
    for axis, size, stride, dilation in zip((1, 2), kernel, strides, dilations, strict=True):
        span = (size - 1) * dilation + 1
        extent, output_extent = operator.input(0).extent(axis), operator.outputs[0].extent(axis)
        total = _same_padding(extent, span, stride) if same else 0
        if total is None:
            return {**window, "auto_pad": "SAME_UPPER"}
        # LiteRT works shapes out afresh, so a file edited by hand can record stale ones and still run there.
        if extent and output_extent and output_extent != (extent + total - span) // stride + 1:
            raise UnsupportedError("whose recorded input and output sizes disagree")
        totals.append(total)
    return {**window, "pads": [total // 2 for total in totals] + [total - total // 2 for total in totals]}


def _same_padding(extent: int | None, span: int, stride: int) -> int | None:
    """How much padding in all gives an axis ceil(extent / stride) windows, if that can be told."""
    if extent is not None:
        return max(span - (extent % stride or stride), 0)
    return span - 1 if stride == 1 or span == 1 else None


def _resize(builder: Builder, operator: Operator, options: Any, **attributes: Attribute) -> ir.Value:
    match bool(options.AlignCorners()), bool(options.HalfPixelCenters()):
        case False, False:
            mapping = "asymmetric"
        case True, False:
            mapping = "align_corners"
        case False, True:
            mapping = "half_pixel"
        case _:
            raise UnsupportedError("with both aligned corners and half-pixel centres")
    attributes |= {"axes": (2, 3), "coordinate_transformation_mode": mapping}
    no_region = no_scales = None
    sizes = builder.indices(operator.input(1))
    return _on_image(builder, operator, "Resize", no_region, no_scales, sizes, **attributes)


CONVERTERS: dict[str, Converter] = {
    "AVERAGE_POOL_2D": pool("AveragePool"),
    "CONV_2D": conv_2d,
    "DEPTHWISE_CONV_2D": depthwise_conv_2d,
    "DEPTH_TO_SPACE": depth_to_space,
    "MAX_POOL_2D": pool("MaxPool"),
    "RESIZE_BILINEAR": resize_bilinear,
    "RESIZE_NEAREST_NEIGHBOR": resize_nearest_neighbor,
    "SPACE_TO_DEPTH": space_to_depth,
}
