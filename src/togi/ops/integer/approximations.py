"""gemmlowp's functions of fixed-point numbers, to the bit.

A result is a fraction of `2**bits`, where `bits` is 15 or 31. Arguments need a type of twice that width.
"""

from togi.ops.integer.fixed_point import high_product, shifted_away
from togi.tensor import Expr, literal, maximum, minimum, select

# As fractions of 2**31: exp(-1/8), 1/3, and exp(-1/4), exp(-1/2), ... exp(-16).
_EXP_OF_MINUS_EIGHTH = 1895147668
_THIRD = 715827883
_EXP_OF_POWERS = (1672461947, 1302514674, 790015084, 290630308, 39332535, 720401, 242)
# The first guess at 1/d for Newton's method is 48/17 - 32/17 * d. These are fractions of 2**29.
_GUESS_OFFSET, _GUESS_SLOPE = 1515870810, -1010580540
_ROOT_OF_HALF = 1518500250


def exponential(argument: Expr, whole_bits: int, bits: int) -> Expr:
    """`exp(argument)` for an argument of at most zero, of whose bits `whole_bits` lie before the point."""

    def times(a: Expr, b: Expr | int) -> Expr:
        return high_product(a, b, bits)

    # A series round -1/8 takes the last quarter, and a factor for each further bit takes the rest.
    quarter, one = 1 << bits - whole_bits - 2, 2**bits - 1
    last_quarter = (argument & quarter - 1) - quarter
    u = last_quarter * 2**whole_bits + 2 ** (bits - 3)
    square = times(u, u)
    higher = times(shifted_away(times(square, square), 2) + times(square, u), _rounded(_THIRD, bits))
    middle = _rounded(_EXP_OF_MINUS_EIGHTH, bits)
    result = minimum(times(u + shifted_away(higher + square, 1), middle) + middle, one)
    for bit, factor in enumerate(_EXP_OF_POWERS[: whole_bits + 2]):
        has_bit = (last_quarter - argument) & quarter << bit > 0
        result = select(has_bit, times(result, _rounded(factor, bits)), result)
    if whole_bits > 5:
        result = select(argument < -128 * quarter, 0, result)
    return select(argument < 0, result, one)


def reciprocal(half: Expr, bits: int) -> Expr:
    """`1 / x` for `1 <= x < 2`, given `x / 2`."""
    return minimum(_coarse_reciprocal(half, bits) * 2, 2**bits - 1)


def logistic(x: Expr) -> Expr:
    """Of 16 bits, of which 3 are whole."""
    upper = reciprocal(_halfway_to_one(exponential(minimum(x, -x), 3, 15)), 15)
    return select(x > 0, upper, select(x < 0, 2**15 - 1 - upper, 2**14))


def hyperbolic_tangent(x: Expr, whole_bits: int) -> Expr:
    """Of 16 bits. To read them with one more whole bit is to double the argument."""
    half = _halfway_to_one(exponential(minimum(x, -x), whole_bits + 1, 15))
    size = minimum((_coarse_reciprocal(half, 15) - 2**13) * 4, 2**15 - 1)
    return select(x > 0, size, select(x < 0, -size, 0))


def inverse_root(x: Expr) -> tuple[Expr, Expr]:
    """LiteRT's `1 / sqrt(x)` of a positive int32, as a mantissa of 31 bits and a shift to the right."""
    # Pairs of bits are shifted in or out until it lies from 2**27 to 2**29. Newton's method has 3 whole bits.
    pairs = sum((select(x >= 2 << 2 * n, literal(1, x.dtype), 0) for n in range(15)), literal(0, x.dtype))
    normal = (x << 28) >> 2 * pairs
    half = shifted_away(normal >> 1, 1)
    guess: Expr = literal(2**28, x.dtype)
    for _ in range(5):
        cube = minimum(high_product(high_product(guess, guess), guess) << 6, 2**31 - 1)
        guess = (high_product(guess, 3 << 27) - high_product(half, cube)) << 3
    mantissa = high_product(guess, _ROOT_OF_HALF) << maximum(3 - pairs, 0)
    return select(x > 1, mantissa, 2**31 - 1), maximum(pairs - 3, 0)


def _coarse_reciprocal(half: Expr, bits: int) -> Expr:
    """`1 / half`, with two whole bits."""
    guess = high_product(half, _rounded(_GUESS_SLOPE, bits), bits) + _rounded(_GUESS_OFFSET, bits)
    for _ in range(3):
        guess += high_product(guess, 2 ** (bits - 2) - high_product(half, guess, bits), bits) * 4
    return guess


def _halfway_to_one(fraction: Expr) -> Expr:
    return (fraction + 2**15) >> 1


def _rounded(constant: int, bits: int) -> int:
    return round(constant / 2 ** (31 - bits))
