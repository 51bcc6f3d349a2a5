"""Operators that work on each element alone. Both formats broadcast as NumPy does."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx_ir as ir
import tflite

from togi.frontends.tflite.builder import Builder, Converter, Result, int64s
from togi.frontends.tflite.operators.activation import clip, fused_activation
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


def floor_div(builder: Builder, operator: Operator) -> ir.Value:
    dividend, divisor = operator.input(0), operator.input(1)
    if dividend.real_dtype.kind == "f":
        return builder.emit("Floor", builder.emit("Div", dividend, divisor))
    # Div truncates, so the remainder, which has the divisor's sign, is taken off first.
    return builder.emit("Div", builder.emit("Sub", dividend, builder.emit("Mod", dividend, divisor)), divisor)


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


CONVERTERS: dict[str, Converter] = {
    "ABS": direct("Abs"),
    "ADD": arithmetic("Add", tflite.AddOptions),
    "CAST": cast,
    "CEIL": direct("Ceil"),
    "COS": direct("Cos"),
    "DEQUANTIZE": dequantize,
    "DIV": arithmetic("Div", tflite.DivOptions),
    "ELU": direct("Elu"),
    "EQUAL": direct("Equal", arity=2),
    "EXP": direct("Exp"),
    "FLOOR": direct("Floor"),
    "FLOOR_DIV": floor_div,
    "GREATER": direct("Greater", arity=2),
    "GREATER_EQUAL": direct("GreaterOrEqual", arity=2),
    "HARD_SWISH": direct("HardSwish"),
    "LEAKY_RELU": leaky_relu,
    "LESS": direct("Less", arity=2),
    "LESS_EQUAL": direct("LessOrEqual", arity=2),
    "LOG": direct("Log"),
    "LOGICAL_AND": direct("And", arity=2),
    "LOGICAL_NOT": direct("Not"),
    "LOGICAL_OR": direct("Or", arity=2),
    "LOGISTIC": direct("Sigmoid"),
    "MAXIMUM": direct("Max", arity=2),
    "MINIMUM": direct("Min", arity=2),
    "MUL": arithmetic("Mul", tflite.MulOptions),
    "NEG": direct("Neg"),
    "NOT_EQUAL": not_equal,
    "POW": direct("Pow", arity=2),
    "PRELU": direct("PRelu", arity=2),
    "QUANTIZE": direct("Identity"),  # The builder quantises every result that needs it.
    "RELU": direct("Relu"),
    "RELU6": clamp(0, 6),
    "RELU_0_TO_1": clamp(0, 1),
    "RELU_N1_TO_1": clamp(-1, 1),
    "ROUND": direct("Round"),
    "RSQRT": rsqrt,
    "SELECT": select,
    "SELECT_V2": direct("Where", arity=3),
    "SIN": direct("Sin"),
    "SQRT": direct("Sqrt"),
    "SQUARE": square,
    "SQUARED_DIFFERENCE": squared_difference,
    "SUB": arithmetic("Sub", tflite.SubOptions),
    "TANH": direct("Tanh"),
}
