"""DequantizePacked, for those of GGUF's formats whose blocks hold scales and small integers."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from togi.errors import UnsupportedError
from togi.ops.narrow import decoded, rounded
from togi.ops.node import Node, Typed, require
from togi.ops.patterns import reshaped
from togi.ops.registry import operator
from togi.tensor import Expr, Index, Tensor, cast, compute, constant, reinterpret, select, take

_FLOAT32 = np.dtype(np.float32)
_OUTPUT_TYPES = ("float32", "float64", "float16", "bfloat16")

_UP_TO_EIGHT = constant(np.arange(8, dtype=np.int32), "counting")
_NONLINEAR_LEVELS = constant(
    np.array([-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113], _FLOAT32), "levels"
)
# Twice the values of float4e2m1, since the format halves its scale to keep the largest one finite.
_FLOAT4_LEVELS = constant(
    np.array([0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12], _FLOAT32), "levels"
)


@dataclass(frozen=True)
class _Element:
    """Reads the fields of the element at `place` in the block whose first byte is `payload[start]`."""

    payload: Tensor
    start: Index
    place: Index

    def byte(self, offset: Index | int) -> Expr:
        return cast(self.payload[self.start + offset], np.int32)

    def float16(self, offset: int) -> Expr:
        return decoded(self.byte(offset) | self.byte(offset + 1) << 8, np.dtype(np.float16))

    def bits(self, offset: int, width: int, run: int, number: Index | None = None) -> Expr:
        """Field `number`, by default the element's own, of an array of fields of `width` bits.

        A `run` of fields lies in the lowest bits of as many bytes, the next run above it, and so on.
        """
        number, layers = self.place if number is None else number, 8 // width
        byte = self.byte(number // (run * layers) * run + number % run + offset)
        return byte >> _UP_TO_EIGHT[number // run % layers * width] & (1 << width) - 1

    def signed(self, offset: Index) -> Expr:
        return cast(self.byte(offset), np.int8)

    def scaled(self, offset: int, *factors: Expr) -> Expr:
        """The float16 at `offset` times each factor."""
        return reduce(Expr.__mul__, (cast(factor, _FLOAT32) for factor in factors), self.float16(offset))


def _four_bits(x: _Element, offset: int) -> Expr:
    return x.bits(offset, width=4, run=16)


def _five_bits(x: _Element, offset: int) -> Expr:
    return x.bits(offset, width=1, run=1) << 4 | _four_bits(x, offset + 4)


def _mxfp4(x: _Element) -> Expr:
    exponent = x.byte(0)
    # The bits of 2**(exponent - 128), which is subnormal for the lowest two.
    bits = select(exponent < 2, (exponent + 1) << 21, (exponent - 1) << 23)
    return reinterpret(bits, _FLOAT32) * take(_FLOAT4_LEVELS, _four_bits(x, 1))


def _q2_k(x: _Element) -> Expr:
    scales = x.byte(x.place // 16)
    return x.scaled(80, scales & 15, x.bits(16, width=2, run=32)) - x.scaled(82, scales >> 4)


def _q3_k(x: _Element) -> Expr:
    group = x.place // 16
    scale = x.bits(104, width=2, run=4, number=group) << 4 | x.bits(96, width=4, run=8, number=group)
    level = x.bits(0, width=1, run=32) << 2 | x.bits(32, width=2, run=32)
    return x.scaled(108, scale - 32, level - 4)


def _q4_k(x: _Element) -> Expr:
    return _in_groups_of_32(x, x.bits(16, width=4, run=32))


def _q5_k(x: _Element) -> Expr:
    return _in_groups_of_32(x, x.bits(16, width=1, run=32) << 4 | x.bits(48, width=4, run=32))


def _in_groups_of_32(x: _Element, level: Expr) -> Expr:
    """Each group has a scale and a minimum of six bits. The last four keep their top bits with the first."""
    group = x.place // 32

    def six_bits(number: Index) -> Expr:
        shared = x.byte(number + 4)
        later = shared >> 6 << 4 | x.bits(12, width=4, run=4, number=number)
        return select(_UP_TO_EIGHT[group] < 4, shared & 63, later)

    return x.scaled(0, six_bits(group % 4), level) - x.scaled(2, six_bits(group % 4 + 4))


def _q6_k(x: _Element) -> Expr:
    level = x.bits(128, width=2, run=32) << 4 | x.bits(0, width=4, run=64)
    return x.scaled(208, x.signed(x.place // 16 + 192), level - 32)


class _Format(NamedTuple):
    elements: int
    bytes: int
    value: Callable[[_Element], Expr]


_FORMATS = {
    "gguf:q4_0": _Format(32, 18, lambda x: x.scaled(0, _four_bits(x, 2) - 8)),
    "gguf:q4_1": _Format(32, 20, lambda x: x.scaled(0, _four_bits(x, 4)) + x.float16(2)),
    "gguf:q5_0": _Format(32, 22, lambda x: x.scaled(0, _five_bits(x, 2) - 16)),
    "gguf:q5_1": _Format(32, 24, lambda x: x.scaled(0, _five_bits(x, 4)) + x.float16(2)),
    "gguf:q8_0": _Format(32, 34, lambda x: x.scaled(0, x.signed(x.place + 2))),
    "gguf:q8_1": _Format(32, 36, lambda x: x.scaled(0, x.signed(x.place + 4))),
    "gguf:iq4_nl": _Format(32, 18, lambda x: x.scaled(0, take(_NONLINEAR_LEVELS, _four_bits(x, 2)))),
    "gguf:mxfp4": _Format(32, 17, _mxfp4),
    "gguf:q2_k": _Format(256, 84, _q2_k),
    "gguf:q3_k": _Format(256, 110, _q3_k),
    "gguf:q4_k": _Format(256, 144, _q4_k),
    "gguf:q5_k": _Format(256, 176, _q5_k),
    "gguf:q6_k": _Format(256, 210, _q6_k),
}


@operator("DequantizePacked")
def dequantize_packed(node: Node) -> Typed:
    payload, shape, name = node.input(0), node.integers("shape"), node.text("format")
    dtype = node.element_type("output_dtype", _FLOAT32)
    if name not in _FORMATS:
        raise UnsupportedError(f"the format '{name}' is not supported; these are: {', '.join(_FORMATS)}")
    require(dtype.name in _OUTPUT_TYPES, f"it cannot give {dtype}")
    elements, size, value = _FORMATS[name]
    require(
        shape and min(shape) >= 0 and shape[-1] % elements == 0,
        f"the shape {list(shape)} does not have rows of whole blocks of {elements}",
    )
    blocks = math.prod(shape) // elements
    require(payload.shape == (blocks * size,), f"it needs {blocks * size} bytes, not {list(payload.shape)}")
    values = compute(
        (blocks, elements), lambda block, place: rounded(value(_Element(payload, block * size, place)), dtype)
    )
    return Typed(reshaped(values, shape), dtype)
