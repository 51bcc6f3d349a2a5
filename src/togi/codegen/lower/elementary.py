"""Spells the primitives that a CPU lacks in terms of those that it has, so that code needs no libm."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from togi.targets import Target
from togi.tensor import Apply, Expr, Literal, apply, cast, clamp, minimum, reinterpret, select

# Adding this to a float of small magnitude rounds it to a whole number, which the low bits then hold.
_ROUNDER = 1.5 * 2**23
# ln 2 in two parts; the first has so few bits that its product with an exponent is exact.
_LN2_HIGH = 355 / 512
_LN2_LOW = math.log(2) - _LN2_HIGH
_SIGN_BIT = -(2**31)


def expansion(node: Apply, target: Target) -> Expr | None:
    """What to compute instead of `node`, or None if it is an instruction."""
    x = node.operands[0]
    if node.op == "quantize":
        return _quantize(node, target)
    if node.dtype.kind == "f":
        if node.op == "round" and not target.rounds_floats:
            return _round(x)
        return _FUNCTIONS[node.op](x) if node.op in _FUNCTIONS else None
    if node.op == "neg":
        return 0 - x
    if node.op == "abs":
        return select(x < 0, 0 - x, x)
    return None


def safe_divisor(node: Apply) -> bool:
    """Whether an integer division cannot trap."""
    divisor = node.operands[1]
    return isinstance(divisor, Literal) and divisor.value > 0


def _polynomial(x: Expr, coefficients: Sequence[float]) -> Expr:
    """Coefficients run from the constant term up."""
    total = x * coefficients[-1] + coefficients[-2]
    for coefficient in reversed(coefficients[:-2]):
        total = total * x + coefficient
    return total


def _exp(x: Expr) -> Expr:
    """`2**n * exp(r)` with `|r| <= ln(2) / 2`. The ends of the range overflow and flush to zero."""
    x = clamp(x, -87.5, 89.0)
    rounded = x * math.log2(math.e) + _ROUNDER
    n = rounded - _ROUNDER
    r = n * -_LN2_LOW + (n * -_LN2_HIGH + x)
    # 2**128 is not a float, so one factor of two goes into the series.
    half_power = reinterpret((reinterpret(rounded, np.int32) + 126) << 23, np.float32)
    return _polynomial(r, [2 / math.factorial(k) for k in range(8)]) * half_power


def _log(x: Expr) -> Expr:
    """`n * ln(2) + 2 * atanh((m - 1) / (m + 1))` with `x = 2**n * m` and m within a factor √2 of 1."""
    bits = reinterpret(x, np.int32)
    exponent = (bits - int(np.float32(math.sqrt(0.5)).view(np.int32))) >> 23
    m = reinterpret(bits - (exponent << 23), np.float32)
    s = (m - 1) / (m + 1)
    n = cast(exponent, np.float32)
    finite = n * _LN2_HIGH + (n * _LN2_LOW + s * _polynomial(s * s, [2 / k for k in (1, 3, 5, 7, 9)]))
    return select(x > 0, select(x < math.inf, finite, x), select(x < 0, math.nan, x - math.inf))


def _tanh(x: Expr) -> Expr:
    """A series near zero, where the quotient of exponentials would cancel."""
    magnitude = apply("abs", x)
    series = magnitude * _polynomial(x * x, [1, -1 / 3, 2 / 15, -17 / 315, 62 / 2835])
    return _with_sign_of(x, select(magnitude < 0.3, series, 1 - 2 / (_exp(magnitude * 2) + 1)))


def _round(x: Expr) -> Expr:
    magnitude = apply("abs", x)
    return select(magnitude < 2**23, _with_sign_of(x, magnitude + 2**23 - 2**23), x)


def _quantize(node: Apply, target: Target) -> Expr:
    real, *limits = node.operands
    zero_point, low, high = (int(limit.value) for limit in limits if isinstance(limit, Literal))
    held = minimum(apply("max", low - zero_point, real), high - zero_point)
    if node.dtype.kind == "f":
        if target.rounds_floats and zero_point == 0:
            return apply("round", held)
        return held + _ROUNDER - (_ROUNDER - zero_point)
    if node.dtype.itemsize <= 2 and zero_point % 2 == 0:
        # An even zero point leaves ties as they were, and the rounder's own bits are all above the lowest 16.
        return cast(reinterpret(held + (_ROUNDER + zero_point), np.int32), node.dtype)
    whole = reinterpret(held + _ROUNDER, np.int32) + (zero_point - int(np.float32(_ROUNDER).view(np.int32)))
    return cast(whole, node.dtype)


def _with_sign_of(x: Expr, magnitude: Expr) -> Expr:
    return reinterpret(reinterpret(magnitude, np.int32) | (reinterpret(x, np.int32) & _SIGN_BIT), np.float32)


_FUNCTIONS: dict[str, Callable[[Expr], Expr]] = {"exp": _exp, "log": _log, "tanh": _tanh}
