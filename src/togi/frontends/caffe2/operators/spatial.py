"""Convolutions, pools, and other operators on images of either order."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import onnx_ir as ir

from togi.errors import UnsupportedError
from togi.frontends.caffe2.builder import Builder, extents_of, known
from togi.frontends.caffe2.operators.windows import (
    channels_first,
    image_rank,
    in_own_order,
    pads_of,
    per_side,
    window_attributes,
)
from togi.frontends.caffe2.workspace import Call, Converter
from togi.frontends.source import DamageError


def _convolution(op_type: str, attributes_for: Callable[[Call, list[int]], dict[str, Any]]) -> Converter:
    def convert(b: Builder, op: Call) -> ir.Value:
        x, weights = op.feed(0), op.weights(1)
        rank = image_rank(op, weights)
        x, weights = channels_first(b, op, x, rank), channels_first(b, op, weights, rank)
        attributes = attributes_for(op, _kernel(op, weights, rank - 2))
        y = b.emit(op_type, x, weights, op.optional_weights(2), group=op.integer("group", 1), **attributes)
        return in_own_order(b, op, y, rank)

    return convert


def _kernel(op: Call, weights: ir.Value, sides: int) -> list[int]:
    actual = extents_of(weights, 2)
    if actual and not any(name.startswith("kernel") for name in op.arguments):
        return actual
    kernel = per_side(op, "kernel", sides)
    if actual not in (None, kernel):
        raise DamageError(f"its kernel is {kernel}, but that of its weights is {actual}")
    return kernel


def _transposed_window(op: Call, kernel: list[int]) -> dict[str, Any]:
    sides = len(kernel)
    return {
        "kernel_shape": kernel,
        "strides": per_side(op, "stride", sides, 1),
        "pads": [0] * 2 * sides if op.integer("legacy_pad", 0) else pads_of(op, sides),
        "output_padding": per_side(op, "adj", sides, 0, least=0),
    }


def _pool(op_type: str, b: Builder, op: Call) -> ir.Value:
    x = op.input(0)
    rank = image_rank(op, x)
    x = channels_first(b, op, x, rank)
    if op.flag("global_pooling"):
        y = b.emit(f"Global{op_type}", x)
        y.shape = y.shape or ir.Shape([None, None] + [1] * (rank - 2))
        return in_own_order(b, op, y, rank)
    attributes = window_attributes(op, per_side(op, "kernel", rank - 2))
    if max(attributes.pop("dilations"), default=1) > 1:
        raise UnsupportedError("with dilation")
    if op_type == "AveragePool":
        attributes["count_include_pad"] = int(op.flag("count_include_pad"))
    return in_own_order(b, op, b.emit(op_type, x, **attributes), rank)


def _pad_image(b: Builder, op: Call) -> ir.Value:
    mode = op.choice("mode", "constant", "reflect", "edge")
    fill = op.real("value", 0) if mode == "constant" else None
    top, left, bottom, right = pads_of(op, 2)
    x = channels_first(b, op, op.input(0), 4)
    return in_own_order(b, op, b.emit("Pad", x, [0, 0, top, left, 0, 0, bottom, right], fill, mode=mode), 4)


def _resize(b: Builder, op: Call, **attributes: str) -> ir.Value:
    scales = known(op.weights(1)) if len(op.inputs) > 1 else [op.real(f"{n}_scale", 1) for n in _SIDES]
    if scales is None:
        raise UnsupportedError("with scales that are computed at run time")
    if len(scales) != 2 or not all(0 < scale < np.inf for scale in scales):
        raise DamageError(f"it cannot scale by {list(map(float, scales))}")
    x = channels_first(b, op, op.input(0), 4)
    y = b.emit("Resize", x, None, np.array([1, 1, *scales], np.float32), **attributes)
    return in_own_order(b, op, y, 4)


def _channel_shuffle(b: Builder, op: Call) -> ir.Value:
    x, groups = op.input(0), op.integer("group", 1)
    if groups < 1:
        raise DamageError(f"it has {groups} groups")
    rank = image_rank(op, x)
    x = channels_first(b, op, x, rank)
    width = b.emit("Div", b.shape(x, 1, 2), groups)
    grouped = b.reshape(x, b.shape(x, 0, 1), groups, width, b.shape(x, 2))
    y = b.reshape(b.transposed(grouped, [0, 2, 1, *range(3, rank + 1)]), b.shape(x))
    y.shape = x.shape
    return in_own_order(b, op, y, rank)


def _conv_relu(b: Builder, op: Call) -> ir.Value:
    y = _conv(b, op)
    assert isinstance(y, ir.Value)
    return b.emit("Relu", y)


_SIDES = ("height", "width")
_conv = _convolution("Conv", window_attributes)

CONVERTERS: dict[str, Converter] = {
    **{f"Conv{sides}": _conv for sides in ("", "1D", "2D", "3D")},
    **{
        f"{kind}{sides}": partial(_pool, kind)
        for kind in ("AveragePool", "MaxPool")
        for sides in ("", "1D", "2D", "3D")
    },
    "ChannelShuffle": _channel_shuffle,
    "ConvRelu": _conv_relu,
    "ConvTranspose": _convolution("ConvTranspose", _transposed_window),
    "PadImage": _pad_image,
    "ResizeNearest": partial(_resize, coordinate_transformation_mode="asymmetric", nearest_mode="floor"),
    "UpsampleBilinear": partial(_resize, coordinate_transformation_mode="align_corners", mode="linear"),
}
