"""The softmax kernels of LiteRT's reference, for 8 and for 16 bits.

Each takes the gaps between the elements and their row's greatest, and the real size of a gap of one.
"""

from collections.abc import Callable, Sequence

import numpy as np

from togi.ops.integer.approximations import exponential, reciprocal
from togi.ops.integer.coding import Result
from togi.ops.integer.fixed_point import Multiplier, high_product, rounded_away, shifted_away
from togi.ops.integer.tables import table_of
from togi.ops.patterns import elementwise, reduced
from togi.specs import Array
from togi.tensor import Constant, Expr, Tensor, cast, clamp, constant, literal, minimum, select, take
from togi.tensor.extent import product

_INT16_MAX = 2**15 - 1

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
    inverses = elementwise(lambda total, log: reciprocal((total << 30 - _SUM_BITS) >> log, 31), totals, logs)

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
    return cast(select(gap > widest_gap, 0, exponential(argument, 5, 31)), np.int32)


def _whole_log2(value: Expr, most: int) -> Expr:
    reached = (cast(value >= 1 << bit, value.dtype) for bit in range(1, most.bit_length()))
    return sum(reached, start=literal(0, value.dtype))
