"""The scalar operations of the language, each with its meaning in NumPy."""

from collections.abc import Callable
from typing import Any

import numpy as np

from togi.specs import Array, DType


def _divide(a: Array, b: Array) -> Array:
    """Integers round toward zero, and give zero where the divisor is zero."""
    return (a - np.fmod(a, b)) // b if a.dtype.kind in "iu" else a / b


def _quantize(real: Array, zero_point: Array, low: Array, high: Array) -> Array:
    return np.fmin(np.fmax(np.rint(real) + zero_point, low), high)


def _truncate(real: Array, dtype: DType) -> Array:
    """x86's rule, spelled out because NumPy follows that of the CPU that it runs on."""
    signed = np.dtype(np.int64 if dtype.itemsize == 8 else np.int32)
    least = -(1 << 8 * signed.itemsize - 1)
    if dtype.kind == "u" and dtype.itemsize == signed.itemsize:
        return np.where(
            real < -float(least), _truncate(real, signed), _truncate(real + least, signed) ^ least
        )
    return np.where(np.abs(real) < -float(least), real, least).astype(signed)


MEANINGS: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": _divide,
    # A NaN on the left survives and one on the right does not: that is one instruction on x86.
    "max": lambda a, b: np.where(b > a, b, a),
    "min": lambda a, b: np.where(b < a, b, a),
    "max_number": np.fmax,
    "min_number": np.fmin,
    "neg": np.negative,
    "abs": np.abs,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "log": np.log,
    "tanh": np.tanh,
    "round": np.rint,
    "quantize": _quantize,
    "less": np.less,
    "less_equal": np.less_equal,
    "equal": np.equal,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "shift_left": np.left_shift,
    "shift_right": np.right_shift,
    "select": np.where,
}
COMPARISONS = frozenset({"less", "less_equal", "equal"})
CONVERSIONS = frozenset({"cast", "truncate", "reinterpret", "quantize"})

REDUCERS: dict[str, np.ufunc] = {"add": np.add, "mul": np.multiply, "max": np.fmax, "min": np.fmin}


def perform(op: str, dtype: DType, *operands: Array) -> Array:
    with np.errstate(all="ignore"):
        if op == "reinterpret":
            return np.array(operands[0]).view(dtype)
        if op == "truncate":
            return _truncate(np.asarray(operands[0]), dtype).astype(dtype)
        result = operands[0] if op == "cast" else MEANINGS[op](*operands)
        return np.asarray(result).astype(dtype, copy=False)


def identity(op: str, dtype: DType) -> float:
    """The value of a reduction over nothing."""
    if op in ("add", "mul"):
        return int(op == "mul")
    if dtype.kind == "b":
        return op == "min"
    if dtype.kind in "iu":
        return int(np.iinfo(dtype).min if op == "max" else np.iinfo(dtype).max)
    return -np.inf if op == "max" else np.inf
