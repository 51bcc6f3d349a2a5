"""An exponential that is as exact as 16-bit results need, and the same in the evaluator as on every CPU."""

import math

import numpy as np

from togi.tensor import Expr, clamp, reinterpret

# Adding this to a float of small magnitude rounds it to a whole number, which the low bits then hold.
_ROUNDER = 1.5 * 2**23
_EXPONENT_BIAS, _MANTISSA_BITS = 127, 23
# Its relative error within half a unit of zero is under 4e-6.
_SERIES = tuple(math.log(2) ** n / math.factorial(n) for n in range(6))
_GREATEST_POWER = 60


def power_of_two(x: Expr) -> Expr:
    x = clamp(x, -_GREATEST_POWER, _GREATEST_POWER)
    rounded = x + _ROUNDER
    rest = x - (rounded - _ROUNDER)
    series = rest * _SERIES[-1]
    for coefficient in reversed(_SERIES[1:-1]):
        series = (series + coefficient) * rest
    whole_power = (reinterpret(rounded, np.int32) + _EXPONENT_BIAS) << _MANTISSA_BITS
    return (series + 1) * reinterpret(whole_power, np.float32)
