"""Operators that reshape, reorder or join tensors without computing anything."""

import numpy as np
import onnx_ir as ir
import tflite

from togi.frontends.tflite.builder import Builder, Converter, Operand, int64s
from togi.frontends.tflite.operators.activation import fused_activation
from togi.frontends.tflite.operators.integers import BEFORE_FIRST, Integers, rank_of
from togi.frontends.tflite.records import Operator


def reshape(builder: Builder, operator: Operator) -> ir.Value:
    """The shape is the second input if that is a vector, and an option otherwise."""
    shape_input = operator.optional_input(1)
    shape: Operand
    if shape_input is not None and shape_input.rank in (1, None):
        shape = builder.indices(shape_input)
    else:
        options = operator.options(tflite.ReshapeOptions)
        extents = [options.NewShape(i) for i in range(options.NewShapeLength())]
        shape = int64s([] if extents == [0] else extents)  # Old converters wrote [0] for a scalar.
    # ONNX reads a zero as "keep this dimension" unless told otherwise.
    has_zero = not isinstance(shape, np.ndarray) or not shape.all()
    return builder.emit("Reshape", operator.input(0), shape, allowzero=int(has_zero))


def squeeze(builder: Builder, operator: Operator) -> ir.Value:
    options = operator.options(tflite.SqueezeOptions)
    axes = int64s(options.SqueezeDimsAsNumpy()) if options.SqueezeDimsLength() else None
    return builder.emit("Squeeze", operator.input(0), axes)


def expand_dims(builder: Builder, operator: Operator) -> ir.Value:
    axis = Integers.of(builder, operator.input(1)).reshaped(1)
    return builder.emit("Unsqueeze", operator.input(0), axis.operand)


def broadcast_to(builder: Builder, operator: Operator) -> ir.Value:
    return builder.emit("Expand", operator.input(0), builder.indices(operator.input(1)))


def transpose(builder: Builder, operator: Operator) -> ir.Value:
    data, order = operator.input(0), Integers.of(builder, operator.input(1))
    if order.known is not None:
        return builder.emit("Transpose", data, perm=(order.known.ravel() % order.known.size).tolist())
    # ONNX fixes the order in an attribute, so each element is fetched by its position.
    rank, shape = rank_of(data), Integers.shape_of(builder, data)
    strides = Integers.joined(builder, *(shape[axis + 1 :].product() for axis in range(rank)))[order]
    extents, positions = shape[order], Integers(builder, int64s(0))
    for axis in range(rank):
        positions += (extents[axis].counted() * strides[axis]).along(axis, rank)
    return builder.emit("Gather", builder.emit("Reshape", data, int64s([-1])), positions.operand)


def reverse(builder: Builder, operator: Operator) -> ir.Value:
    axes = Integers.of(builder, operator.input(1)).reshaped(-1)
    backwards, ends = axes * 0 - 1, axes * 0 + BEFORE_FIRST
    bounds = (each.operand for each in (backwards, ends, axes, backwards))
    return builder.emit("Slice", operator.input(0), *bounds)


def reverse_sequence(builder: Builder, operator: Operator) -> ir.Value:
    """ONNX wants the batch and the sequence on the first two axes."""
    options, data = operator.options(tflite.ReverseSequenceOptions), operator.input(0)
    order = [options.BatchDim(), options.SeqDim()]
    order += [axis for axis in range(rank_of(data)) if axis not in order]
    lines, lengths = builder.emit("Transpose", data, perm=order), builder.indices(operator.input(1))
    result = builder.emit("ReverseSequence", lines, lengths, batch_axis=0, time_axis=1)
    return builder.emit("Transpose", result, perm=np.argsort(order).tolist())


def concatenation(builder: Builder, operator: Operator) -> ir.Value:
    options = operator.options(tflite.ConcatenationOptions)
    joined = builder.emit("Concat", *operator.inputs, axis=options.Axis())
    return fused_activation(builder, operator, options, joined)


def pack(builder: Builder, operator: Operator) -> ir.Value:
    axis = operator.options(tflite.PackOptions).Axis()
    layers = [builder.emit("Unsqueeze", tensor, int64s([axis])) for tensor in operator.inputs]
    return builder.emit("Concat", *layers, axis=axis)


def tile(builder: Builder, operator: Operator) -> ir.Value:
    return builder.emit("Tile", operator.input(0), builder.indices(operator.input(1)))


CONVERTERS: dict[str, Converter] = {
    "BROADCAST_TO": broadcast_to,
    "CONCATENATION": concatenation,
    "EXPAND_DIMS": expand_dims,
    "PACK": pack,
    "RESHAPE": reshape,
    "REVERSE_SEQUENCE": reverse_sequence,
    "REVERSE_V2": reverse,
    "SQUEEZE": squeeze,
    "TILE": tile,
    "TRANSPOSE": transpose,
}
