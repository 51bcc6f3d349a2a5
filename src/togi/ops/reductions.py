"""Operators that combine the elements along some axes into one."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from togi.ops.functions import absolute, equal, exp, log, real, sqrt
from togi.ops.node import Node
from togi.ops.patterns import averaged, broadcast, counting, elementwise, reduced, reshaped
from togi.ops.registry import operator
from togi.ops.shapes import dimension_of
from togi.tensor import Expr, Index, Tensor, cast, compute, constant, position, select


class _Recipe(NamedTuple):
    op: str
    term: Callable[[Expr], Expr] = lambda x: x
    finish: Callable[[Expr], Expr] = lambda total: total


_RECIPES = {
    "ReduceL1": _Recipe("add", absolute),
    "ReduceL2": _Recipe("add", lambda x: x * x, lambda total: sqrt(real(total))),
    "ReduceLogSum": _Recipe("add", finish=lambda total: log(real(total))),
    "ReduceMax": _Recipe("max"),
    "ReduceMin": _Recipe("min"),
    "ReduceProd": _Recipe("mul"),
    "ReduceSum": _Recipe("add"),
    "ReduceSumSquare": _Recipe("add", lambda x: x * x),
}


@operator(*_RECIPES)
def reduce_by_recipe(node: Node) -> Tensor:
    x, dimensions, recipe = node.input(0), reduced_dimensions(node), _RECIPES[node.operator]
    result = reduced(recipe.op, x.shape, dimensions, lambda at: recipe.term(x[at]), recipe.finish)
    return with_kept_dimensions(node, result, dimensions)


@operator("ReduceMean")
def reduce_mean(node: Node) -> Tensor:
    x, dimensions = node.input(0), reduced_dimensions(node)
    return with_kept_dimensions(node, averaged(x.shape, dimensions, lambda at: x[at]), dimensions)


@operator("ReduceLogSumExp")
def reduce_log_sum_exp(node: Node) -> Tensor:
    x, dimensions = node.input(0), reduced_dimensions(node)
    # Subtracting the peak keeps exp from overflowing, but an infinite one would turn the answer into NaN.
    peaks = reduced(
        "max",
        x.shape,
        dimensions,
        lambda at: real(x[at]),
        lambda peak: select(absolute(peak) < np.inf, peak, 0),
    )
    logs = reduced("add", x.shape, dimensions, lambda at: exp(x[at] - broadcast(peaks, at)), log)
    return with_kept_dimensions(node, elementwise(Expr.__add__, logs, peaks), dimensions)


@operator("ArgMax", "ArgMin")
def arg_extreme(node: Node) -> Tensor:
    x, last = node.input(0), node.flag("select_last_index")
    dimension = dimension_of(node.integer("axis", 0), x.rank)
    extent = x.shape[dimension]
    node.check(compute((), lambda: position(extent) > 0), f"axis {dimension} is empty")
    is_narrow = x.dtype.kind in "iu" and x.dtype.itemsize <= 2
    has_room = is_narrow and isinstance(extent, int) and extent <= 2 ** _spare_bits(x)
    find = _place_by_key if has_room else _place_of_value
    places = find(node.operator.removeprefix("Arg").lower(), x, dimension, last)
    return with_kept_dimensions(node, places, [dimension])


def _spare_bits(x: Tensor) -> int:
    return 31 - 8 * x.dtype.itemsize


def _place_by_key(op: str, x: Tensor, dimension: int, last: bool) -> Tensor:
    """One pass, over keys that have the value in their high bits and a rank for ties in their low ones."""
    unit, places = 2 ** _spare_bits(x), np.arange(int(x.shape[dimension]), dtype=np.int32)
    ascending = last == (op == "max")
    ranks = constant(places if ascending else unit - 1 - places, "ranks")

    def place(key: Expr) -> Expr:
        rank = key & (unit - 1)
        return cast(rank if ascending else unit - 1 - rank, np.int64)

    return reduced(
        op, x.shape, [dimension], lambda at: cast(x[at], np.int32) * unit + ranks[at[dimension]], place
    )


def _place_of_value(op: str, x: Tensor, dimension: int, last: bool) -> Tensor:
    """Finds the extreme value, then the first or last place that holds it."""
    extent = x.shape[dimension]
    extremes = reduced(op, x.shape, [dimension], lambda at: x[at])
    positions = counting(extent)
    worst = position(0 if last else extent - 1)

    def candidate(at: tuple[Index, ...]) -> Expr:
        return select(equal(x[at], broadcast(extremes, at)), positions[at[dimension]], worst)

    return reduced("max" if last else "min", x.shape, [dimension], candidate)


def reduced_dimensions(node: Node) -> list[int]:
    rank = node.input(0).rank
    axes = node.moved_integers("axes", 1, since=13 if node.operator == "ReduceSum" else 18, default=())
    if not axes and not node.flag("noop_with_empty_axes"):
        return list(range(rank))
    return sorted({dimension_of(axis, rank) for axis in axes})


def with_kept_dimensions(node: Node, result: Tensor, dimensions: Sequence[int]) -> Tensor:
    if node.flag("keepdims", True):
        return result
    return reshaped(result, [n for dimension, n in enumerate(result.shape) if dimension not in dimensions])
