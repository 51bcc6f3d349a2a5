"""Operators on the bits of numbers."""

import numpy as np
import onnx_ir as ir

from togi.frontends.source import DamageError
from togi.frontends.tflite.builder import Builder, Converter, Operand, int64s
from togi.frontends.tflite.operators.elementwise import direct, floor_quotient
from togi.frontends.tflite.operators.integers import Integers
from togi.frontends.tflite.records import Operator

_FIRST_OPSET_WITH_BIT_CAST = 26


def right_shift(builder: Builder, operator: Operator) -> ir.Value:
    """ONNX shifts only unsigned numbers, and this shift keeps the sign."""
    data = operator.input(0)
    shifted = floor_quotient(
        builder, builder.indices(data), _power_of_two(builder, operator, data.dtype.bitwidth - 1)
    )
    return builder.emit("Cast", shifted, to=data.dtype)


def left_shift(builder: Builder, operator: Operator) -> ir.Value:
    data = operator.input(0)
    shifted = builder.emit(
        "Mul", builder.indices(data), _power_of_two(builder, operator, data.dtype.bitwidth)
    )
    return builder.emit("Cast", shifted, to=data.dtype)


def _power_of_two(builder: Builder, operator: Operator, most: int) -> Operand:
    if operator.input(0).dtype.bitwidth > 32:
        raise DamageError("it shifts numbers of more than 32 bits")
    exponents = Integers.of(builder, operator.input(1)).at_least(0).at_most(most)
    return Integers(builder, 2 ** np.arange(most + 1, dtype=np.int64))[exponents].operand


def bitcast(builder: Builder, operator: Operator) -> ir.Value:
    """A number and its narrower parts, which lie along a last axis with the lowest first."""
    emit, data, target = builder.emit, operator.input(0), operator.outputs[0].dtype
    narrow, wide = sorted((data.dtype.bitwidth, target.bitwidth))
    bits = _reinterpreted(builder, data, data.dtype, _unsigned(data.dtype))
    if narrow < wide:
        shifts, bits = np.arange(0, wide, narrow, dtype=np.uint64), emit("Cast", bits, to=ir.DataType.UINT64)
        if data.dtype.bitwidth == wide:
            bits = emit("BitShift", emit("Unsqueeze", bits, int64s([-1])), shifts, direction="RIGHT")
        else:
            placed = emit("BitShift", bits, shifts, direction="LEFT")
            bits, *others = (emit("Gather", placed, int64s(part), axis=-1) for part in range(len(shifts)))
            for other in others:
                bits = emit("BitwiseOr", bits, other)
        bits = emit("Cast", bits, to=_unsigned(target))
    return _reinterpreted(builder, bits, _unsigned(target), target)


def _reinterpreted(builder: Builder, value: Operand, source: ir.DataType, target: ir.DataType) -> ir.Value:
    """A Cast between integers of one width keeps the bits, and spares the model a later opset."""
    if source.is_integer() and target.is_integer():
        return builder.emit("Cast", value, to=target)
    builder.conversion.opsets[""] = _FIRST_OPSET_WITH_BIT_CAST
    return builder.emit("BitCast", value, to=target)


def _unsigned(dtype: ir.DataType) -> ir.DataType:
    return ir.DataType[f"UINT{dtype.bitwidth}"]


CONVERTERS: dict[str, Converter] = {
    "BITCAST": bitcast,
    "BITWISE_XOR": direct("BitwiseXor", arity=2),
    "RIGHT_SHIFT": right_shift,
    "STABLEHLO_SHIFT_LEFT": left_shift,
}
