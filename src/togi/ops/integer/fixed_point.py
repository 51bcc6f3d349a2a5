"""The fixed-point arithmetic of LiteRT's reference kernels. Its types are wide enough not to overflow."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from togi.ops.patterns import broadcast
from togi.specs import Array
from togi.tensor import Expr, ExprLike, Index, cast, constant

_EXPONENTS = (-31, 30)


def rounded_away(values: ArrayLike) -> Array:
    """C's `round`, for constants: halves go away from zero."""
    wide = np.asarray(values, np.float64)
    return np.trunc(wide + np.copysign(0.5, wide))


def high_product(a: Expr, b: ExprLike, bits: int = 31) -> Expr:
    """`a * b / 2**bits`, with halves rounded up: gemmlowp's SaturatingRoundingDoublingHighMul."""
    return (a * b + (1 << bits - 1)) >> bits


def shifted_away(value: Expr, shift: int | Expr) -> Expr:
    """`value / 2**shift`, with halves rounded away from zero. A shift that varies must be positive."""
    borrow = value >> 8 * value.dtype.itemsize - 1
    if isinstance(shift, int):
        return (value + (1 << shift - 1) + borrow) >> shift if shift else value
    return (((value + borrow) >> shift - 1) + 1) >> 1


@dataclass(frozen=True)
class Multiplier:
    """The ratio `mantissa * 2**(exponent - 31)`. Arrays of them broadcast to the indices `at`."""

    mantissa: Array
    exponent: Array

    @staticmethod
    def of(ratio: ArrayLike) -> "Multiplier":
        """LiteRT's QuantizeMultiplier. Beyond its range, a ratio saturates or loses digits."""
        least, most = _EXPONENTS
        fraction, exponent = np.frexp(np.minimum(np.asarray(ratio, np.float64), 2.0**most - 1))
        mantissa = rounded_away(fraction * 2**31).astype(np.int64)
        carry = mantissa >> 31
        exponent = exponent + carry
        return Multiplier(mantissa >> carry >> np.clip(least - exponent, 0, 32), np.maximum(exponent, least))

    @property
    def short_mantissa(self) -> Array:
        """The mantissa rounded to 15 bits."""
        return np.minimum((self.mantissa + 2**15) >> 16, 2**15 - 1)

    def rounding_twice(self, value: Expr, at: Sequence[Index] = ()) -> Expr:
        """The product rounded to the mantissa's precision, then to a whole number."""
        if value.dtype.itemsize == 8:
            return self._of_wide(value, at)
        left, right = np.maximum(self.exponent, 0), np.maximum(-self.exponent, 0)
        high = _shifted_up(cast(value, np.int64) * _entry(self.mantissa, at), 31 - left, at)
        return shifted_away(high << 1, _entry(right + 1, at))

    def rounding_once(self, value: Expr, at: Sequence[Index] = ()) -> Expr:
        mantissa = _entry(self.mantissa, at)
        if value.dtype.itemsize < 8:
            return shifted_away(cast(value, np.int64) * mantissa, _entry(31 - self.exponent, at))
        if self.exponent.max() > 14:
            return self._of_wide(value, at)
        # A sum of up to 48 bits is multiplied in two parts.
        product = (value >> 16) * mantissa + ((value & 0xFFFF) * mantissa >> 16)
        return shifted_away(product, _entry(15 - self.exponent, at))

    def _of_wide(self, value: Expr, at: Sequence[Index]) -> Expr:
        """A sum of up to 48 bits leaves room for only a short mantissa."""
        excess = np.clip(self.exponent - 14, 0, 3)  # From 2**16 on, every product but zero saturates anyway.
        shift = np.maximum(15 - self.exponent, 1)
        return _shifted_up(value * _entry(self.short_mantissa << excess, at), shift, at)


def _shifted_up(value: Expr, shifts: Array, at: Sequence[Index]) -> Expr:
    return (value + _entry(1 << shifts - 1, at)) >> _entry(shifts, at)


def _entry(values: Array, at: Sequence[Index]) -> Expr:
    varying = values if np.ptp(values) else values.flat[0]
    return broadcast(constant(np.asarray(varying, np.int64), "multiplier"), at)
