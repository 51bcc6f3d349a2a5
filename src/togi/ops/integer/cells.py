"""The steps in which LiteRT's integer recurrent cells are spelled. Each takes and gives int32.

They ignore the rounding mode: a cell feeds on its own results, so any difference would grow with every step.
"""

import numpy as np

from togi.ops.integer.approximations import hyperbolic_tangent, inverse_root, logistic
from togi.ops.integer.fixed_point import Multiplier, high_product, shifted_away
from togi.ops.node import Node, require
from togi.ops.patterns import broadcast, elementwise, reduced
from togi.ops.registry import operator
from togi.ops.shapes import broadcasts_to
from togi.tensor import Expr, Index, Tensor, cast, compute, select


@operator("togi.FixedScale")
def fixed_scale(node: Node) -> Tensor:
    """The product with constant ratios, which broadcast to it."""
    x, ratios = _words(node), node.known(1)
    require(broadcasts_to(ratios.shape, x.shape), f"{ratios.size} ratios do not suit {list(x.shape)}")
    require(np.all(np.isfinite(ratios) & (ratios > 0)), "its scales are not all positive and finite")
    multiplier = Multiplier.of(ratios)
    return compute(x.shape, lambda *at: cast(multiplier.rounding_twice(x[at], at), np.int32))


@operator("togi.FixedShift")
def fixed_shift(node: Node) -> Tensor:
    """The quotient by `2**bits`."""
    bits = _setting(node, "bits", range(1, 31))
    if node.choice("ties", "away", "up") == "up":
        return elementwise(lambda x: high_product(x, 1, bits), _words(node))
    return elementwise(lambda x: shifted_away(x, bits), _words(node))


@operator("togi.FixedSigmoid")
def fixed_sigmoid(node: Node) -> Tensor:
    """From units of 2**-12 to units of 2**-15."""
    return elementwise(logistic, _words(node))


@operator("togi.FixedTanh")
def fixed_tanh(node: Node) -> Tensor:
    """From units of `2**(whole_bits - 15)` to units of 2**-15."""
    whole_bits = _setting(node, "whole_bits", range(7))
    return elementwise(lambda x: hyperbolic_tangent(x, whole_bits), _words(node))


@operator("togi.FixedNormalization")
def fixed_normalization(node: Node) -> Tensor:
    """Each row less its mean and over its deviation, in units of 2**-10. Too low a variance is `fallback`."""
    x = _words(node)
    require(x.rank and x.size, f"it cannot normalise {list(x.shape)}")
    last, length, fallback = [x.rank - 1], int(x.shape[-1]), _setting(node, "fallback", range(1, 2**31))

    def wide(at: tuple[Index, ...]) -> Expr:
        return cast(x[at], np.int64)

    def variance(squares: Expr, mean: Expr) -> Expr:
        found = (squares * (2**20 // length) - mean * mean) >> 20
        return select(found < 1, fallback, found)

    means = reduced("add", x.shape, last, wide, lambda total: total * 1024 / length)
    variances = elementwise(variance, reduced("add", x.shape, last, lambda at: wide(at) * wide(at)), means)
    mantissas, shifts = (elementwise(lambda v, n=n: inverse_root(v)[n], variances) for n in (0, 1))

    def element(*at: Index) -> Expr:
        product = high_product(wide(at) * 1024 - broadcast(means, at), broadcast(mantissas, at))
        return cast(shifted_away(product << 1, broadcast(shifts, at) + 1), np.int32)

    return compute(x.shape, element)


def _words(node: Node) -> Tensor:
    x = node.input(0)
    require(x.dtype == np.int32, f"it takes int32, not {x.dtype}")
    return x


def _setting(node: Node, name: str, allowed: range) -> int:
    value = node.integer(name)
    require(value in allowed, f"attribute '{name}' must be from {allowed[0]} to {allowed[-1]}")
    return value
