"""Operators on images: convolution, pooling and resizing."""

from collections.abc import Sequence
from typing import Any

import onnx_ir as ir
import tflite

from togi.errors import UnsupportedError
from togi.frontends.source import DamageError
from togi.frontends.tflite.builder import Attribute, Builder, Converter, Operand
from togi.frontends.tflite.operators.activation import fused_activation
from togi.frontends.tflite.operators.windows import (
    dilations_of,
    filter_shape,
    on_image,
    same_padded,
    sliding_window,
)
from togi.frontends.tflite.records import Operator


def conv_2d(builder: Builder, operator: Operator) -> ir.Value:
    """The weights are [outputs, height, width, inputs of one group]."""
    image, per_group = operator.input(0), filter_shape(operator, 4)[3]
    if (channels := image.extent(3)) is not None:
        groups = _exact_quotient(channels, per_group)
    else:  # A converter records 1 for what it does not know.
        groups = max(image.recorded_shape[3] // max(per_group, 1), 1) if image.rank else 1
    return _convolve(builder, operator, operator.options(tflite.Conv2DOptions), (0, 3, 1, 2), groups)


def depthwise_conv_2d(builder: Builder, operator: Operator) -> ir.Value:
    """The weights are [1, height, width, outputs], with the outputs of each input channel side by side."""
    options = operator.options(tflite.DepthwiseConv2DOptions)
    # Some converters leave the multiplier unset, so it serves only where the shape is missing.
    groups = operator.input(0).extent(3) or _exact_quotient(
        filter_shape(operator, 4)[3], options.DepthMultiplier()
    )
    return _convolve(builder, operator, options, (3, 0, 1, 2), groups)


def conv_3d(builder: Builder, operator: Operator) -> ir.Value:
    """The weights are [depth, height, width, inputs, outputs]."""
    return _convolve(builder, operator, operator.options(tflite.Conv3DOptions), (4, 3, 0, 1, 2), groups=1)


def pool(op_type: str) -> Converter:
    def convert(builder: Builder, operator: Operator) -> ir.Value:
        result = _pooled(builder, operator, op_type, operator.input(0))
        return fused_activation(builder, operator, operator.options(tflite.Pool2DOptions), result)

    return convert


def l2_pool(builder: Builder, operator: Operator) -> ir.Value:
    """The root of the mean square. ONNX's LpPool does not divide."""
    squares = builder.emit("Mul", operator.input(0), operator.input(0))
    result = builder.emit("Sqrt", _pooled(builder, operator, "AveragePool", squares))
    return fused_activation(builder, operator, operator.options(tflite.Pool2DOptions), result)


def local_response_normalization(builder: Builder, operator: Operator) -> ir.Value:
    """ONNX divides alpha by the size of the window."""
    options = operator.options(tflite.LocalResponseNormalizationOptions)
    size = 2 * options.Radius() + 1
    settings = {"size": size, "alpha": options.Alpha() * size, "beta": options.Beta(), "bias": options.Bias()}
    return on_image(builder, operator.input(0), "LRN", (), settings)


def resize_bilinear(builder: Builder, operator: Operator) -> ir.Value:
    return _resize(builder, operator, operator.options(tflite.ResizeBilinearOptions), mode="linear")


def resize_nearest_neighbor(builder: Builder, operator: Operator) -> ir.Value:
    options = operator.options(tflite.ResizeNearestNeighborOptions)
    rounding = "round_prefer_ceil" if options.AlignCorners() or options.HalfPixelCenters() else "floor"
    return _resize(builder, operator, options, mode="nearest", nearest_mode=rounding)


def _convolve(
    builder: Builder, operator: Operator, options: Any, weight_order: Sequence[int], groups: int
) -> ir.Value:
    shape, dilations = filter_shape(operator, len(weight_order)), dilations_of(options)
    kernel = [shape[axis] for axis in weight_order[2:]]
    window, image = sliding_window(operator, options, kernel, dilations), operator.input(0)
    if builder.is_standard and max(dilations) > 1 and "auto_pad" in window:
        del window["auto_pad"]  # ONNX Runtime refuses it with dilations.
        image = same_padded(builder, image, options, kernel, dilations)
    operands = builder.transposed(operator.input(1), weight_order), builder.bias(operator)
    window |= {"group": groups, "dilations": dilations}
    result = on_image(builder, image, "Conv", operands, window, rank=len(shape))
    return fused_activation(builder, operator, options, result)


def _pooled(builder: Builder, operator: Operator, op_type: str, image: Operand) -> ir.Value:
    options = operator.options(tflite.Pool2DOptions)
    window = sliding_window(operator, options, (options.FilterHeight(), options.FilterWidth()), (1, 1))
    return on_image(builder, image, op_type, (), window)


def _exact_quotient(channels: int, divisor: int) -> int:
    if divisor < 1 or channels % divisor:
        raise DamageError(f"its {channels} channels do not divide by {divisor}")
    return channels // divisor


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
    return on_image(builder, operator.input(0), "Resize", (no_region, no_scales, sizes), attributes)


CONVERTERS: dict[str, Converter] = {
    "AVERAGE_POOL_2D": pool("AveragePool"),
    "CONV_2D": conv_2d,
    "CONV_3D": conv_3d,
    "DEPTHWISE_CONV_2D": depthwise_conv_2d,
    "L2_POOL_2D": l2_pool,
    "LOCAL_RESPONSE_NORMALIZATION": local_response_normalization,
    "MAX_POOL_2D": pool("MaxPool"),
    "RESIZE_BILINEAR": resize_bilinear,
    "RESIZE_NEAREST_NEIGHBOR": resize_nearest_neighbor,
}
