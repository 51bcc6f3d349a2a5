"""Operators that write at indices which come from data. Updates are applied in order on one thread."""

import numpy as np

from togi.limits import MOST_TABLE_ENTRIES
from togi.ops.functions import is_integer
from togi.ops.node import Node, require
from togi.ops.patterns import as_type, counting, elementwise, reshaped
from togi.ops.registry import operator
from togi.ops.shapes import dimension_of, fits_within, replaced, same_shape
from togi.tensor import (
    Constant,
    Expr,
    Extent,
    Index,
    RoutineBuilder,
    Tensor,
    apply,
    cast,
    compute,
    constant,
    evaluate,
    gather,
    position,
    ravel,
    select,
)
from togi.tensor.extent import product
from togi.tensor.traversal import topological_order

_ON_BOOLEANS = {"add": "or", "max": "or", "mul": "and", "min": "and"}


@operator("ScatterElements", "Scatter")
def scatter_elements(node: Node) -> Tensor:
    x, indices, updates = node.all_inputs()
    dimension = dimension_of(node.integer("axis", 0), x.rank)
    require(
        indices.rank == x.rank
        and same_shape(indices.shape, updates.shape)
        and all(fits_within(indices.shape[d], x.shape[d]) for d in range(x.rank) if d != dimension),
        _mismatch(x, indices, updates),
    )
    positions = _checked_positions(node, indices, x.shape[dimension])
    stride = product(x.shape[dimension + 1 :])

    def target(*at: Index) -> Expr:
        line = ravel(replaced(at, [dimension], [Index()]), x.shape)
        return position(line) + positions[at] * position(stride)

    return _scattered(node, x, x.rank, compute(indices.shape, target), updates)


@operator("ScatterND")
def scatter_nd(node: Node) -> Tensor:
    x, indices, updates = node.all_inputs()
    require(indices.rank > 0 and indices.shape[-1] <= x.rank, _mismatch(x, indices, updates))
    places, depth = indices.shape[:-1], int(indices.shape[-1])
    require(same_shape(updates.shape, (*places, *x.shape[depth:])), _mismatch(x, indices, updates))
    columns = [
        _checked_positions(node, compute(places, lambda *at, n=n: indices[(*at, n)]), x.shape[n])
        for n in range(depth)
    ]

    def target(*at: Index) -> Expr:
        row = position(0)
        for column, extent in zip(columns, x.shape, strict=False):
            row = row * position(extent) + column[at]
        return row

    return _scattered(node, x, depth, compute(places, target), updates)


@operator("TensorScatter")
def tensor_scatter(node: Node) -> Tensor:
    """The update is one run, so each element can work out which part of it to read."""
    cache, update = node.input(0), node.input(1)
    dimension = dimension_of(node.integer("axis", -2), cache.rank)
    capacity = cache.shape[dimension]
    require(
        dimension > 0
        and update.rank == cache.rank
        and same_shape(replaced(update.shape, [dimension], [capacity]), cache.shape)
        and update.shape[dimension] <= capacity,
        f"an update of {list(update.shape)} does not suit axis {dimension} of {list(cache.shape)}",
    )
    starts = node.optional(2) or compute(cache.shape[:1], lambda _: position(0))
    require(same_shape(starts.shape, cache.shape[:1]), f"it needs {cache.shape[0]} write indices")
    length, wraps = update.shape[dimension], node.choice("mode", "linear", "circular") == "circular"
    latest = position(np.iinfo(np.int64).max if wraps else capacity - length)
    node.check(elementwise(lambda s: (s >= 0) & (s <= latest), starts), "the update lies outside the cache")
    if update.size == 0:
        return cache
    positions, period = counting(capacity), position(capacity)

    def element(*at: Index) -> Expr:
        start = starts[at[0]]
        step = positions[at[dimension]] - (start - start / period * period)
        step = select(step < 0, step + period, step)
        updated = gather(update, (*at[:dimension], step, *at[dimension + 1 :]))
        return select(step < position(length), updated, cache[at])

    return compute(cache.shape, element)


def _scattered(node: Node, x: Tensor, depth: int, targets: Tensor, updates: Tensor) -> Tensor:
    """Each target is a row-major position in the first `depth` dimensions, and its update fills the rest."""
    op = node.choice("reduction", "none", "add", "mul", "max", "min", "mean")
    if updates.size == 0:
        return x
    width = product(x.shape[depth:])
    rows = reshaped(x, (product(x.shape[:depth]), width))
    targets, updates = reshaped(targets, (targets.size,)), reshaped(updates, (targets.size, width))
    if op == "mean":
        return reshaped(_averaged(rows, targets, updates), x.shape)
    known = isinstance(node.input(1), Constant) and not any(t.symbols for t in topological_order([targets]))
    if op != "none" or (width == 1 and not known):
        return reshaped(_combined(op, rows, targets, updates), x.shape)

    # Once each row knows where it comes from, moving it is a declaration, which is vectorised and fused.
    last = _last_hits(targets, rows.shape[0], known)

    def element(row: Index, column: Index) -> Expr:
        return select(last[row, 0] < 0, rows[row, column], gather(updates, (last[row, 0], column)))

    return reshaped(compute(rows.shape, element), x.shape)


def _combined(op: str, rows: Tensor, targets: Tensor, updates: Tensor) -> Tensor:
    """A matrix, after each row of `updates` is combined by `op` with the row that is its target."""
    op = _ON_BOOLEANS.get(op, op) if rows.dtype.kind == "b" else op
    code = RoutineBuilder("scatter")
    result = code.result(rows.shape, rows.dtype)
    with code.loop(rows.size) as at:
        result[at] = code.operand(rows)[at]
    with code.loop(targets.size) as serial:
        row = code.variable(code.operand(targets)[serial])
        with code.loop(rows.shape[1]) as column:
            update = code.operand(updates)[serial, column]
            result[row, column] = update if op == "none" else apply(op, result[row, column], update)
    return code.finish(operations=2 * rows.size + 4 * updates.size).results[0]


def _averaged(rows: Tensor, targets: Tensor, updates: Tensor) -> Tensor:
    """The mean of each row and its updates. That of integers is rounded down."""
    require(rows.dtype.kind != "b", "booleans have no mean")
    wide = np.dtype(f"{rows.dtype.kind}8") if is_integer(rows.dtype) else rows.dtype
    totals = _combined("add", as_type(rows, wide), targets, as_type(updates, wide))
    counts = _combined("add", _column(rows.shape[0], 1), targets, _column(targets.size, 1))

    def mean(total: Expr, count: Expr) -> Expr:
        divisor = cast(count, wide)
        quotient = total / divisor
        if is_integer(wide):
            return cast(select(quotient * divisor > total, quotient - 1, quotient), rows.dtype)
        return quotient

    return elementwise(mean, totals, counts)


def _last_hits(targets: Tensor, rows: Extent, known: bool) -> Tensor:
    """A column that says which update is the last to be aimed at each row; negative where none is."""
    if not (known and isinstance(rows, int) and rows <= MOST_TABLE_ENTRIES):
        return _combined(
            "none", _column(rows, -1), targets, reshaped(counting(targets.size), (targets.size, 1))
        )
    # Exporters spell an assignment to a slice this way. The spare row takes what the check will refuse.
    (aims,) = evaluate([targets])
    last = np.full(rows + 1, -1, np.int64)
    np.maximum.at(last, aims.clip(-1, rows), np.arange(aims.size))
    return constant(last[:rows, None])


def _column(rows: Extent, value: int) -> Tensor:
    return compute((rows, 1), lambda *_: position(value))


def _checked_positions(node: Node, indices: Tensor, extent: Extent) -> Tensor:
    """A negative index counts from the end."""
    wide = as_type(indices, np.dtype(np.int64))
    positions = elementwise(lambda index: select(index < 0, index + position(extent), index), wide)
    inside = elementwise(lambda at: (at >= 0) & (at < position(extent)), positions)
    node.check(inside, f"an index is out of range for {extent} elements")
    return positions


def _mismatch(x: Tensor, indices: Tensor, updates: Tensor) -> str:
    return (
        f"indices of {list(indices.shape)} and updates of {list(updates.shape)} "
        f"do not suit data of {list(x.shape)}"
    )
