"""GridSample, which reads a tensor between its elements, at places that come from data."""

import itertools
from functools import reduce

import numpy as np

from togi.errors import UnsupportedError
from togi.ops.functions import absolute, floor, nearest, real
from togi.ops.node import Node, require
from togi.ops.registry import operator
from togi.tensor import Expr, Index, Tensor, cast, clamp, compute, gather, literal, select

_CUBIC_COEFFICIENT = -0.75
# The taps are unrolled, and multiply with each dimension.
_MOST_TAPS = 64


@operator("GridSample")
def grid_sample(node: Node) -> Tensor:
    x, grid = node.input(0), node.input(1)
    rank = x.rank - 2
    require(
        rank > 0 and grid.rank == x.rank and (grid.shape[0], grid.shape[-1]) == (x.shape[0], rank),
        f"a grid of {list(grid.shape)} does not suit an input of {list(x.shape)}",
    )
    require(0 not in x.shape[2:], "there is nothing to sample")
    mode = node.choice("mode", "linear", "nearest", "cubic", "bilinear", "bicubic").removeprefix("bi")
    if {"nearest": 1, "linear": 2, "cubic": 4}[mode] ** rank > _MOST_TAPS:
        raise UnsupportedError(f"mode '{mode}' is not supported in {rank} dimensions")

    def element(image: Index, channel: Index, *at: Index) -> Expr:
        # The grid lists the innermost dimension first.
        coordinates = [cast(grid[(image, *at, n)], x.dtype) for n in reversed(range(rank))]
        taps = [
            _taps(node, mode, real(c), extent) for c, extent in zip(coordinates, x.shape[2:], strict=True)
        ]
        terms = []
        for corner in itertools.product(*taps):
            positions, weights, inside = zip(*corner, strict=True)
            term = reduce(Expr.__mul__, weights) * gather(x, (image, channel, *positions))
            terms.append(select(reduce(Expr.__and__, inside), term, 0))
        return reduce(Expr.__add__, terms)

    return compute((*x.shape[:2], *grid.shape[1:-1]), element)


def _taps(node: Node, mode: str, coordinate: Expr, extent: int) -> list[tuple[Expr, Expr, Expr]]:
    """Along one dimension: the position of each tap, its weight, and whether it counts."""
    padding = node.choice("padding_mode", "zeros", "border", "reflection")
    low, high = (0, extent - 1) if node.flag("align_corners") else (-0.5, extent - 0.5)
    place = (coordinate + 1) * ((high - low) / 2) + low

    def folded_in(position: Expr) -> Expr:
        if padding == "reflection" and high > low:
            period, beyond = 2 * (high - low), position - low
            position = low + absolute(beyond - nearest(beyond / period) * period)
        return position if padding == "zeros" else clamp(position, 0, extent - 1)

    if mode == "nearest":
        weighted: list[tuple[Expr, Expr]] = [(nearest(folded_in(place)), literal(1, place.dtype))]
    else:
        base = floor(place)
        past = place - base
        weights = [1 - past, past] if mode == "linear" else _cubic_weights(past)
        weighted = [(folded_in(base + n), w) for n, w in enumerate(weights, start=1 - len(weights) // 2)]
    return [(cast(clamp(p, 0, extent - 1), np.int32), w, (p >= 0) & (p < extent)) for p, w in weighted]


def _cubic_weights(past: Expr) -> list[Expr]:
    """Keys' convolution kernel at the four elements round a place that lies `past` the second."""
    a = _CUBIC_COEFFICIENT
    near = [((a + 2) * d - (a + 3)) * d * d + 1 for d in (past, 1 - past)]
    far = [a * (((d - 5) * d + 8) * d - 4) for d in (1 + past, 2 - past)]
    return [far[0], *near, far[1]]
