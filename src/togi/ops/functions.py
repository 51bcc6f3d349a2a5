"""Scalar functions, written in the primitives so that every target has them."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import TypeVar

import numpy as np

from togi.errors import UnsupportedError
from togi.specs import DType
from togi.tensor import (
    Expr,
    ExprLike,
    Literal,
    apply,
    cast,
    clamp,
    literal,
    maximum,
    reinterpret,
    select,
    truncate,
)

_T = TypeVar("_T")

# Each squaring doubles the relative error, so beyond this exp and log are as accurate.
_LARGEST_MULTIPLIED_EXPONENT = 64

# The longest shift that `float_remainder` makes at once is under 2**5, which an int64 has room for.
_DIRECT_SHIFT_BITS = 5

_PI = Fraction("3.14159265358979323846264338327950288419716939937510")
_LN2 = Fraction("0.69314718055994530941723212145817656807550013436026")

# Past this magnitude, `exp` of a float64 is zero or infinite.
_BEYOND_EXP = 750


def is_integer(dtype: DType) -> bool:
    return dtype.kind in "iu"


def real(x: Expr) -> Expr:
    """`x`, for a formula that ONNX allows on integers without saying how it rounds."""
    if is_integer(x.dtype):
        raise UnsupportedError(f"it is supported for floats, not {x.dtype}")
    return x


def by_precision(x: Expr, single: _T, double: _T) -> _T:
    """One of two choices, such as lengths of a series, for `x` in float32 or in float64."""
    return double if x.dtype == np.float64 else single


def absolute(x: Expr) -> Expr:
    return x if x.dtype.kind == "u" else apply("abs", x)


def sqrt(x: Expr) -> Expr:
    return apply("sqrt", x)


def exp(x: Expr) -> Expr:
    return apply("exp", x)


def log(x: Expr) -> Expr:
    return apply("log", x)


def tanh(x: Expr) -> Expr:
    return apply("tanh", x)


def nearest(x: Expr) -> Expr:
    """Ties go to the even neighbour."""
    return apply("round", x)


def equal(x: Expr, y: ExprLike) -> Expr:
    return apply("equal", x, y)


def negation(condition: Expr) -> Expr:
    return condition ^ True


def is_nan(x: Expr) -> Expr:
    return negation(equal(x, x))


def converted(x: Expr, dtype: DType) -> Expr:
    """As `cast`, but every value other than zero is true, and a float out of range has a defined result."""
    if x.dtype.kind == "f" and dtype.kind in "iu":
        return truncate(x, dtype)
    return negation(equal(x, 0)) if dtype.kind == "b" and x.dtype != dtype else cast(x, dtype)


def floor(x: Expr) -> Expr:
    rounded = nearest(x)
    return select(rounded > x, rounded - 1, rounded)


def ceil(x: Expr) -> Expr:
    return -floor(-x)


def log1p(x: Expr) -> Expr:
    """`log(1 + x)`. The second term restores what rounding the sum has lost."""
    total = 1 + x
    return select(equal(x, 0), x, log(total) + select(absolute(x) < 1, (x - (total - 1)) / total, 0))


def expm1(x: Expr) -> Expr:
    """`exp(x) - 1`, from its series where that difference would cancel."""
    series = [1 / math.factorial(n + 1) for n in range(by_precision(x, 9, 15))]
    return select(absolute(x) < 0.5, x * polynomial(series, x), exp(x) - 1)


def float_remainder(a: Expr, b: Expr) -> Expr:
    """C's `fmod`, which is exact: `a`'s mantissa times a power of two, modulo `b`'s mantissa."""
    limits = np.finfo(a.dtype)
    (dividend, exponent), (divisor, unit) = _mantissa_and_exponent(a), _mantissa_and_exponent(b)
    gap, squarings = maximum(exponent - unit, 0), limits.nexp - _DIRECT_SHIFT_BITS
    one = literal(1, gap.dtype)
    scale = _modular_product(one << (gap >> squarings), one, divisor)
    for bit in reversed(range(squarings)):
        scale = _modular_product(scale, scale << ((gap >> bit) & 1), divisor)
    rest = _modular_product(scale, dividend, divisor)
    rest = select(rest < 0, rest + divisor, rest)
    binade = reinterpret(cast(unit << limits.nmant, f"i{a.dtype.itemsize}"), a.dtype)
    size = cast(rest, a.dtype) * float(limits.eps) * binade
    result = select(absolute(a) < absolute(b), a, select(a < 0, -size, size))
    return select((absolute(a) < math.inf) & (absolute(b) > 0), result, math.nan)


def sigmoid(x: Expr) -> Expr:
    return 1 / (1 + exp(-x))


def softplus(x: Expr) -> Expr:
    """`log(1 + exp(x))`, in a form that cannot overflow."""
    return maximum(x, 0) + log1p(exp(-absolute(x)))


def sin(x: Expr) -> Expr:
    half_turns = nearest(x * (1 / math.pi))
    return _negated_if_odd(half_turns, _sine_past(x, half_turns))


def cos(x: Expr) -> Expr:
    half_turns = nearest(x * (1 / math.pi) + 0.5)
    return _negated_if_odd(half_turns, _sine_past(x, half_turns - 0.5))


def power(x: Expr, exponent: Expr) -> Expr:
    """For floats. The exponents that models use come down to products and square roots."""
    if isinstance(exponent, Literal) and abs(exponent.value) <= _LARGEST_MULTIPLIED_EXPONENT:
        whole, fraction = divmod(abs(exponent.value), 1)
        roots = {0: None, 0.25: sqrt(root := sqrt(x)), 0.5: root, 0.75: root * sqrt(root)}
        if fraction in roots:
            result = whole_power(x, int(whole))
            if (rest := roots[fraction]) is not None:
                result = result * rest if whole else rest
            return 1 / result if exponent.value < 0 else result
    size = (
        _precise_power(absolute(x), exponent) if x.dtype == np.float64 else exp(exponent * log(absolute(x)))
    )
    signed = _negated_if_odd(exponent, size)
    result = select(x < 0, select(equal(nearest(exponent), exponent), signed, math.nan), size)
    return select(equal(exponent, 0) | equal(x, 1), 1, result)


def whole_power(x: Expr, exponent: int) -> Expr:
    if exponent <= 1:
        return x if exponent else literal(1, x.dtype)
    even = whole_power(x * x, exponent // 2)
    return even * x if exponent % 2 else even


def integer_power(x: Expr, exponent: Expr) -> Expr:
    """By squaring. Past an exponent of 63, only the powers of 0, 1 and -1 fit, and they repeat."""
    square, count = select(exponent < 0, 1 / x, x), absolute(exponent)
    count = select(count > 63, count | 62, count)
    result: Expr = literal(1, x.dtype)
    for bit in range(6):
        result, square = select(equal(count & 1 << bit, 0), result, result * square), square * square
    return result


def _precise_power(x: Expr, exponent: Expr) -> Expr:
    """For float64. `exp` magnifies its argument's error up to 700 times, so that is kept in two parts."""
    log_head, log_tail = _precise_log(x)
    exponent_head, exponent_tail = _halves(exponent)
    head, tail = exponent_head * log_head, exponent_tail * log_head + exponent * log_tail
    total = head + tail
    ordinary = (x > 0) & (x < math.inf) & (absolute(total) < _BEYOND_EXP)
    size = exp(select(ordinary, total, exponent * log(x)))
    return select(ordinary, size * (tail - (total - head) + 1), size)


def _precise_log(x: Expr) -> tuple[Expr, Expr]:
    """`n * ln(2) + 2 * atanh(f / (f + 2))` for `x = 2**n * (1 + f)`, as a head of 26 bits and a tail."""
    bits = reinterpret(x, np.int64)
    exponent = (bits - int(np.float64(math.sqrt(0.5)).view(np.int64))) >> 52
    n, f = cast(exponent, x.dtype), reinterpret(bits - (exponent << 52), x.dtype) - 1
    s = f / (f + 2)
    (s_head, _), (f_head, f_tail) = _halves(s), _halves(f)
    s_tail = (f - 2 * s_head - s_head * f_head - s_head * f_tail) / (f + 2)
    series = s * s * s * polynomial([2 / (2 * k + 3) for k in range(11)], s * s)
    ln2_head, ln2_tail = _parts(_LN2, bits=32, count=2)
    small = n * ln2_tail + 2 * s_tail + series
    head, _ = _halves(n * ln2_head + 2 * s_head + small)
    return head, n * ln2_head - head + 2 * s_head + small


def _halves(x: Expr) -> tuple[Expr, Expr]:
    """A float64's first 26 bits and the rest. Such a head multiplies exactly, fused or not."""
    head = reinterpret(reinterpret(x, np.int64) & -(1 << 27), x.dtype)
    return head, x - head


def _parts(number: Fraction, bits: int, count: int) -> list[float]:
    """Floats that sum to `number`. All but the last have at most `bits` bits, so that products are exact."""
    if count == 1:
        return [float(number)]
    mantissa, exponent = math.frexp(number)
    head = math.ldexp(round(mantissa * 2**bits), exponent - bits)
    return [head, *_parts(number - Fraction(head), bits, count - 1)]


def _mantissa_and_exponent(x: Expr) -> tuple[Expr, Expr]:
    width = np.finfo(x.dtype).nmant
    bits = cast(reinterpret(absolute(x), f"i{x.dtype.itemsize}"), np.int64)
    exponent = maximum(bits >> width, 1)
    return bits - ((exponent - 1) << width), exponent


def _modular_product(a: Expr, b: Expr, modulus: Expr) -> Expr:
    """The residue of `a * b` that is nearest to zero, for a modulus of up to 53 bits.

    A float64 estimates the quotient to within a few units. The products overflow, but their difference is
    small and so exact, and a second round removes those units.
    """
    rest, estimate = a * b, cast(a, np.float64) * cast(b, np.float64)
    for _ in range(2):
        rest = rest - cast(nearest(estimate / cast(modulus, np.float64)), np.int64) * modulus
        estimate = cast(rest, np.float64)
    return rest


def _sine_past(x: Expr, half_turns: Expr) -> Expr:
    """The sine of `x - half_turns * pi`, which lies within a quarter turn of zero."""
    # The products are exact for up to 2**14 half turns in float32, and 2**32 in float64.
    for part in _parts(_PI, bits=by_precision(x, 9, 20), count=4):
        x = x - half_turns * part
    # A huge angle has no digits left by now, but its sine should still be a sine.
    x = clamp(x, -2, 2)
    series = [(-1) ** n / math.factorial(2 * n + 1) for n in range(by_precision(x, 7, 11))]
    return x * polynomial(series, x * x)


def _negated_if_odd(whole: Expr, value: Expr) -> Expr:
    half = whole * 0.5
    return select(equal(nearest(half), half), value, -value)


def polynomial(coefficients: Sequence[float], x: Expr) -> Expr:
    """The coefficients start with the constant one."""
    result: Expr = literal(coefficients[-1], x.dtype)
    for coefficient in reversed(coefficients[:-1]):
        result = result * x + coefficient
    return result
