"""Operators that work on each element alone. Both formats broadcast as NumPy does."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx_ir as ir
import tflite

from togi.frontends.source import DamageError
from togi.frontends.tflite.builder import Builder, Converter, Operand, Result, int64s
from togi.frontends.tflite.operators.activation import clip, fused_activation
from togi.frontends.tflite.operators.widening import widened
from togi.frontends.tflite.records import Operator


def direct(op_type: str, arity: int = 1) -> Converter:
    """For an operator that ONNX has under another name."""
    return lambda builder, operator: builder.emit(op_type, *map(operator.input, range(arity)))


def arithmetic(op_type: str, options_class: Callable[[], Any]) -> Converter:
    def convert(builder: Builder, operator: Operator) -> ir.Value:
        result = builder.emit(op_type, operator.input(0), operator.input(1))
        return fused_activation(builder, operator, operator.options(options_class), result)

    return convert


def clamp(low: int, high: int) -> Converter:
    return lambda builder, operator: clip(builder, operator, operator.input(0), low, high)


def leaky_relu(builder: Builder, operator: Operator) -> ir.Value:
    alpha = operator.options(tflite.LeakyReluOptions).Alpha()
    return builder.emit("LeakyRelu", operator.input(0), alpha=alpha)


def rsqrt(builder: Builder, operator: Operator) -> ir.Value:
    return builder.emit("Reciprocal", builder.emit("Sqrt", operator.input(0)))


def square(builder: Builder, operator: Operator) -> ir.Value:
    return builder.emit("Mul", operator.input(0), operator.input(0))


def squared_difference(builder: Builder, operator: Operator) -> ir.Value:
    difference = builder.emit("Sub", operator.input(0), operator.input(1))
    return builder.emit("Mul", difference, difference)


def not_equal(builder: Builder, operator: Operator) -> ir.Value:
    return builder.emit("Not", builder.emit("Equal", operator.input(0), operator.input(1)))


def add_n(builder: Builder, operator: Operator) -> Result:
    total = builder.emit("Identity", operator.input(0))
    for term in operator.inputs[1:]:
        total = builder.emit("Add", total, term)
    return total


def floor_div(builder: Builder, operator: Operator) -> ir.Value:
    dividend, divisor = operator.input(0), operator.input(1)
    if dividend.real_dtype.kind == "f":
        return builder.emit("Floor", builder.emit("Div", dividend, divisor))
    return floor_quotient(builder, dividend, divisor)


def floor_quotient(builder: Builder, dividend: Operand, divisor: Operand) -> ir.Value:
    """Div truncates integers, so the remainder, which has the divisor's sign, is taken off first."""
    return builder.emit("Div", builder.emit("Sub", dividend, builder.emit("Mod", dividend, divisor)), divisor)


def floor_mod(builder: Builder, operator: Operator) -> ir.Value:
    emit, dividend, divisor = builder.emit, operator.input(0), operator.input(1)
    if dividend.real_dtype.kind != "f":
        return emit("Mod", dividend, divisor)
    rest = emit("Mod", dividend, divisor, fmod=1)  # The only form for floats. It has the dividend's sign.
    is_opposed = emit("Less", emit("Mul", rest, emit("Sign", divisor)), np.zeros((), dividend.real_dtype))
    return emit("Where", is_opposed, emit("Add", rest, divisor), rest)


def atan2(builder: Builder, operator: Operator) -> ir.Value:
    emit, y, x = builder.emit, operator.input(0), operator.input(1)
    zero, pi = np.zeros((), x.real_dtype), np.array(np.pi, x.real_dtype)

    def is_negative(value: Operand) -> ir.Value:
        """True of -0 too."""
        return emit("Less", emit("Add", value, emit("Reciprocal", value)), zero)

    # Two zeros, or two infinities, have an angle though they have no quotient.
    is_diagonal = emit("Equal", emit("Abs", y), emit("Abs", x))
    slope = emit("Where", is_diagonal, emit("Mul", emit("Sign", y), emit("Sign", x)), emit("Div", y, x))
    half_turn = emit("Where", is_negative(y), np.asarray(-pi), pi)
    is_lacking = builder.is_standard and x.dtype == ir.DataType.DOUBLE
    angle = _refined_atan(builder, slope) if is_lacking else emit("Atan", slope)
    return emit("Add", angle, emit("Where", is_negative(x), half_turn, zero))


def _refined_atan(builder: Builder, slope: ir.Value) -> ir.Value:
    """ONNX Runtime has Atan for float32 alone. What that misses is so small that it equals its tangent."""
    emit = builder.emit
    slope = emit("Clip", slope, np.array(-1e30), np.array(1e30))
    guess = emit("CastLike", emit("Atan", emit("Cast", slope, to=ir.DataType.FLOAT)), slope)
    sine, cosine = emit("Sin", guess), emit("Cos", guess)
    across, along = (
        emit("Sub", emit("Mul", slope, cosine), sine),
        emit("Add", emit("Mul", slope, sine), cosine),
    )
    return emit("Add", guess, emit("Div", across, along))


def gelu(builder: Builder, operator: Operator) -> ir.Value:
    is_approximate = operator.options(tflite.GeluOptions).Approximate()
    return builder.emit("Gelu", operator.input(0), approximate="tanh" if is_approximate else "none")


def fake_quant(builder: Builder, operator: Operator) -> ir.Value:
    """Rounds to a grid that is nudged until zero lies on it."""
    emit, options = builder.emit, operator.options(tflite.FakeQuantOptions)
    least, most = np.float32(options.Min()), np.float32(options.Max())
    if not (least < most and 2 <= options.NumBits() <= 16):
        raise DamageError(f"it has {options.NumBits()} bits for the range from {least:g} to {most:g}")
    steps = np.float32(2 ** options.NumBits() - 1 - options.NarrowRange())
    scale = (most - least) / steps
    below_zero = np.clip(np.floor(-least / scale + np.float32(0.5)), 0, steps)
    low, high = np.array(-below_zero * scale), np.array((steps - below_zero) * scale)
    offset = emit("Sub", emit("Clip", operator.input(0), low, high), low)
    code = emit("Floor", emit("Add", emit("Mul", offset, np.array(1 / scale)), np.array(0.5, np.float32)))
    return emit("Add", emit("Mul", code, np.array(scale)), low)


def bucketize(builder: Builder, operator: Operator) -> ir.Value:
    """The number of boundaries that an element has reached."""
    emit, options, data = builder.emit, operator.options(tflite.BucketizeOptions), operator.input(0)
    boundaries = np.array([options.Boundaries(i) for i in range(options.BoundariesLength())], np.float32)
    if data.dtype == ir.DataType.DOUBLE:
        boundaries = boundaries.astype(np.float64)
    column = emit("Unsqueeze", emit("CastLike", data, boundaries), int64s([-1]))
    reached = emit("Cast", emit("Not", emit("Less", column, boundaries)), to=ir.DataType.INT32)
    return emit("ReduceSum", reached, int64s([-1]), keepdims=0)


def select(builder: Builder, operator: Operator) -> ir.Value:
    """A vector of conditions chooses along the first axis."""
    condition, chosen, other = map(operator.input, range(3))
    if condition.rank == 1 and chosen.rank and chosen.rank > 1:
        rows = builder.emit("Unsqueeze", condition, int64s(range(1, chosen.rank)))
        return builder.emit("Where", rows, chosen, other)
    return builder.emit("Where", condition, chosen, other)


def cast(builder: Builder, operator: Operator) -> ir.Value:
    return builder.emit("Cast", operator.input(0), to=operator.outputs[0].dtype)


def dequantize(builder: Builder, operator: Operator) -> Result:
    """Folds float16 and integer weights, so that their users see a constant."""
    if builder.is_constant(operator.input(0)):
        return np.asarray(builder.constant(operator.input(0)), np.float32)
    return (
        builder.emit("Identity", operator.input(0))
        if operator.input(0).is_quantized
        else cast(builder, operator)
    )


def densify(builder: Builder, operator: Operator) -> Result:
    """The decoder has made it dense already."""
    if (weights := operator.input(0).data) is None:
        raise DamageError("its input is not a constant")
    return weights


_ON_ANY_NUMBERS: dict[str, Converter] = {
    "ABS": direct("Abs"),
    "ADD": arithmetic("Add", tflite.AddOptions),
    "ADD_N": add_n,
    "DIV": arithmetic("Div", tflite.DivOptions),
    "EQUAL": direct("Equal", arity=2),
    "FLOOR_DIV": floor_div,
    "FLOOR_MOD": floor_mod,
    "GREATER": direct("Greater", arity=2),
    "GREATER_EQUAL": direct("GreaterOrEqual", arity=2),
    "LESS": direct("Less", arity=2),
    "LESS_EQUAL": direct("LessOrEqual", arity=2),
    "MAXIMUM": direct("Max", arity=2),
    "MINIMUM": direct("Min", arity=2),
    "MUL": arithmetic("Mul", tflite.MulOptions),
    "NEG": direct("Neg"),
    "NOT_EQUAL": not_equal,
    "POW": direct("Pow", arity=2),
    "SIGN": direct("Sign"),
    "SQUARE": square,
    "SQUARED_DIFFERENCE": squared_difference,
    "SUB": arithmetic("Sub", tflite.SubOptions),
}
CONVERTERS: dict[str, Converter] = {
    **{kind: widened(converter) for kind, converter in _ON_ANY_NUMBERS.items()},
    "ATAN2": atan2,
    "BUCKETIZE": bucketize,
    "CAST": cast,
    "CEIL": direct("Ceil"),
    "COS": direct("Cos"),
    "DENSIFY": densify,
    "DEQUANTIZE": dequantize,
    "ELU": direct("Elu"),
    "EXP": direct("Exp"),
    "FAKE_QUANT": fake_quant,
    "FLOOR": direct("Floor"),
    "GELU": gelu,
    "HARD_SWISH": direct("HardSwish"),
    "LEAKY_RELU": leaky_relu,
    "LOG": direct("Log"),
    "LOGICAL_AND": direct("And", arity=2),
    "LOGICAL_NOT": direct("Not"),
    "LOGICAL_OR": direct("Or", arity=2),
    "LOGISTIC": direct("Sigmoid"),
    "PRELU": direct("PRelu", arity=2),
    "QUANTIZE": direct("Identity"),  # The builder quantises every result that needs it.
    "RELU": direct("Relu"),
    "RELU6": clamp(0, 6),
    "RELU_0_TO_1": clamp(0, 1),
    "RELU_N1_TO_1": clamp(-1, 1),
    "ROUND": direct("Round"),
    "RSQRT": rsqrt,
    "SELECT": widened(select, booleans_from=1),
    "SELECT_V2": widened(direct("Where", arity=3), booleans_from=1),
    "SIN": direct("Sin"),
    "SQRT": direct("Sqrt"),
    "TANH": direct("Tanh"),
}
