"""Operators that describe a tensor's shape, or make a tensor of a given one."""

from collections.abc import Mapping

import numpy as np
import onnx_ir as ir
import tflite

from togi.frontends.tflite.builder import Attribute, Builder, Converter, int64s
from togi.frontends.tflite.operators.integers import Integers, filled, rank_of
from togi.frontends.tflite.operators.padding import scalar
from togi.frontends.tflite.operators.widening import widened
from togi.frontends.tflite.records import Operator

# An attribute is a float32, which holds whole numbers up to here.
_SEEDS = 2**24


def shape_of(builder: Builder, operator: Operator) -> ir.Value:
    return builder.emit("Cast", builder.emit("Shape", operator.input(0)), to=operator.outputs[0].dtype)


def rank(builder: Builder, operator: Operator) -> ir.Value:
    count = builder.emit("Size", builder.emit("Shape", operator.input(0)))
    return builder.emit("Cast", count, to=ir.DataType.INT32)


def broadcast_args(builder: Builder, operator: Operator) -> ir.Value:
    """Only the shape of the broadcast tensor is read, so togi never computes it."""
    first = filled(builder, Integers.of(builder, operator.input(0)), np.array(False))
    both = builder.emit("Expand", first, builder.indices(operator.input(1)))
    return builder.emit("Cast", builder.emit("Shape", both), to=operator.outputs[0].dtype)


def fill(builder: Builder, operator: Operator) -> ir.Value:
    return builder.emit("Expand", operator.input(1), builder.indices(operator.input(0)))


def zeros_like(builder: Builder, operator: Operator) -> ir.Value:
    data = operator.input(0)
    return filled(builder, Integers.shape_of(builder, data), np.zeros((), data.real_dtype))


def number_range(builder: Builder, operator: Operator) -> ir.Value:
    return builder.emit("Range", *(scalar(builder, operator.input(position)) for position in range(3)))


def one_hot(builder: Builder, operator: Operator) -> ir.Value:
    """A negative index gives a row that is all off, where ONNX's OneHot would count from the end."""
    indices, axis = operator.input(0), operator.options(tflite.OneHotOptions).Axis()
    column = Integers(builder, builder.emit("Unsqueeze", builder.indices(indices), int64s([axis])))
    classes = Integers.of(builder, operator.input(1)).reshaped().counted()
    is_on = column.equals(classes if axis == -1 else classes.along(axis, rank_of(indices) + 1))
    return builder.emit("Where", is_on.operand, *(scalar(builder, operator.input(i)) for i in (2, 3)))


def random(op_type: str) -> Converter:
    def convert(builder: Builder, operator: Operator) -> ir.Value:
        zero = np.zeros((), operator.outputs[0].real_dtype)
        like = filled(builder, Integers.of(builder, operator.input(0)), zero)
        return builder.emit(op_type, like, **_seed(operator))

    return convert


def multinomial(builder: Builder, operator: Operator) -> ir.Value:
    logits, draws = operator.input(0), Integers.of(builder, operator.input(1)).reshaped(1)
    settings = {"dtype": operator.outputs[0].dtype, **_seed(operator)}
    if draws.known is not None:
        return builder.emit("Multinomial", logits, sample_size=draws.known.item(), **settings)
    # ONNX fixes the number of draws in an attribute, so each gets a row of its own.
    shape = Integers.shape_of(builder, logits)
    rows = builder.emit("Gather", logits, ((shape[0] * draws[0]).counted() // draws).operand)
    drawn = builder.emit("Multinomial", rows, **settings)
    return builder.emit("Reshape", drawn, Integers.joined(builder, shape[:1], draws).operand)


def _seed(operator: Operator) -> Mapping[str, Attribute]:
    """Two zeros ask for other numbers in each process."""
    options = operator.options(tflite.RandomOptions)
    seeds = options.Seed(), options.Seed2()
    return {"seed": float(hash(seeds) % _SEEDS)} if any(seeds) else {}


CONVERTERS: dict[str, Converter] = {
    "BROADCAST_ARGS": broadcast_args,
    "FILL": fill,
    "MULTINOMIAL": multinomial,
    "ONE_HOT": widened(one_hot, booleans_from=2),
    "RANDOM_STANDARD_NORMAL": random("RandomNormalLike"),
    "RANDOM_UNIFORM": random("RandomUniformLike"),
    "RANGE": number_range,
    "RANK": rank,
    "SHAPE": shape_of,
    "ZEROS_LIKE": zeros_like,
}
