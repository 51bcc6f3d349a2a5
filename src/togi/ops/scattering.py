"""Operators that write at indices which come from data.

A declaration cannot write, so each element of the result searches the updates that could reach it. That costs
the product of their numbers, but repeated indices are combined in a fixed order on any number of threads.
"""

import math
from functools import partial

import numpy as np

from togi.errors import UnsupportedError
from togi.ops.functions import equal, real
from togi.ops.node import Node, require
from togi.ops.patterns import broadcast, counting, elementwise, reshaped
from togi.ops.registry import operator
from togi.ops.shapes import dimension_of, replaced
from togi.tensor import (
    Constant,
    Expr,
    Index,
    Tensor,
    apply,
    cast,
    compute,
    constant,
    evaluate,
    gather,
    literal,
    padded,
    reduce,
    select,
)
from togi.tensor.primitives import identity

# About a second of work.
_MOST_COMPARISONS = 2**31


@operator("ScatterElements", "Scatter")
def scatter_elements(node: Node) -> Tensor:
    x, indices, updates = node.all_inputs()
    dimension = dimension_of(node.integer("axis", 0), x.rank)
    require(
        indices.rank == x.rank
        and indices.shape == updates.shape
        and all(indices.shape[d] <= x.shape[d] for d in range(x.rank) if d != dimension),
        _mismatch(x, indices, updates),
    )
    targets = _checked_positions(node, indices, x.shape[dimension])
    # An update that lies beyond the indices is aimed at no position.
    shape = replaced(x.shape, [dimension], [indices.shape[dimension]])
    return _scattered(node, x, dimension, _extended(targets, shape, -1), _extended(updates, shape, 0))


@operator("ScatterND")
def scatter_nd(node: Node) -> Tensor:
    x, indices, updates = node.all_inputs()
    require(indices.rank > 0 and 0 < indices.shape[-1] <= x.rank, _mismatch(x, indices, updates))
    *places, depth = indices.shape
    require(updates.shape == (*places, *x.shape[depth:]), _mismatch(x, indices, updates))
    count, width = math.prod(places), math.prod(x.shape[depth:])
    rows = reshaped(indices, (count, depth))
    columns = [
        _checked_positions(node, compute((count, 1), lambda row, _, n=n: rows[row, n]), x.shape[n])
        for n in range(depth)
    ]

    def row_major(first: Expr, *others: Expr) -> Expr:
        for position, extent in zip(others, x.shape[1:], strict=False):
            first = first * extent + position
        return first

    slices = reshaped(x, (math.prod(x.shape[:depth]), width))
    targets = elementwise(row_major, *columns)
    return reshaped(_scattered(node, slices, 0, targets, reshaped(updates, (count, width))), x.shape)


@operator("TensorScatter")
def tensor_scatter(node: Node) -> Tensor:
    """The update is one run, so each element knows without a search which part of it to read."""
    cache, update = node.input(0), node.input(1)
    dimension = dimension_of(node.integer("axis", -2), cache.rank)
    capacity = cache.shape[dimension]
    require(
        dimension > 0
        and update.rank == cache.rank
        and replaced(update.shape, [dimension], [capacity]) == cache.shape
        and update.shape[dimension] <= capacity,
        f"an update of {list(update.shape)} does not suit axis {dimension} of {list(cache.shape)}",
    )
    starts = node.optional(2) or constant(np.zeros(cache.shape[0], np.int64))
    require(starts.shape == cache.shape[:1], f"it needs {cache.shape[0]} write indices")
    length, wraps = update.shape[dimension], node.choice("mode", "linear", "circular") == "circular"
    latest = np.iinfo(np.int64).max if wraps else capacity - length
    node.check(elementwise(lambda s: (s >= 0) & (s <= latest), starts), "the update lies outside the cache")
    if update.size == 0:
        return cache
    positions = counting(capacity)

    def element(*at: Index) -> Expr:
        start = starts[at[0]]
        step = positions[at[dimension]] - (start - start / capacity * capacity)
        step = select(step < 0, step + capacity, step)
        return select(step < length, gather(update, (*at[:dimension], step, *at[dimension + 1 :])), cache[at])

    return compute(cache.shape, element)


def _scattered(node: Node, x: Tensor, dimension: int, targets: Tensor, updates: Tensor) -> Tensor:
    """`updates` differs from `x` in its extent along `dimension`, and `targets` broadcasts to it."""
    if updates.size == 0:
        return x
    op = node.choice("reduction", "none", "add", "mul", "max", "min", "mean")
    extent = x.shape[dimension]
    if op == "none":
        last = _last_hits(targets, dimension, extent, known=isinstance(node.input(1), Constant))

        def element(*at: Index) -> Expr:
            serial = broadcast(last, at)
            return select(serial < 0, x[at], gather(updates, (*at[:dimension], serial, *at[dimension + 1 :])))

        return compute(x.shape, element)
    if op != "mean":
        return elementwise(partial(apply, op), x, _hits(op, targets, updates, dimension, extent))
    ones = compute(targets.shape, lambda *_: real(literal(1, x.dtype)))
    totals, counts = (_hits("add", targets, values, dimension, extent) for values in (updates, ones))
    return elementwise(lambda own, total, count: (own + total) / (count + 1), x, totals, counts)


def _hits(op: str, targets: Tensor, values: Tensor, dimension: int, extent: int) -> Tensor:
    """At each of `extent` positions along `dimension`, the values that are aimed at it, combined by `op`."""
    if values.size * extent > _MOST_COMPARISONS:
        raise UnsupportedError(f"{values.size} updates along an axis of {extent} are too many to search")
    positions, miss = counting(extent), identity(op, values.dtype)

    def element(*at: Index) -> Expr:
        def term(serial: Index) -> Expr:
            source = replaced(at, [dimension], [serial])
            return select(equal(broadcast(targets, source), positions[at[dimension]]), values[source], miss)

        return reduce(op, [values.shape[dimension]], term)

    return compute(replaced(values.shape, [dimension], [extent]), element)


def _last_hits(targets: Tensor, dimension: int, extent: int, known: bool) -> Tensor:
    """Which update is the last to be aimed at each position; negative where none is."""
    serials = counting(targets.shape[dimension])
    numbered = compute(targets.shape, lambda *at: serials[at[dimension]])
    if not known:
        return _hits("max", targets, numbered, dimension, extent)
    # Exporters spell an assignment to a slice this way, with far too many indices to search.
    aims, numbers = evaluate([targets, numbered])
    last = np.full(replaced(targets.shape, [dimension], [extent + 1]), -1, np.int64)
    np.put_along_axis(last, aims.clip(-1, extent), numbers, dimension)  # The spare position takes the misses.
    return constant(np.delete(last, extent, dimension))


def _checked_positions(node: Node, indices: Tensor, extent: int) -> Tensor:
    positions = elementwise(lambda i: cast(i, np.int64) + cast(i < 0, np.int64) * extent, indices)
    inside = elementwise(lambda position: (position >= 0) & (position < extent), positions)
    node.check(inside, f"an index is out of range for {extent} elements")
    return positions


def _extended(tensor: Tensor, shape: tuple[int, ...], fill: int) -> Tensor:
    return tensor if tensor.shape == shape else compute(shape, lambda *at: padded(tensor, at, fill))


def _mismatch(x: Tensor, indices: Tensor, updates: Tensor) -> str:
    return (
        f"indices of {list(indices.shape)} and updates of {list(updates.shape)} "
        f"do not suit data of {list(x.shape)}"
    )
