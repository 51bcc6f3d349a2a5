"""Quantised softmax. The exponentials are integers, so that their sum is the same in any order."""

import math
from collections.abc import Sequence

import numpy as np

from togi.ops.integer.coding import Operand, Result, operand_of, result_of
from togi.ops.integer.exponential import power_of_two
from togi.ops.integer.fixed_point import Multiplier, high_product, shifted_away
from togi.ops.integer.tables import table_of
from togi.ops.node import Node, require
from togi.ops.normalization import softmax_dimensions
from togi.ops.patterns import elementwise, reduced
from togi.ops.registry import operator
from togi.tensor import Constant, Expr, Tensor, cast, constant, literal, minimum, select, take

_ONE = 2**30  # The exponential of a row's greatest element.
_INT32_MAX = 2**31 - 1

# gemmlowp's constants, as fractions of 2**31: exp(-1/8), 1/3, and exp(-1/4), exp(-1/2), ... exp(-16).
_EXP_OF_MINUS_EIGHTH = 1895147668
_THIRD = 715827883
_EXP_OF_POWERS = (1672461947, 1302514674, 790015084, 290630308, 39332535, 720401, 242)
# The first guess at 1/d for Newton's method is 48/17 - 32/17 * d. These are fractions of 2**29.
_GUESS_OFFSET, _GUESS_SLOPE = 1515870810, -1010580540
# LiteRT sums exponentials with this many bits of fraction.
_SUM_BITS = 19


@operator("togi.Softmax")
def softmax(node: Node) -> Tensor:
    """The logits are multiplied by `beta` first."""
    x, y, dimensions = operand_of(node), result_of(node), softmax_dimensions(node)
    step = x.scale * node.real("beta", 1.0)
    require(0 < step < math.inf, "beta must be positive")
    peaks = reduced("max", x.tensor.shape, dimensions, lambda at: x.tensor[at])
    gaps = elementwise(lambda code, peak: cast(peak, np.int32) - cast(code, np.int32), x.tensor, peaks)
    if y.is_fast:
        return _fast(gaps, dimensions, step, y)
    if _suits_litert(x, step, y):
        return _as_litert(gaps, dimensions, step, y)
    return _by_division(gaps, dimensions, step, y, codes=1 << 8 * x.tensor.dtype.itemsize)


def _fast(gaps: Tensor, dimensions: Sequence[int], step: float, y: Result) -> Tensor:
    def weight(gap: Expr) -> Expr:
        return cast(power_of_two(cast(gap, np.float32) * (-step / math.log(2))) * _ONE, np.int32)

    def share(part: Expr, total: Expr) -> Expr:
        return y.from_real(cast(part, np.float32) * ((1 / y.scale) / cast(total, np.float32)))

    weights = elementwise(weight, gaps)
    totals = reduced("add", gaps.shape, dimensions, lambda at: cast(weights[at], np.int64))
    return elementwise(share, weights, totals)


def _by_division(gaps: Tensor, dimensions: Sequence[int], step: float, y: Result, codes: int) -> Tensor:
    """In integers alone, for the types and scales that LiteRT's 8-bit kernel does not take."""
    table = np.rint(np.exp(-step * np.arange(codes)) * _ONE).astype(np.int32)
    # A position beyond the table reads its last entry, so one zero stands for the whole tail.
    weights = _looked_up(constant(table[: np.count_nonzero(table) + 1], "exponentials"), gaps)
    totals = reduced("add", gaps.shape, dimensions, lambda at: cast(weights[at], np.int64))
    fine_steps = round(min(256 / y.scale, 2**32))

    def share(part: Expr, total: Expr) -> Expr:
        return y.from_whole((cast(part, np.int64) * fine_steps + total * 128) / (total * 256))

    return elementwise(share, weights, totals)


def _suits_litert(x: Operand, step: float, y: Result) -> bool:
    return x.is_byte and y.dtype.itemsize == 1 and abs(y.scale * 256 - 1) < 1e-3 and step > 2**-26


def _as_litert(gaps: Tensor, dimensions: Sequence[int], step: float, y: Result) -> Tensor:
    weights = _looked_up(table_of(lambda gap: _fixed_exponential(gap, step), np.arange(256)), gaps)
    totals = reduced(
        "add", gaps.shape, dimensions, lambda at: shifted_away(cast(weights[at], np.int64), 31 - _SUM_BITS)
    )
    count = math.prod(gaps.shape[dimension] for dimension in dimensions)
    logs = elementwise(lambda total: _whole_log2(total >> _SUM_BITS, count), totals)
    inverses = elementwise(lambda total, log: _fixed_inverse((total << 30 - _SUM_BITS) >> log), totals, logs)

    def share(part: Expr, inverse: Expr, log: Expr) -> Expr:
        return y.from_whole(shifted_away(high_product(inverse, cast(part, np.int64)), log + 23))

    return elementwise(share, weights, inverses, logs)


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


def _looked_up(table: Constant, gaps: Tensor) -> Tensor:
    return elementwise(lambda gap: take(table, gap), gaps)
