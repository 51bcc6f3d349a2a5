"""The softmax kernels of LiteRT's reference, for 8 and for 16 bits.

Each takes the gaps between the elements and their row's greatest, and the real size of a gap of one.
"""

from collections.abc import Callable, Sequence

import numpy as np

from togi.ops.integer.coding import Result
from togi.ops.integer.fixed_point import Multiplier, high_product, rounded_away, shifted_away
from togi.ops.integer.tables import table_of
from togi.ops.patterns import elementwise, reduced
from togi.specs import Array
from togi.tensor import Constant, Expr, Tensor, cast, clamp, constant, literal, minimum, select, take
from togi.tensor.extent import product

_INT16_MAX, _INT32_MAX = 2**15 - 1, 2**31 - 1

# gemmlowp's constants, as fractions of 2**31: exp(-1/8), 1/3, and exp(-1/4), exp(-1/2), ... exp(-16).
_EXP_OF_MINUS_EIGHTH = 1895147668
_THIRD = 715827883
_EXP_OF_POWERS = (1672461947, 1302514674, 790015084, 290630308, 39332535, 720401, 242)
# The first guess at 1/d for Newton's method is 48/17 - 32/17 * d. These are fractions of 2**29.
_GUESS_OFFSET, _GUESS_SLOPE = 1515870810, -1010580540
# The 8-bit kernel sums exponentials with this many bits of fraction.
_SUM_BITS = 19
# The 16-bit kernel takes any wider gap to be this one.
_WIDEST_REAL_GAP = 10
_SEGMENTS = 512


def softmax_of_8_bits(gaps: Tensor, dimensions: Sequence[int], step: float, y: Result) -> Tensor:
    table = table_of(lambda gap: _fixed_exponential(gap, step), np.arange(256))
    weights = elementwise(lambda gap: take(table, gap), gaps)
    totals = reduced(
        "add", gaps.shape, dimensions, lambda at: shifted_away(cast(weights[at], np.int64), 31 - _SUM_BITS)
    )
    logs = elementwise(lambda total: _whole_log2(total >> _SUM_BITS, _row_length(gaps, dimensions)), totals)
    inverses = elementwise(lambda total, log: _fixed_inverse((total << 30 - _SUM_BITS) >> log), totals, logs)

    def share(part: Expr, inverse: Expr, log: Expr) -> Expr:
        return y.from_whole(shifted_away(high_product(inverse, cast(part, np.int64)), log + 23))

    return elementwise(share, weights, inverses, logs)


def softmax_of_16_bits(gaps: Tensor, dimensions: Sequence[int], step: float, y: Result) -> Tensor:
    """The exponential and the reciprocal are both interpolated in tables."""
    exponentials = _segments(np.exp, -_WIDEST_REAL_GAP, 0)
    reciprocals = _segments(lambda excess: 1 / (1 + excess), 0, 1)
    to_table = Multiplier.of(step / (_WIDEST_REAL_GAP / 65535))
    weights = elementwise(
        lambda gap: _interpolated(exponentials, to_table.rounding_twice(-gap) + 65535), gaps
    )
    totals = reduced("add", gaps.shape, dimensions, lambda at: weights[at])
    logs = elementwise(lambda total: _whole_log2(total >> 14, 2 * _row_length(gaps, dimensions)) + 14, totals)

    def inverse(total: Expr, log: Expr) -> Expr:
        return _interpolated(reciprocals, ((((total << 17) >> log) + 1) >> 1) - 65536)

    def share(part: Expr, inverse: Expr, log: Expr) -> Expr:
        return y.from_whole(shifted_away(part * inverse, log))

    return elementwise(share, weights, elementwise(inverse, totals, logs), logs)


def _row_length(gaps: Tensor, dimensions: Sequence[int]) -> int:
    return int(product(gaps.shape[dimension] for dimension in dimensions))


def _segments(function: Callable[[Array], Array], first: float, last: float) -> Constant:
    """Values as fractions of 2**15, each moved by half the error that its segment has at its middle."""
    points = np.linspace(first, last, 2 * _SEGMENTS + 1)
    values = (function(points).astype(np.float32) * np.float32(65536 / 2)).astype(np.float64)
    starts, middles, ends = rounded_away(values[:-1:2]), rounded_away(values[1::2]), values[2::2]
    errors = rounded_away((starts + ends) / 2) - middles
    table = np.append(starts - rounded_away(errors / 2), rounded_away(values[-1]))
    return constant(table.clip(max=_INT16_MAX).astype(np.int64), "segments")


def _interpolated(table: Constant, position: Expr) -> Expr:
    position = clamp(position, 0, 65535)
    start, end = take(table, position >> 7), take(table, (position >> 7) + 1)
    return start + high_product(end - start, position & 127, 7)


def _fixed_exponential(gap: Expr, step: float) -> Expr:
    """gemmlowp's `exp(-gap * step)`, as a fraction of 2**31. Its argument has 26 bits of fraction."""
    multiplier = Multiplier.of(step * 2**26)
    exponent = int(multiplier.exponent)
    widest_gap = 31 * 2**26 >> exponent
    argument = high_product(-minimum(gap, widest_gap) << exponent, int(multiplier.mantissa))
    # A series round -1/8 takes the last quarter, and a factor for each further bit takes the rest.
    last_quarter = (argument & 2**24 - 1) - 2**24
    u = last_quarter * 32 + 2**28
    square = high_product(u, u)
    higher = high_product(shifted_away(high_product(square, square), 2) + high_product(square, u), _THIRD)
    result = high_product(u + shifted_away(higher + square, 1), _EXP_OF_MINUS_EIGHTH) + _EXP_OF_MINUS_EIGHTH
    for bit, factor in enumerate(_EXP_OF_POWERS, 24):
        result = select((last_quarter - argument) & 1 << bit > 0, high_product(result, factor), result)
    return cast(select(gap > widest_gap, 0, select(argument < 0, result, _INT32_MAX)), np.int32)


def _fixed_inverse(half: Expr) -> Expr:
    """`1 / x` for `1 <= x < 2`, given `x / 2`. Both are fractions of 2**31."""
    guess = high_product(half, _GUESS_SLOPE) + _GUESS_OFFSET
    for _ in range(3):
        guess += high_product(guess, 2**29 - high_product(half, guess)) * 4
    return minimum(guess * 2, _INT32_MAX)


def _whole_log2(value: Expr, most: int) -> Expr:
    reached = (cast(value >= 1 << bit, value.dtype) for bit in range(1, most.bit_length()))
    return sum(reached, start=literal(0, value.dtype))
