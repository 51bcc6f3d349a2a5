"""Resize and Upsample. A fixed dimension gets tables of sources and weights, and a free one formulas."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import TypeVar

import numpy as np

from togi.errors import UnsupportedError
from togi.limits import check_table
from togi.ops.functions import absolute, is_integer
from togi.ops.node import Node, require
from togi.ops.padding import with_margins
from togi.ops.patterns import as_value, elementwise, tabulated
from togi.ops.registry import operator
from togi.ops.scaling import Line, Scaling, line_of, nearest_line, scalings_of
from togi.ops.shapes import checked_shape, numbers, replaced
from togi.specs import Array
from togi.tensor import Expr, Index, Tensor, cast, compute, constant, literal, position, select, sum_over
from togi.tensor.extent import surely_at_most, typical

_Distance = TypeVar("_Distance", Array, Expr)

_RADII = {"linear": 1, "cubic": 2}


@operator("Resize", "Upsample")
def resize(node: Node) -> Tensor:
    x, mode = node.input(0), node.choice("mode", "nearest", *_RADII)
    scalings = scalings_of(node)
    shape = checked_shape(scaling.after for scaling in scalings)
    if 0 in shape:
        return compute(shape, lambda *_: literal(0, x.dtype))
    require(
        all(s.before > 0 for s in scalings if s.changes or s.after != s.before),
        "an empty tensor cannot be enlarged",
    )
    if mode == "nearest":
        return _extrapolated(node, _nearest(node, x, scalings), scalings)
    for dimension, scaling in passes_of(node):
        if is_integer(x.dtype):
            raise UnsupportedError(f"it is supported for floats, not {x.dtype}")
        if scaling.before == 1:
            x = repeated(x, dimension, scaling)
        elif scaling.is_free and not (scaling.crop or node.flag("antialias") or node.flag("exclude_outside")):
            x = _interpolated(node, x, dimension, scaling)
        else:
            sources, weights = filter_taps(node, mode, scaling)
            x = filtered(x, dimension, sources, weights.astype(x.dtype))
    return _extrapolated(node, x, scalings)


def passes_of(node: Node) -> list[tuple[int, Scaling]]:
    """The filters are separable. Shrinking comes first, to leave less for the other passes."""
    changing = [
        (dimension, scaling) for dimension, scaling in enumerate(scalings_of(node)) if scaling.changes
    ]
    return sorted(changing, key=lambda entry: Fraction(typical(entry[1].up), typical(entry[1].down) or 1))


def filter_taps(node: Node, mode: str, scaling: Scaling) -> tuple[Array, Array]:
    """The elements that each output mixes, and their weights; both are [output, tap]."""
    before, after, up, down = numbers(scaling[:4])
    # Antialiasing widens the filter by as much as the image shrinks.
    narrowing = Fraction(min(up, down), down) if node.flag("antialias") else Fraction(1)
    radius = math.ceil(_RADII[mode] / narrowing)
    check_table(after * radius)
    wholes, fractions = line_of(node, scaling).places(after)
    offsets = np.arange(1 - radius, radius + 1)
    sources = wholes[:, None] + offsets
    distances = abs(offsets - fractions[:, None]) * float(narrowing)
    if mode == "linear":
        weights = (1 - distances).clip(0)
    else:
        weights = np.select([distances <= 1, distances < 2], _cubics(node, distances))
    clamped = sources.clip(0, before - 1)
    if node.flag("exclude_outside"):
        weights = weights * (sources == clamped)
    totals = weights.sum(axis=1, keepdims=True)
    return clamped, weights / np.where(totals == 0, 1, totals)


def filtered(x: Tensor, dimension: int, sources: Array, weights: Array) -> Tensor:
    """One pass, in the type of the weights."""
    extent, taps = sources.shape
    shares = constant(weights, "shares")

    def element(*at: Index) -> Expr:
        def product(tap: Index) -> Expr:
            source = tabulated(sources.reshape(-1), at[dimension] * taps + tap)
            return cast(x[replaced(at, [dimension], [source])], shares.dtype) * shares[at[dimension], tap]

        return sum_over([taps], product)

    return compute(replaced(x.shape, [dimension], [extent]), element)


def repeated(x: Tensor, dimension: int, scaling: Scaling) -> Tensor:
    """The pass along a dimension of one element, which is all that any filter can mix."""
    shape = replaced(x.shape, [dimension], [scaling.after])
    return compute(shape, lambda *at: x[replaced(at, [dimension], [Index()])])


def _interpolated(node: Node, x: Tensor, dimension: int, scaling: Scaling) -> Tensor:
    """One pass along a free dimension. An index cannot be clamped, so the input's edges are repeated."""
    mode = node.text("mode")
    radius, line = _RADII[mode], line_of(node, scaling)
    wide = with_margins(x, dimension, radius, radius, "edge")

    def share(i: Index, tap: Index) -> Expr:
        past = cast(position((line.numerator(i) + line.unit) % line.unit), x.dtype)
        distance = absolute(cast(position(tap + 1 - radius), x.dtype) - past / as_value(line.unit, x.dtype))
        return 1 - distance if mode == "linear" else select(distance <= 1, *_cubics(node, distance))

    shares = compute((scaling.after, 2 * radius), share, "shares")

    def element(*at: Index) -> Expr:
        i = at[dimension]
        first = (line.numerator(i) + line.unit) // line.unit
        return sum_over(
            [2 * radius], lambda tap: wide[replaced(at, [dimension], [first + tap])] * shares[i, tap]
        )

    return compute(replaced(x.shape, [dimension], [scaling.after]), element)


def _cubics(node: Node, distance: _Distance) -> tuple[_Distance, _Distance]:
    """Keys' convolution kernel up to a distance of 1, and from there to 2."""
    a = node.real("cubic_coeff_a", -0.75)
    near = ((a + 2) * distance - (a + 3)) * (distance * distance) + 1
    return near, a * (((distance - 5) * distance + 8) * distance - 4)


def _nearest(node: Node, x: Tensor, scalings: Sequence[Scaling]) -> Tensor:
    sources: dict[int, Line | Array] = {}
    for dimension, scaling in enumerate(scalings):
        if not scaling.changes:
            continue
        slope, offset, unit = line = nearest_line(node, scaling)
        if scaling.is_free and not scaling.crop:
            # No place lies more than one element outside.
            ahead = int(not surely_at_most(0, offset))
            behind = int(not surely_at_most(slope * (scaling.after - 1) + offset + 1, scaling.before * unit))
            x = with_margins(x, dimension, ahead, behind, "edge")
            sources[dimension] = Line(slope, offset + ahead * unit, unit)
        else:
            sources[dimension] = line.places(int(scaling.after))[0].clip(0, int(scaling.before) - 1)

    def source(dimension: int, i: Index) -> Index:
        if (rule := sources.get(dimension)) is None:
            return i
        return rule.numerator(i) // rule.unit if isinstance(rule, Line) else tabulated(rule, i)

    return compute(
        [scaling.after for scaling in scalings], lambda *at: x[tuple(map(source, range(x.rank), at))]
    )


def _extrapolated(node: Node, y: Tensor, scalings: Sequence[Scaling]) -> Tensor:
    """Fills the part of a crop that lies outside the input."""
    fill = node.real("extrapolation_value", 0.0)
    for dimension, scaling in enumerate(scalings):
        if not (scaling.crop and scaling.changes):
            continue
        wholes, fractions = line_of(node, scaling).places(int(scaling.after))
        inside = (wholes >= 0) & (wholes + (fractions > 0) < int(scaling.before))
        if not inside.all():
            mask = constant(np.reshape(inside, (-1, *[1] * (y.rank - dimension - 1))))
            y = elementwise(lambda keep, value: select(keep, value, fill), mask, y)
    return y
