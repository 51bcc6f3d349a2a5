"""Pad, in all its modes."""

import numpy as np

from togi.limits import check_table
from togi.ops.node import Node, require
from togi.ops.patterns import tabulated
from togi.ops.registry import operator
from togi.ops.shapes import Shape, checked_shape, dimensions_of, holds_one_value, numbers, replaced
from togi.specs import Array
from togi.tensor import (
    Constant,
    Expr,
    Extent,
    Index,
    Tensor,
    Within,
    compute,
    concatenate,
    guarded,
    literal,
    padded,
    select,
)
from togi.tensor.extent import assume_at_most, symbols_of


@operator("Pad")
def pad(node: Node) -> Tensor:
    x, pads = node.input(0), node.moved_extents("pads", 1, since=11)
    dimensions = dimensions_of(node.known_integers(3, range(x.rank)), x.rank)
    require(len(pads) == 2 * len(dimensions), f"{len(pads)} pads do not suit {len(dimensions)} axes")
    none: Shape = (0,) * x.rank
    before = replaced(none, dimensions, pads[: len(dimensions)])
    after = replaced(none, dimensions, pads[len(dimensions) :])
    sizes = list(zip(before, x.shape, after, strict=True))
    shape = checked_shape(map(sum, sizes))

    mode = node.choice("mode", "constant", "edge", "reflect", "wrap")
    if mode == "constant":
        return _filled(node, shape, before)
    tables = {}
    for dimension, (ahead, extent, behind) in enumerate(sizes):
        if symbols_of(ahead, extent, behind) and _are_single_copies(mode, ahead, extent, behind):
            x = with_margins(x, dimension, ahead, behind, mode)
        elif ahead != 0 or behind != 0:
            tables[dimension] = _sources(mode, *numbers((ahead, extent, behind)))
    return compute(
        shape, lambda *at: x[replaced(at, tables, (tabulated(t, at[d]) for d, t in tables.items()))]
    )


def with_margins(x: Tensor, dimension: int, before: Extent, after: Extent, mode: str) -> Tensor:
    """Pads along a free dimension, which has no table. No margin may reach beyond the far end of `x`."""
    extent = x.shape[dimension]
    step, first_ahead, first_behind = {
        "edge": (0, 0, extent - 1),
        "reflect": (-1, before, extent - 2),
        "wrap": (1, extent - before, 0),
    }[mode]

    def margin(length: Extent, first: Extent) -> Tensor:
        return compute(
            replaced(x.shape, [dimension], [length]),
            lambda *at: x[replaced(at, [dimension], [at[dimension] * step + first])],
        )

    return concatenate([margin(before, first_ahead), x, margin(after, first_behind)], dimension)


def _are_single_copies(mode: str, before: Extent, extent: Extent, after: Extent) -> bool:
    """Whether both margins are as `with_margins` needs them."""

    def fits(length: Extent) -> bool:
        least_extent = {"edge": 1, "reflect": length + 1, "wrap": length}[mode]
        return length == 0 or (assume_at_most(0, length) and assume_at_most(least_extent, extent))

    return fits(before) and fits(after)


def _filled(node: Node, shape: Shape, before: Shape) -> Tensor:
    x, fill = node.input(0), node.optional(2)
    require(fill is None or holds_one_value(fill), "the constant value must be a scalar")

    def element(*at: Index) -> Expr:
        source = [index - shift for index, shift in zip(at, before, strict=True)]
        if fill is None:
            return padded(x, source, node.real("value", 0.0))
        if isinstance(fill, Constant):
            return padded(x, source, fill.values.item())
        inside = guarded(map(Within, source, x.shape), literal(True, np.dtype(bool)), False)
        return select(inside, padded(x, source, 0), fill[(0,) * fill.rank])

    return compute(shape, element)


def _sources(mode: str, before: int, extent: int, after: int) -> Array:
    """Where each element along one axis comes from. Negative pads crop first."""
    first = max(-before, 0)
    kept = extent - first - max(-after, 0)
    require(kept > 0 or before + extent + after == 0, f"there is nothing to pad with in mode '{mode}'")
    check_table(before + extent + after)
    positions = np.arange(before + extent + after) - max(before, 0)
    if mode == "edge" or kept <= 1:
        return first + positions.clip(0, max(kept - 1, 0))
    if mode == "wrap":
        return first + positions % kept
    last = kept - 1
    return first + last - abs(positions % (2 * last) - last)
