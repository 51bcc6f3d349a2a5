"""Pad, in all its modes."""

from collections.abc import Sequence

import numpy as np

from togi.ops.node import Node, require
from togi.ops.patterns import tabulated
from togi.ops.registry import operator
from togi.ops.shapes import Shape, checked_shape, dimensions_of, replaced
from togi.specs import Array
from togi.tensor import Constant, Expr, Index, Tensor, Within, compute, guarded, literal, padded, select


@operator("Pad")
def pad(node: Node) -> Tensor:
    x, pads = node.input(0), node.moved_integers("pads", 1, since=11)
    dimensions = dimensions_of(node.known_integers(3, range(x.rank)), x.rank)
    require(len(pads) == 2 * len(dimensions), f"{len(pads)} pads do not suit {len(dimensions)} axes")
    before = replaced([0] * x.rank, dimensions, pads[: len(dimensions)])
    after = replaced([0] * x.rank, dimensions, pads[len(dimensions) :])
    shape = checked_shape(map(sum, zip(before, x.shape, after, strict=True)))

    mode = node.choice("mode", "constant", "edge", "reflect", "wrap")
    if mode == "constant":
        return _filled(node, shape, before)
    tables = [_sources(mode, *sizes) for sizes in zip(before, x.shape, after, strict=True)]
    return compute(shape, lambda *at: x[tuple(map(tabulated, tables, at))])


def _filled(node: Node, shape: Shape, before: Sequence[int]) -> Tensor:
    x, fill = node.input(0), node.optional(2)
    require(fill is None or fill.size == 1, "the constant value must be a scalar")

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
    positions = np.arange(before + extent + after) - max(before, 0)
    if mode == "edge" or kept <= 1:
        return first + positions.clip(0, max(kept - 1, 0))
    if mode == "wrap":
        return first + positions % kept
    last = kept - 1
    return first + last - abs(positions % (2 * last) - last)
