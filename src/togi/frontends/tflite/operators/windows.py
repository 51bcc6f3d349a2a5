"""What the operators on images share: their layout, and where a sliding window lies.

TFLite's images are NHWC and ONNX's are NCHW, so each operator stands between two transposes.
They cost nothing once compiled, because the planner absorbs them into the layout of buffers.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import onnx_ir as ir
import tflite

from togi.errors import UnsupportedError
from togi.frontends.source import DamageError
from togi.frontends.tflite.builder import Attribute, Builder, Operand, int64s
from togi.frontends.tflite.operators.integers import Integers
from togi.frontends.tflite.records import Operator, Tensor
from togi.specs import Array


def on_image(
    builder: Builder,
    image: Operand,
    op_type: str,
    operands: Sequence[Operand],
    attributes: Mapping[str, Attribute],
    rank: int = 4,
) -> ir.Value:
    """Applies an ONNX operator to `image`, followed by `operands`."""
    order = (0, rank - 1, *range(1, rank - 1))
    planes = (
        builder.transposed(image, order)
        if isinstance(image, Tensor)
        else builder.emit("Transpose", image, perm=order)
    )
    result = builder.emit(op_type, planes, *operands, **attributes)
    return builder.emit("Transpose", result, perm=(0, *range(2, rank), 1))


def filter_shape(operator: Operator, rank: int) -> list[int]:
    shape = operator.input(1).shape
    if shape is None or None in shape:
        raise UnsupportedError("with weights of unknown shape")
    if len(shape) != rank:
        raise DamageError(f"its weights have the shape {shape}")
    return [extent for extent in shape if extent is not None]


def strides_of(options: Any) -> list[int]:
    return _positive([getattr(options, f"Stride{side}")() for side in _sides(options)])


def dilations_of(options: Any) -> list[int]:
    return _positive([getattr(options, f"Dilation{side}Factor")() for side in _sides(options)])


def sliding_window(
    operator: Operator, options: Any, kernel: Sequence[int], dilations: Sequence[int]
) -> dict[str, Attribute]:
    """The attributes that place a sliding window, with explicit pads unless they depend on a free size."""
    strides = strides_of(options)
    window: dict[str, Attribute] = {"kernel_shape": _positive(kernel), "strides": strides}
    same = options.Padding() == tflite.Padding.SAME
    totals = []
    for axis, (size, stride, dilation) in enumerate(zip(kernel, strides, dilations, strict=True), 1):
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


def same_padded(
    builder: Builder, image: Tensor, options: Any, kernel: Sequence[int], dilations: Sequence[int]
) -> Tensor:
    """The image with the zeros that SAME padding gives it at the size that it has when the model runs."""
    spans = (int64s(kernel) - 1) * dilations + 1
    totals = overhang(Integers.shape_of(builder, image)[1:-1], spans, int64s(strides_of(options)))
    margins = Integers.joined(builder, totals // 2, totals - totals // 2)
    padded = builder.emit("Pad", image, margins.operand, None, int64s(range(1, len(kernel) + 1)))
    return builder.stand_in(padded, replace(image, dtype=ir.DataType.FLOAT, quantization=None))


def overhang(extents: Integers, spans: Array, strides: Array) -> Integers:
    """All the SAME padding of each axis."""
    return (-((extents - 1) % strides + 1) + spans).at_least(0)


def _same_padding(extent: int | None, span: int, stride: int) -> int | None:
    """How much padding in all gives an axis ceil(extent / stride) windows, if that can be told."""
    if extent is not None:
        return max(span - (extent % stride or stride), 0)
    return span - 1 if stride == 1 or span == 1 else None


def _sides(options: Any) -> str:
    return "DHW" if isinstance(options, tflite.Conv3DOptions) else "HW"


def _positive(numbers: Sequence[int]) -> list[int]:
    if min(numbers) < 1:
        raise DamageError("its window size, strides and dilations are not all positive")
    return list(numbers)
