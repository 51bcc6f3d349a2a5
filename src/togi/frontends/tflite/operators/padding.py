"""Operators that add elements round, or between, those of a tensor."""

import onnx_ir as ir
import tflite

from togi.frontends.tflite.builder import Builder, Converter, Operand, int64s
from togi.frontends.tflite.operators.integers import Integers, rank_of
from togi.frontends.tflite.operators.widening import widened
from togi.frontends.tflite.records import Operator, Tensor


def onnx_pads(margins: Integers) -> Integers:
    """TFLite has a (before, after) pair for each axis; ONNX has all the befores, then all the afters."""
    return margins.transposed().reshaped(-1)


def scalar(builder: Builder, tensor: Tensor) -> Operand:
    """A tensor of one element, without its axes."""
    return builder.emit("Reshape", tensor, int64s([]))


def pad(builder: Builder, operator: Operator) -> ir.Value:
    pads, fill = onnx_pads(Integers.of(builder, operator.input(1))), operator.optional_input(2)
    return builder.emit("Pad", operator.input(0), pads.operand, fill and scalar(builder, fill))


def mirror_pad(builder: Builder, operator: Operator) -> ir.Value:
    data, margins = operator.input(0), Integers.of(builder, operator.input(1))
    if operator.options(tflite.MirrorPadOptions).Mode() == tflite.MirrorPadMode.REFLECT:
        return builder.emit("Pad", data, onnx_pads(margins).operand, mode="reflect")
    # ONNX has no mode that repeats the edge as it mirrors.
    result, shape = builder.emit("Identity", data), Integers.shape_of(builder, data)
    for axis in range(rank_of(data)):
        if margins.known is None or margins.known[axis].any():
            (before, after), extent = (margins[axis][side] for side in (0, 1)), shape[axis]
            positions = (before + extent + after).counted() - before
            sources = positions.at_least(-positions - 1).at_most(extent * 2 - 1 - positions)
            result = builder.emit("Gather", result, sources.operand, axis=axis)
    return result


def dilate(builder: Builder, operator: Operator) -> ir.Value:
    dilations, fill = Integers.of(builder, operator.input(1)), scalar(builder, operator.input(2))
    return dilated(builder, operator.input(0), dilations, fill)


def dilated(builder: Builder, data: Tensor, dilations: Integers, fill: Operand) -> ir.Value:
    """Sets the elements this far apart along each axis."""
    result, shape, rank = builder.emit("Identity", data), Integers.shape_of(builder, data), rank_of(data)
    for axis in range(rank):
        if dilations.known is None or dilations.known[axis] != 1:
            step = dilations[axis]
            positions = ((shape[axis] - 1) * step + 1).counted()
            repeated = builder.emit("Gather", result, (positions // step).operand, axis=axis)
            is_element = (positions % step).equals(0).along(axis, rank)
            result = builder.emit("Where", is_element.operand, repeated, fill)
    return result


CONVERTERS: dict[str, Converter] = {
    "DILATE": widened(dilate, booleans_from=0),
    "MIRROR_PAD": widened(mirror_pad),
    "PAD": widened(pad),
    "PADV2": widened(pad),
}
