"""Spells the primitives that a CPU lacks in terms of those that it has, so that code needs no libm."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal

import numpy as np

from togi.specs import DType
from togi.targets import Target
from togi.tensor import Apply, Expr, Literal, apply, cast, clamp, minimum, reinterpret, select


@dataclass(frozen=True)
class _Precision:
    """What the functions need to know of a float type. Coefficients run from the constant term up."""

    integer: type[np.integer]
    """Of the same width."""
    mantissa_bits: int
    bias: int
    ln2_high: float
    """So few bits of ln 2 that the product with an exponent is exact."""
    expm1: Sequence[float]
    """`(exp(r) - 1) / r` for `|r| <= ln(2) / 2`."""
    atanh_terms: int

    @property
    def ln2_low(self) -> float:
        return float(Decimal(2).ln() - Decimal(self.ln2_high))

    @property
    def rounder(self) -> int:
        """Adding this to a float of small magnitude rounds it to a whole number, which the low bits hold."""
        return 3 << self.mantissa_bits - 1


_SINGLE = _Precision(
    integer=np.int32,
    mantissa_bits=23,
    bias=127,
    ln2_high=355 / 2**9,
    # A minimax fit, weighted by the spacing of exp(r). With rounding, exp is within 1.3 ulps and tanh within
    # 3.5. One degree less would put exp at 2.3.
    expm1=(1.0, 0.4999999, 0.16666448, 0.041668534, 0.008373171, 0.0013815879),
    atanh_terms=5,
)
_DOUBLE = _Precision(
    integer=np.int64,
    mantissa_bits=52,
    bias=1023,
    ln2_high=2977044472 / 2**32,
    expm1=[1 / math.factorial(k + 1) for k in range(13)],
    atanh_terms=10,
)


def expansion(node: Apply, target: Target) -> Expr | None:
    """What to compute instead of `node`, or None if it is an instruction."""
    x = node.operands[0]
    if node.op == "quantize":
        return _quantize(node, target)
    if node.op == "truncate":
        return _truncate(x, node.dtype, target)
    if node.dtype.kind == "f":
        if node.op == "round" and not target.rounds_floats:
            return _round(x)
        return _FUNCTIONS[node.op](x) if node.op in _FUNCTIONS else None
    if node.op == "div":
        return _divide_without_trap(node)
    if node.op == "neg":
        return 0 - x
    if node.op == "abs":
        return select(x < 0, 0 - x, x)
    return None


class _SafeDivision(Apply):
    """Its divisor is neither 0 nor -1."""


def _divide_without_trap(division: Apply) -> Expr | None:
    """Dividing by 0, or the least integer by -1, would kill the process. Both equal a multiplication."""
    dividend, divisor = division.operands
    if isinstance(division, _SafeDivision) or (isinstance(divisor, Literal) and divisor.value > 0):
        return None
    awkward = apply("equal", divisor, 0)
    if divisor.dtype.kind == "i":
        awkward |= apply("equal", divisor, -1)
    quotient = _SafeDivision("div", (dividend, select(awkward, 1, divisor)), division.dtype)
    return select(awkward, dividend * divisor, quotient)


def _precision(x: Expr) -> _Precision:
    return _SINGLE if x.dtype == np.float32 else _DOUBLE


def _polynomial(x: Expr, coefficients: Sequence[float]) -> Expr:
    """Coefficients run from the constant term up."""
    total = x * coefficients[-1] + coefficients[-2]
    for coefficient in reversed(coefficients[:-2]):
        total = total * x + coefficient
    return total


def _nearest_power(exponent: Expr, shift: int = 0) -> tuple[Expr, Expr]:
    """The nearest whole number n, and `2**(n + shift)`, which is zero just under the normal range."""
    precision = _precision(exponent)
    # With the bias in the rounder, the low bits of the sum are the power's exponent field.
    rounder = precision.rounder + precision.bias + shift
    rounded = exponent + rounder
    return rounded - rounder, reinterpret(_bits(rounded) << precision.mantissa_bits, exponent.dtype)


def _exp(x: Expr) -> Expr:
    """`2**n * exp(r)` with `|r| <= ln(2) / 2`. The ends of the range overflow and flush to zero."""
    precision = _precision(x)
    x = clamp(x, (0.75 - precision.bias) * math.log(2), (1.25 + precision.bias) * math.log(2))
    # The largest 2**n is not a float, so one factor of two goes into the polynomial.
    n, half_power = _nearest_power(x * math.log2(math.e), shift=-1)
    r = n * -precision.ln2_low + (n * -precision.ln2_high + x)
    return _polynomial(r, [2 * coefficient for coefficient in (1, *precision.expm1)]) * half_power


def _log(x: Expr) -> Expr:
    """`n * ln(2) + 2 * atanh((m - 1) / (m + 1))` with `x = 2**n * m` and m within a factor √2 of 1."""
    precision, bits = _precision(x), _bits(x)
    exponent = (bits - _bits(Literal(math.sqrt(0.5), x.dtype))) >> precision.mantissa_bits
    m = reinterpret(bits - (exponent << precision.mantissa_bits), x.dtype)
    s = (m - 1) / (m + 1)
    # Only AVX-512 converts vectors of 64-bit integers.
    n = cast(cast(exponent, np.int32), x.dtype)
    series = _polynomial(s * s, [2 / (2 * k + 1) for k in range(precision.atanh_terms)])
    finite = n * precision.ln2_high + (n * precision.ln2_low + s * series)
    return select(x > 0, select(x < math.inf, finite, x), select(x < 0, math.nan, x - math.inf))


def _tanh(x: Expr) -> Expr:
    """`e / (e + 2)` with `e = exp(2 * |x|) - 1`, which is formed so that it does not cancel near zero."""
    precision = _precision(x)
    # From here on, e + 2 rounds to e.
    magnitude = minimum(apply("abs", x), (precision.mantissa_bits + 4) * math.log(2) / 2)
    n, power = _nearest_power(magnitude * (2 * math.log2(math.e)))
    # One part of ln 2 is enough: where n is large, the quotient hardly depends on e.
    half_r = n * (-math.log(2) / 2) + magnitude
    slope = _polynomial(half_r, [coefficient * 2 ** (k + 1) for k, coefficient in enumerate(precision.expm1)])
    e = half_r * power * slope + (power - 1)
    return _with_sign_of(x, e / (e + 2))


def _round(x: Expr) -> Expr:
    magnitude, all_whole = apply("abs", x), 1 << _precision(x).mantissa_bits
    return select(magnitude < all_whole, _with_sign_of(x, magnitude + all_whole - all_whole), x)


def _truncate(x: Expr, dtype: DType, target: Target) -> Expr:
    signed = np.dtype(np.int64 if dtype.itemsize == 8 else np.int32)
    least = -1 << 8 * signed.itemsize - 1

    def converted(real: Expr) -> Expr:
        whole = cast(real, signed)
        return select(apply("abs", real) < -least, whole, least) if target.saturates_conversions else whole

    if dtype.kind == "u" and dtype.itemsize == signed.itemsize:
        return cast(select(x < -least, converted(x), converted(x + least) ^ least), dtype)
    return cast(converted(x), dtype)


def _quantize(node: Apply, target: Target) -> Expr:
    real, *limits = node.operands
    zero_point, low, high = (int(limit.value) for limit in limits if isinstance(limit, Literal))
    narrow = real.dtype == np.float32 and node.dtype.itemsize <= 2 and node.dtype.kind != "f"
    if target.packs_integers and narrow and low == 0 <= zero_point:
        return _packed(real, zero_point, high, node.dtype)
    held = minimum(apply("max", low - zero_point, real), high - zero_point)
    if target.ignores_nan and real.dtype == np.float32:
        held = apply("min_number", apply("max_number", real, low - zero_point), high - zero_point)
    rounder = _precision(real).rounder
    if node.dtype.kind == "f":
        if target.rounds_floats and zero_point == 0:
            return cast(apply("round", held), node.dtype)
        return cast(held + rounder - (rounder - zero_point), node.dtype)
    if node.dtype.itemsize <= 2 and zero_point % 2 == 0:
        # An even zero point leaves ties as they were, and the rounder's own bits are all above the lowest 16.
        return cast(_bits(held + (rounder + zero_point)), node.dtype)
    return cast(_bits(held + rounder) + (zero_point - _bits(Literal(rounder, real.dtype))), node.dtype)


def _packed(real: Expr, zero_point: int, high: int, dtype: DType) -> Expr:
    """The instruction that narrows also clamps at zero, which is where NaN and the least floats land."""
    whole = Apply("nearest", (minimum(real, high - zero_point),), np.dtype(np.int32))
    return cast(clamp(whole + zero_point if zero_point else whole, 0, 256**dtype.itemsize - 1), dtype)


def _bits(x: Expr) -> Expr:
    return reinterpret(x, _precision(x).integer)


def _with_sign_of(x: Expr, magnitude: Expr) -> Expr:
    return reinterpret(_bits(magnitude) | (_bits(x) & _bits(Literal(-0.0, x.dtype))), x.dtype)


_FUNCTIONS: dict[str, Callable[[Expr], Expr]] = {"exp": _exp, "log": _log, "tanh": _tanh}
