"""The error function and GELU. In float32 each is one short formula without a branch.

The fits are minimax, and their coefficients run from the constant term up. The errors that are quoted are
those of generated code, with or without fused multiply-adds.
"""

import math

import numpy as np

from togi.ops.functions import absolute, exp, polynomial, sigmoid
from togi.tensor import Expr, clamp, maximum, minimum, reinterpret, select

# erf(x) / x as a quotient of polynomials in x * x, up to where erf rounds to 1. Within 7 ulps.
_ERF_LIMIT = 3.9
_ERF_NUMERATOR = (1.1283792, 0.18916154, 0.052601933, 0.0037166178, 0.00028456384, 2.0703837e-06)
_ERF_DENOMINATOR = (1.0, 0.500973, 0.11361056, 0.014871133, 0.001152068, 3.8284128e-05)

# For float64, erfc(x) * exp(x * x) from 1 to 6 as a quotient of polynomials. The fit moves erf by 1.3e-18.
_ERFC_LIMIT = 6.0
_ERFC_NUMERATOR = (
    0.999999886670477,
    1.3906515721046537,
    0.9496124968998301,
    0.3736538229883597,
    0.08436619230975917,
    0.00893290242224769,
)
_ERFC_DENOMINATOR = (
    1.0,
    2.519029545634517,
    2.7920389520471285,
    1.7573364570250494,
    0.6702602135153632,
    0.14953128036854438,
    0.015833279642030445,
)
_ERF_SERIES = tuple(2 / math.sqrt(math.pi) * (-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in range(18))

# log2(erfc(a / sqrt(2))) / a, weighted by its effect on GELU, whose error is then under 1e-7 * |x|.
_LOG_TAIL = (
    -1.1511064,
    -0.45919567,
    -0.052539285,
    0.0071318117,
    -0.00019328183,
    -0.00016141159,
    3.3896522e-05,
    -2.3573336e-06,
)

# GELU's approximation is x * sigmoid(x * (c0 + c1 * x * x)).
_LOGIT = (math.sqrt(8 / math.pi), math.sqrt(8 / math.pi) * 0.044715)

# Here the exponent given to `_exp2` is -127 for the one form and 128 for the other, so the tail vanishes.
_GELU_LIMIT, _APPROXIMATION_LIMIT = 10.18, 10.06

# 2**r for |r| <= 1/2, to within 3e-9.
_EXP2 = (1.0, 0.6931472, 0.24022649, 0.055503324, 0.009618281, 0.0013399015, 0.00015400145)
# Adding this rounds a small float32 to a whole number, and leaves that number's biased form in the low bits.
_BIASED_ROUNDER = 1.5 * 2**23 + 127


def erf(x: Expr) -> Expr:
    if x.dtype == np.float64:
        far = 1 - _far_erfc(absolute(x))
        return select(absolute(x) < 1, x * polynomial(_ERF_SERIES, x * x), select(x < 0, -far, far))
    x = clamp(x, -_ERF_LIMIT, _ERF_LIMIT)
    square = x * x
    quotient = x * polynomial(_ERF_NUMERATOR, square) / polynomial(_ERF_DENOMINATOR, square)
    # Rounding may carry the quotient just past 1.
    return clamp(quotient, -1, 1)


def gelu(x: Expr) -> Expr:
    """`x * Phi(x)`. In float32 it is ReLU less `|x| * Phi(-|x|)`, a form in which nothing cancels."""
    if x.dtype == np.float64:
        return 0.5 * _above_minus_infinity(x) * (1 + erf(x * math.sqrt(0.5)))
    # Working with -|x| makes the last step a multiply-add.
    low = maximum(-absolute(x), -_GELU_LIMIT)
    log_tail = low * polynomial([-((-1) ** k) * c for k, c in enumerate(_LOG_TAIL)], low)
    return low * _exp2(log_tail, times=0.5) + maximum(x, 0)


def approximate_gelu(x: Expr) -> Expr:
    """The form that is defined through tanh, as a sigmoid, whose negative tail does not cancel."""
    if x.dtype == np.float64:
        return _above_minus_infinity(x) * sigmoid(x * polynomial(_LOGIT, x * x))
    size = minimum(absolute(x), _APPROXIMATION_LIMIT)
    odds = _exp2(size * polynomial([c / math.log(2) for c in _LOGIT], size * size))
    return maximum(x, 0) - size / (odds + 1)


def _far_erfc(x: Expr) -> Expr:
    x = minimum(x, _ERFC_LIMIT)
    return exp(-(x * x)) * polynomial(_ERFC_NUMERATOR, x) / polynomial(_ERFC_DENOMINATOR, x)


def _above_minus_infinity(x: Expr) -> Expr:
    """So that a product with a tail of zero is zero."""
    return maximum(x, float(np.finfo(x.dtype).min))


def _exp2(x: Expr, times: float = 1) -> Expr:
    """`times * 2**x` for a float32 from -127, where it is zero, to 128, where it is infinite.

    With the range and the base in the caller's hands, it takes three instructions fewer than `exp`.
    """
    rounded = x + _BIASED_ROUNDER
    power = reinterpret(reinterpret(rounded, np.int32) << 23, np.float32)
    return polynomial([times * c for c in _EXP2], x + (_BIASED_ROUNDER - rounded)) * power
