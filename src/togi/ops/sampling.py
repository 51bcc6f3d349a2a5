"""Operators that read a tensor between its elements, at places that come from data."""

import itertools
import math
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from togi.errors import UnsupportedError
from togi.ops.convolution import checked_operands
from togi.ops.functions import absolute, floor, nearest, real
from togi.ops.node import Node, require
from togi.ops.patterns import as_value
from togi.ops.registry import operator
from togi.ops.shapes import numbers, require_shape, same_shape
from togi.ops.window import sliding_windows
from togi.tensor import (
    Expr,
    Extent,
    Index,
    Tensor,
    cast,
    clamp,
    compute,
    gather,
    literal,
    position,
    ravel,
    select,
    sum_over,
)

_CUBIC_COEFFICIENT = -0.75
# The taps are unrolled, and multiply with each dimension.
_MOST_TAPS = 64


class _Tap(NamedTuple):
    """Along one dimension. The position is a whole float, and outside the tensor it reads zero."""

    position: Expr
    weight: Expr


@operator("GridSample")
def grid_sample(node: Node) -> Tensor:
    x, grid = node.input(0), node.input(1)
    rank = x.rank - 2
    require(
        rank > 0 and grid.rank == x.rank and same_shape((grid.shape[0], grid.shape[-1]), (x.shape[0], rank)),
        f"a grid of {list(grid.shape)} does not suit an input of {list(x.shape)}",
    )

    def element(image: Index, channel: Index, *at: Index) -> Expr:
        # The grid lists the innermost dimension first.
        coordinates = [real(cast(grid[(image, *at, n)], x.dtype)) for n in reversed(range(rank))]
        taps = [_grid_taps(node, c, extent) for c, extent in zip(coordinates, x.shape[2:], strict=True)]
        return reduce(Expr.__add__, _terms(x, image, channel, taps))

    return compute((*x.shape[:2], *grid.shape[1:-1]), element)


@operator("DeformConv")
def deform_conv(node: Node) -> Tensor:
    """Samples each window's taps into a tensor, which the weights then multiply."""
    x, weights, groups = checked_operands(node)
    offsets, bias, mask = node.input(2), node.optional(3), node.optional(4)
    batch, channels = x.shape[0], int(x.shape[1])
    outputs, channels_per_group, *kernel = numbers(weights.shape)
    windows, rank, size = sliding_windows(node, x.shape[2:], kernel), len(kernel), math.prod(kernel)
    counts, families = [window.count for window in windows], node.integer("offset_group", 1)
    require(
        channels == channels_per_group * groups and families > 0 and channels % families == 0,
        f"{channels} channels do not suit its weights and groups",
    )
    for tensor, shape in [
        (offsets, (batch, families * size * rank, *counts)),
        (mask, (batch, families * size, *counts)),
        (bias, (outputs,)),
    ]:
        if tensor is not None:
            require_shape(tensor, shape)
    bases = [
        compute((w.count, w.size), lambda stop, tap, w=w: cast(position(w.position(stop, tap)), x.dtype))
        for w in windows
    ]

    def sample(image: Index, channel: Index, *at: Index) -> Expr:
        taps, stops = at[:rank], at[rank:]
        which = channel // (channels // families) * size + ravel(taps, kernel)
        places = [
            bases[d][stops[d], taps[d]] + offsets[(image, which * rank + d, *stops)] for d in range(rank)
        ]
        value = reduce(Expr.__add__, _terms(x, image, channel, list(map(_linear_taps, places))))
        return value if mask is None else value * mask[(image, which, *stops)]

    patches = compute((batch, channels, *kernel, *counts), sample)

    def element(image: Index, output: Index, *stops: Index) -> Expr:
        first = output // (outputs // groups) * channels_per_group
        total = sum_over(
            weights.shape[1:],
            lambda channel, *taps: (
                patches[(image, first + channel, *taps, *stops)] * weights[(output, channel, *taps)]
            ),
        )
        return total if bias is None else total + bias[output]

    return compute((batch, outputs, *counts), element)


def _terms(x: Tensor, image: Index, channel: Index, taps: Sequence[Sequence[_Tap]]) -> list[Expr]:
    """The weighted element at each combination of one tap for each spatial dimension."""
    require(all(extent > 0 for extent in x.shape[2:]), "there is nothing to sample")
    if math.prod(map(len, taps)) > _MOST_TAPS:
        raise UnsupportedError(f"interpolation between more than {_MOST_TAPS} elements is not supported")
    terms = []
    for corner in itertools.product(*taps):
        placed = [(tap.position, extent) for tap, extent in zip(corner, x.shape[2:], strict=True)]
        inside = reduce(Expr.__and__, [(p >= 0) & (p < as_value(extent, p.dtype)) for p, extent in placed])
        value = gather(
            x, (image, channel, *(cast(_held_within(p, extent), np.int32) for p, extent in placed))
        )
        terms.append(select(inside, reduce(Expr.__mul__, [tap.weight for tap in corner]) * value, 0))
    return terms


def _held_within(place: Expr, extent: Extent) -> Expr:
    return clamp(place, 0, as_value(extent - 1, place.dtype))


def _linear_taps(place: Expr) -> list[_Tap]:
    base = floor(place)
    past = place - base
    return [_Tap(base, 1 - past), _Tap(base + 1, past)]


def _cubic_taps(place: Expr) -> list[_Tap]:
    """Keys' convolution kernel."""
    base, a = floor(place), _CUBIC_COEFFICIENT
    past = place - base
    near = [((a + 2) * d - (a + 3)) * d * d + 1 for d in (past, 1 - past)]
    far = [a * (((d - 5) * d + 8) * d - 4) for d in (1 + past, 2 - past)]
    return [_Tap(base + step, weight) for step, weight in enumerate([far[0], *near, far[1]], start=-1)]


def _grid_taps(node: Node, coordinate: Expr, extent: Extent) -> list[_Tap]:
    mode = node.choice("mode", "linear", "nearest", "cubic", "bilinear", "bicubic").removeprefix("bi")
    padding = node.choice("padding_mode", "zeros", "border", "reflection")
    low, span = (0, extent - 1) if node.flag("align_corners") else (-0.5, extent)
    place = (coordinate + 1) * (as_value(span, coordinate.dtype) / 2) + low

    def folded_in(spot: Expr) -> Expr:
        if padding == "reflection" and span > 0:
            period, beyond = as_value(2 * span, spot.dtype), spot - low
            spot = low + absolute(beyond - nearest(beyond / period) * period)
        return spot if padding == "zeros" else _held_within(spot, extent)

    if mode == "nearest":
        return [_Tap(nearest(folded_in(place)), literal(1, place.dtype))]
    taps = _linear_taps(place) if mode == "linear" else _cubic_taps(place)
    return [_Tap(folded_in(spot), weight) for spot, weight in taps]
