"""A cell's arithmetic as LiteRT does it on integers. Values are int32 until they are narrowed."""

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir
from numpy.typing import ArrayLike

from togi.frontends.source import DamageError
from togi.frontends.tflite.builder import Builder, Operand
from togi.frontends.tflite.records import Tensor
from togi.specs import Array


def scale_of(tensor: Tensor) -> np.float32:
    """LiteRT works out its multipliers in float32, so whatever is derived from this must stay in it."""
    if tensor.quantization is None or tensor.quantization.scale.size != 1:
        raise DamageError(f"tensor '{tensor.name}' must have one scale")
    return np.float32(tensor.quantization.scale.item())


def zero_point_of(tensor: Tensor) -> Array:
    assert tensor.quantization is not None
    return np.array(tensor.quantization.zero_point.flat[0], tensor.dtype.numpy())


def word(number: ArrayLike) -> Array:
    return np.asarray(number, np.int32)


def widened(builder: Builder, codes: Operand) -> ir.Value:
    return builder.emit("Cast", codes, to=ir.DataType.INT32)


def saturated(builder: Builder, value: ir.Value, dtype: ir.DataType = ir.DataType.INT16) -> ir.Value:
    limits = np.iinfo(dtype.numpy())
    return builder.emit("Clip", value, word(limits.min), word(limits.max))


def narrowed(builder: Builder, value: ir.Value, zero_point: Array) -> ir.Value:
    """Codes of the zero point's type."""
    dtype = ir.DataType.from_numpy(zero_point.dtype)
    return builder.emit(
        "Cast", saturated(builder, builder.emit("Add", value, word(zero_point)), dtype), to=dtype
    )


def product(builder: Builder, codes: Operand, zero_point: Array, matrices: Sequence[Tensor]) -> ir.Value:
    """Bytes times the rows of several matrices of signed bytes, in one product."""
    rows = builder.emit("Concat", *matrices, axis=0)
    return builder.emit("MatMulInteger", codes, builder.emit("Transpose", rows), zero_point)


def scaled(builder: Builder, value: ir.Value, ratios: ArrayLike) -> ir.Value:
    return builder.emit("togi::FixedScale", value, np.asarray(ratios))


def shifted(builder: Builder, value: ir.Value, bits: int, ties: str = "away") -> ir.Value:
    return builder.emit("togi::FixedShift", value, bits=bits, ties=ties)


def sigmoid(builder: Builder, value: ir.Value) -> ir.Value:
    return builder.emit("togi::FixedSigmoid", value)


def tanh(builder: Builder, value: ir.Value, whole_bits: int = 3) -> ir.Value:
    return builder.emit("togi::FixedTanh", value, whole_bits=whole_bits)
