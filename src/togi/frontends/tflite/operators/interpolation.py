"""Functions of quantised int16 that LiteRT reads from a table of 512 straight pieces.

Where a function is steep, the table is thousands of steps from its true value, so togi builds the same one.
"""

import math
from collections.abc import Callable

import numpy as np
import onnx_ir as ir
import tflite

from togi.frontends.tflite.builder import Builder, verbatim
from togi.frontends.tflite.records import Operator, Tensor
from togi.specs import Array

_PIECES, _LEAST, _MOST = 512, -(2**15), 2**15 - 1
_PIECE_LENGTH = 2**16 // _PIECES


def is_interpolated(operator: Operator) -> bool:
    return operator.kind in _FUNCTIONS and all(
        tensor.dtype == ir.DataType.INT16 and tensor.quantization and tensor.quantization.axis is None
        for tensor in (operator.input(0), operator.outputs[0])
    )


@verbatim
def interpolated(builder: Builder, operator: Operator) -> ir.Value:
    """Nothing is negative on the way, since ONNX's division rounds toward zero."""
    emit, length = builder.emit, np.array(_PIECE_LENGTH, np.int32)
    corners = _corners(operator)
    position = emit("Sub", emit("Cast", operator.input(0), to=ir.DataType.INT32), np.array(_LEAST, np.int32))
    piece = emit("Div", position, length)
    start = emit("Gather", (corners[:-1] - _LEAST) * length + length // 2, piece)
    rise = emit("Mul", emit("Gather", np.diff(corners), piece), emit("Mod", position, length))
    height = emit("Div", emit("Add", start, rise), length)
    return emit("Cast", emit("Add", height, np.array(_LEAST, np.int32)), to=ir.DataType.INT16)


def _corners(operator: Operator) -> Array:
    """Each is moved by half of the error in the middle of the piece that it starts."""
    (first, last), (least, most) = _real_range(operator.input(0)), _real_range(operator.outputs[0])
    step, per_unit = (last - first) / np.float32(_PIECES), np.float32(2**16) / (most - least)

    def steps(x: Array) -> Array:
        # In float64, whose last digits vary between machines without reaching those of float32.
        values = _FUNCTIONS[operator.kind](x.astype(np.float64), operator)
        return values.astype(np.float32) * per_unit

    with np.errstate(all="ignore"):
        points = first + np.arange(_PIECES + 1, dtype=np.float32) * step
        heights, middles = steps(points), _rounded(steps(points[:-1] + step / 2))
        starts = _rounded(heights[:-1])
        errors = np.nan_to_num(_rounded((heights[1:] + starts) / 2) - middles, posinf=0, neginf=0)
        corners = np.append(starts - _rounded(errors / 2), _rounded(steps(np.array([last]))))
    return np.nan_to_num(corners).clip(_LEAST, _MOST).astype(np.int32)


def _real_range(tensor: Tensor) -> Array:
    assert tensor.quantization is not None
    return tensor.quantization.dequantize(np.array([_LEAST, _MOST]))


def _rounded(values: Array) -> Array:
    return np.trunc(values + np.copysign(0.5, values.astype(np.float64))).astype(np.float32)


def _gelu(x: Array, operator: Operator) -> Array:
    if operator.options(tflite.GeluOptions).Approximate():
        return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    return x / 2 * np.vectorize(math.erfc)(-x / math.sqrt(2))


_FUNCTIONS: dict[str, Callable[[Array, Operator], Array]] = {
    "EXP": lambda x, _: np.exp(x),
    "GELU": _gelu,
    "LOG": lambda x, operator: np.where(x > 0, np.log(x), _real_range(operator.outputs[0])[0]),
    "RSQRT": lambda x, operator: np.where(
        x > 0, 1 / np.sqrt(x.astype(np.float32)), _real_range(operator.outputs[0])[1]
    ),
}
