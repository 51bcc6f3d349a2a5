"""Scalar functions, written in the primitives so that every target has them."""

import math
from collections.abc import Sequence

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
    minimum,
    reinterpret,
    select,
)

# Each squaring doubles the relative error, so beyond this exp and log are as accurate.
_LARGEST_MULTIPLIED_EXPONENT = 64

# Abramowitz and Stegun, formula 7.1.26, whose absolute error is under 1.5e-7.
_ERFC_STRETCH = 0.3275911
_ERFC_COEFFICIENTS = (0.0, 0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429)
_ERF_SERIES = tuple(2 / math.sqrt(math.pi) * (-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in range(6))
_EXPM1_SERIES = tuple(1 / math.factorial(n + 1) for n in range(9))

# Of a finite float32, as stored; and how far its mantissa can be shifted within an int64.
_LARGEST_EXPONENT, _DIVISION_STEP = 254, 39

# The leading parts of pi are so short that their products with a count of up to 2**15 are exact in float32.
_PI_PARTS = (201 / 2**6, 507 / 2**19, 337 / 2**29)
_SINE_SERIES = tuple((-1) ** n / math.factorial(2 * n + 1) for n in range(7))


def is_integer(dtype: DType) -> bool:
    return dtype.kind in "iu"


def real(x: Expr) -> Expr:
    """`x`, for a formula that ONNX allows on integers without saying how it rounds."""
    if is_integer(x.dtype):
        raise UnsupportedError(f"it is supported for floats, not {x.dtype}")
    return x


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
    """As `cast`, but every value other than zero is true."""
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
    return select(absolute(x) < 0.5, x * polynomial(_EXPM1_SERIES, x), exp(x) - 1)


def float_remainder(a: Expr, b: Expr) -> Expr:
    """C's `fmod` for float32, which is exact: a long division of the mantissas as integers."""
    (rest, exponent), (divisor, unit) = _mantissa_and_exponent(a), _mantissa_and_exponent(b)
    owed = maximum(exponent - unit, 0)
    for _ in range(-(-_LARGEST_EXPONENT // _DIVISION_STEP)):
        step = minimum(owed, _DIVISION_STEP)
        rest, owed = rest << step, owed - step
        rest = rest - rest / divisor * divisor
    size = cast(rest, np.float32) * 2.0**-23 * reinterpret(cast(unit << 23, np.int32), np.float32)
    result = select(absolute(a) < absolute(b), a, select(a < 0, -size, size))
    return select((absolute(a) < math.inf) & (absolute(b) > 0), result, math.nan)


def sigmoid(x: Expr) -> Expr:
    return 1 / (1 + exp(-x))


def softplus(x: Expr) -> Expr:
    """`log(1 + exp(x))`, in a form that cannot overflow."""
    return maximum(x, 0) + log1p(exp(-absolute(x)))


def erf(x: Expr) -> Expr:
    size = absolute(x)
    far = 1 - polynomial(_ERFC_COEFFICIENTS, 1 / (1 + _ERFC_STRETCH * size)) * exp(-(x * x))
    # Near zero that difference cancels, and the series is better.
    return select(size < 0.5, x * polynomial(_ERF_SERIES, x * x), select(x < 0, -far, far))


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
    size = exp(exponent * log(absolute(x)))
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


def _mantissa_and_exponent(x: Expr) -> tuple[Expr, Expr]:
    bits = cast(reinterpret(absolute(x), np.int32), np.int64)
    exponent = maximum(bits >> 23, 1)
    return bits - ((exponent - 1) << 23), exponent


def _sine_past(x: Expr, half_turns: Expr) -> Expr:
    """The sine of `x - half_turns * pi`, which lies within a quarter turn of zero."""
    for part in (*_PI_PARTS, math.pi - sum(_PI_PARTS)):
        x = x - half_turns * part
    # A huge angle has no digits left by now, but its sine should still be a sine.
    x = clamp(x, -2, 2)
    return x * polynomial(_SINE_SERIES, x * x)


def _negated_if_odd(whole: Expr, value: Expr) -> Expr:
    half = whole * 0.5
    return select(equal(nearest(half), half), value, -value)


def polynomial(coefficients: Sequence[float], x: Expr) -> Expr:
    """The coefficients start with the constant one."""
    result: Expr = literal(coefficients[-1], x.dtype)
    for coefficient in reversed(coefficients[:-1]):
        result = result * x + coefficient
    return result
