"""The element types that generated code lacks: floats under 32 bits and integers under 8.

A tensor of such a type is *carried* in float32 or in bytes, and so computed with more precision than the
model asks for. It is rounded only by an explicit conversion, and where it leaves the model.
"""

import math
from dataclasses import dataclass

import numpy as np

from togi.ops.functions import absolute, converted, equal, is_nan, nearest
from togi.specs import DType
from togi.tensor import Expr, cast, clamp, maximum, minimum, reinterpret, select

_MANTISSA_BITS, _BIAS, _INFINITY = 23, 127, 0x7F800000  # of float32
_HALF_MANTISSA = 1 << _MANTISSA_BITS - 1


@dataclass(frozen=True)
class _Float:
    """A sign bit and a magnitude. The last three fields are codes; those above `largest` are not finite."""

    bits: int
    mantissa_bits: int
    bias: int
    largest: int
    infinity: int | None
    nan: int

    carrier = np.dtype(np.float32)

    def decode(self, code: Expr) -> Expr:
        magnitude = code & (self._sign - 1)
        size = reinterpret((magnitude << self._shift) + self._rebias, np.float32)
        if self._rebias:
            size = select(magnitude < 1 << self.mantissa_bits, cast(magnitude, np.float32) * self._step, size)
        size = select(magnitude > self.largest, math.nan, size)
        if self.infinity is not None:
            size = select(equal(magnitude, self.infinity), math.inf, size)
        value = select(code < self._sign, size, -size)
        return select(equal(code, self.nan), math.nan, value) if self.nan == self._sign else value

    def encode(self, x: Expr, saturate: bool) -> Expr:
        """Rounds to the nearest code, ties to even."""
        x = _as_float32(x)
        pattern = reinterpret(x, np.int32)
        wide = minimum(pattern & 0x7FFFFFFF, _INFINITY) - self._rebias
        magnitude = (wide + ((wide >> self._shift) & 1) + ((1 << self._shift - 1) - 1)) >> self._shift
        if self._rebias:
            steps = cast(nearest(absolute(x) * (1 / self._step)), np.int32)
            magnitude = select(wide < 1 << _MANTISSA_BITS, steps, magnitude)
        # A format without NaN has no other way to overflow.
        overflow = self.largest if saturate or not self.nan else self.infinity or self.nan
        magnitude = select(magnitude > self.largest, overflow, magnitude)
        code = select(pattern < 0, magnitude | self._sign, magnitude)
        if self.nan == self._sign:  # NaN has taken the place of negative zero.
            code = select(equal(magnitude, 0), 0, code)
        return select(is_nan(x), self.nan, code)

    @property
    def _sign(self) -> int:
        return 1 << self.bits - 1

    @property
    def _shift(self) -> int:
        return _MANTISSA_BITS - self.mantissa_bits

    @property
    def _rebias(self) -> int:
        """Zero where the subnormals are those of float32, and need no case of their own."""
        return _BIAS - self.bias << _MANTISSA_BITS

    @property
    def _step(self) -> float:
        """The distance between subnormals."""
        return 2.0 ** (1 - self.bias - self.mantissa_bits)


@dataclass(frozen=True)
class _PowerOfTwo:
    """The exponent field of a float32 alone. Code 0 is 2**-127 and not zero, and the last code is NaN."""

    rounding: str = "up"

    bits = 8
    carrier = np.dtype(np.float32)
    nan = 0xFF

    def decode(self, code: Expr) -> Expr:
        size = reinterpret(maximum(code << _MANTISSA_BITS, _HALF_MANTISSA), np.float32)
        return select(equal(code, self.nan), math.nan, size)

    def encode(self, x: Expr, saturate: bool) -> Expr:
        """ONNX leaves negative values undefined; their sign is dropped."""
        wide = reinterpret(_as_float32(x), np.int32) & 0x7FFFFFFF
        carry = {"up": 2 * _HALF_MANTISSA - 1, "nearest": _HALF_MANTISSA, "down": 0}[self.rounding]
        held = clamp(wide, _HALF_MANTISSA, self.nan - 1 << _MANTISSA_BITS)
        # The lowest binade is subnormal in float32, where it spans half as many patterns as the others.
        spaced = minimum(held, 2 * _HALF_MANTISSA) - 2 * _HALF_MANTISSA + held
        fits = wide <= _INFINITY if saturate else equal(held, wide)
        return select(fits, (spaced + carry) >> _MANTISSA_BITS, self.nan)


@dataclass(frozen=True)
class _Integer:
    bits: int
    carrier: DType

    def decode(self, code: Expr) -> Expr:
        spare = 8 - self.bits
        return (cast(code, self.carrier) << spare) >> spare

    def encode(self, x: Expr, saturate: bool) -> Expr:
        """Integers wrap. ONNX leaves a float out of range undefined; as in ONNX Runtime, it wraps too."""
        if saturate:
            low = -(1 << self.bits - 1) if self.carrier.kind == "i" else 0
            x = clamp(x, low, low + (1 << self.bits) - 1)
        return cast(x, np.int32) & ((1 << self.bits) - 1)


_FORMATS: dict[str, _Float | _PowerOfTwo | _Integer] = {
    "float16": _Float(bits=16, mantissa_bits=10, bias=15, largest=0x7BFF, infinity=0x7C00, nan=0x7E00),
    "bfloat16": _Float(bits=16, mantissa_bits=7, bias=127, largest=0x7F7F, infinity=0x7F80, nan=0x7FC0),
    "float8_e5m2": _Float(bits=8, mantissa_bits=2, bias=15, largest=0x7B, infinity=0x7C, nan=0x7E),
    "float8_e4m3fn": _Float(bits=8, mantissa_bits=3, bias=7, largest=0x7E, infinity=None, nan=0x7F),
    "float8_e5m2fnuz": _Float(bits=8, mantissa_bits=2, bias=16, largest=0x7F, infinity=None, nan=0x80),
    "float8_e4m3fnuz": _Float(bits=8, mantissa_bits=3, bias=8, largest=0x7F, infinity=None, nan=0x80),
    "float8_e8m0fnu": _PowerOfTwo(),
    "float4_e2m1fn": _Float(bits=4, mantissa_bits=1, bias=1, largest=0x7, infinity=None, nan=0),
    "int4": _Integer(4, np.dtype(np.int8)),
    "uint4": _Integer(4, np.dtype(np.uint8)),
    "int2": _Integer(2, np.dtype(np.int8)),
    "uint2": _Integer(2, np.dtype(np.uint8)),
}


def is_narrow(dtype: DType) -> bool:
    return dtype.name in _FORMATS


def bit_width(dtype: DType) -> int:
    return _FORMATS[dtype.name].bits if is_narrow(dtype) else 8 * dtype.itemsize


def carrier_type(dtype: DType) -> DType:
    """The type in which values of `dtype` are computed."""
    return _FORMATS[dtype.name].carrier if is_narrow(dtype) else dtype


def storage_type(dtype: DType) -> DType:
    """The type as which generated code reads and writes an array of `dtype`."""
    return np.dtype(f"u{dtype.itemsize}") if is_narrow(dtype) else dtype


def decoded(stored: Expr, dtype: DType) -> Expr:
    """From the storage type of a narrow `dtype` to its carrier."""
    return _FORMATS[dtype.name].decode(cast(stored, np.int32))


def encoded(x: Expr, dtype: DType, saturate: bool = False) -> Expr:
    """From any type to the storage type of a narrow `dtype`."""
    return cast(_FORMATS[dtype.name].encode(x, saturate), storage_type(dtype))


def rounded(x: Expr, dtype: DType, saturate: bool = False, toward: str = "up") -> Expr:
    """The value that `x` has as any `dtype`, in that type's carrier. Only float8e8m0 heeds `toward`."""
    if not is_narrow(dtype):
        return converted(x, dtype)
    narrow = _FORMATS[dtype.name]
    if isinstance(narrow, _PowerOfTwo):
        narrow = _PowerOfTwo(toward)
    return narrow.decode(narrow.encode(x, saturate))


def _as_float32(x: Expr) -> Expr:
    """A float64 gets its last bit set if any was lost, so that rounding it once more is still correct."""
    if x.dtype != np.float64:
        return cast(x, np.float32)
    bits, lost = reinterpret(x, np.int64), (1 << np.finfo(np.float64).nmant - _MANTISSA_BITS) - 1
    sticky = select(equal(bits & lost, 0), bits, bits & ~lost | lost + 1)
    return cast(reinterpret(sticky, np.float64), np.float32)
