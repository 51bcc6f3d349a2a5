"""Operators that reshape, reorder, join or pad tensors without computing anything."""

import numpy as np
import onnx_ir as ir
import tflite

from togi.frontends.tflite.builder import Builder, Converter, Operand, int64s
from togi.frontends.tflite.operators.activation import fused_activation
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
    axis = builder.constant(operator.input(1)).item()
    return builder.emit("Unsqueeze", operator.input(0), int64s([axis]))


def shape_of(builder: Builder, operator: Operator) -> ir.Value:
    return builder.emit("Cast", builder.emit("Shape", operator.input(0)), to=operator.outputs[0].dtype)


def transpose(builder: Builder, operator: Operator) -> ir.Value:
    axes = builder.constant(operator.input(1)).ravel().tolist()
    return builder.emit("Transpose", operator.input(0), perm=[axis % len(axes) for axis in axes])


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


def pad(builder: Builder, operator: Operator) -> ir.Value:
    # TFLite has a (before, after) pair for each axis; ONNX has all the befores, then all the afters.
    pads = int64s(builder.constant(operator.input(1)).T.ravel())
    fill_input = operator.optional_input(2)
    fill = None if fill_input is None else builder.constant(fill_input).reshape(())
    return builder.emit("Pad", operator.input(0), pads, fill)


CONVERTERS: dict[str, Converter] = {
    "CONCATENATION": concatenation,
    "EXPAND_DIMS": expand_dims,
    "PACK": pack,
    "PAD": pad,
    "PADV2": pad,
    "RESHAPE": reshape,
    "SHAPE": shape_of,
    "SQUEEZE": squeeze,
    "TILE": tile,
    "TRANSPOSE": transpose,
}
