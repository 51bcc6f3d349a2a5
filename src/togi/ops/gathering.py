"""Operators that pick elements by a tensor of indices. An index that comes at run time is checked then."""

from collections.abc import Sequence

import numpy as np

from togi.ops.node import Node, require
from togi.ops.patterns import elementwise, tabulated
from togi.ops.registry import operator
from togi.ops.shapes import dimension_of, fits_within, same_shape
from togi.tensor import (
    Constant,
    Expr,
    Extent,
    Index,
    Lengths,
    Symbolic,
    Tensor,
    cast,
    compute,
    gather,
    position,
    ravel,
    select,
)
from togi.tensor.extent import assume_at_most


@operator("Gather")
def gather_slices(node: Node) -> Tensor:
    x, indices = node.input(0), node.input(1)
    dimension = dimension_of(node.integer("axis", 0), x.rank)
    extent, after = x.shape[dimension], dimension + indices.rank
    _check_range(node, indices, extent)

    def element(*at: Index) -> Expr:
        before, which, behind = at[:dimension], at[dimension:after], at[after:]
        if (source := _known_source(indices, which, extent)) is not None:
            return x[(*before, source, *behind)]
        return gather(x, (*before, _from_the_front(indices[which], extent), *behind))

    return compute((*x.shape[:dimension], *indices.shape, *x.shape[dimension + 1 :]), element)


@operator("GatherElements")
def gather_elements(node: Node) -> Tensor:
    x, indices = node.input(0), node.input(1)
    dimension = dimension_of(node.integer("axis", 0), x.rank)
    require(
        indices.rank == x.rank
        and all(fits_within(indices.shape[d], x.shape[d]) for d in range(x.rank) if d != dimension),
        f"indices of {list(indices.shape)} do not suit data of {list(x.shape)}",
    )
    _check_range(node, indices, x.shape[dimension])

    def element(*at: Index) -> Expr:
        picked = _from_the_front(indices[at], x.shape[dimension])
        return gather(x, (*at[:dimension], picked, *at[dimension + 1 :]))

    return compute(indices.shape, element)


@operator("GatherND")
def gather_nd(node: Node) -> Tensor:
    x, indices, batch = node.input(0), node.input(1), node.integer("batch_dims", 0)
    require(
        0 <= batch < min(x.rank, indices.rank)
        and same_shape(x.shape[:batch], indices.shape[:batch])
        and 0 < indices.shape[-1] <= x.rank - batch,
        f"indices of {list(indices.shape)} with batch_dims={batch} do not suit data of {list(x.shape)}",
    )
    places, depth = indices.shape[:-1], int(indices.shape[-1])
    extents = x.shape[batch : batch + depth]
    columns = [compute(places, lambda *at, n=n: indices[(*at, n)]) for n in range(depth)]
    for column, extent in zip(columns, extents, strict=True):
        _check_range(node, column, extent)

    def element(*at: Index) -> Expr:
        place, behind = at[: len(places)], at[len(places) :]
        picked = [_from_the_front(column[place], n) for column, n in zip(columns, extents, strict=True)]
        return gather(x, (*place[:batch], *picked, *behind))

    return compute((*places, *x.shape[batch + depth :]), element)


def _known_source(indices: Tensor, which: Sequence[Index], extent: Extent) -> Index | None:
    """`indices[which]` as an index that counts from the front, which makes the result a view."""
    if isinstance(indices, Lengths) and indices.size == 1:
        low = high = indices.values.item()
        source = Index.of(low)
    elif isinstance(indices, Constant):
        table, entry = indices.values.reshape(-1).astype(int), ravel(which, indices.shape)
        if not isinstance(extent, Symbolic):
            return tabulated(table % max(extent, 1), entry)
        if not table.size:
            return Index()
        low, high, source = int(table.min()), int(table.max()), tabulated(table, entry)
    else:
        return None
    if assume_at_most(0, low):
        return source if assume_at_most(high + 1, extent) else None
    return source + extent if assume_at_most(high, -1) and assume_at_most(-extent, low) else None


def _check_range(node: Node, indices: Tensor, extent: Extent) -> None:
    require(extent or not indices.size, "there is nothing to pick from")

    def is_inside(index: Expr) -> Expr:
        wide = cast(index, np.int64)
        return (wide >= position(-extent)) & (wide < position(extent))

    node.check(elementwise(is_inside, indices), f"an index is out of range for {extent} elements")


def _from_the_front(index: Expr, extent: Extent) -> Expr:
    wide = cast(index, np.int64)
    return select(wide < 0, wide + position(extent), wide)
