"""Operators that pick some of a tensor's elements."""

from collections.abc import Mapping
from itertools import accumulate
from typing import NamedTuple

from togi.ops.node import Node, require
from togi.ops.patterns import counting, elementwise
from togi.ops.registry import operator
from togi.ops.shapes import dimension_of, dimensions_of, same_shape
from togi.tensor import (
    Expr,
    Extent,
    Index,
    Symbolic,
    Tensor,
    Within,
    compute,
    gather,
    guarded,
    position,
    select,
)
from togi.tensor.extent import agree, assume_at_most, has_example, larger, smaller

# Exporters also spell "to the end" as the greatest int32, or as a billion.
_BEYOND_ANY_END = 10**9


class _Run(NamedTuple):
    """The elements that are picked along one dimension."""

    start: Extent
    length: Extent
    step: int = 1


@operator("Slice")
def slice_(node: Node) -> Tensor:
    x = node.input(0)
    starts, ends = node.moved_extents("starts", 1, since=10), node.moved_extents("ends", 2, since=10)
    axes = node.moved_integers("axes", 3, since=10, default=range(len(starts)))
    steps = node.known_integers(4, [1] * len(starts))
    require(len(starts) == len(ends) == len(axes) == len(steps), "starts, ends, axes and steps must pair up")
    require(0 not in steps, "a step cannot be zero")
    dimensions = dimensions_of(axes, x.rank)
    runs = map(_run, [x.shape[dimension] for dimension in dimensions], starts, ends, steps)
    return _sliced(x, dict(zip(dimensions, runs, strict=True)))


@operator("Split")
def split(node: Node) -> list[Tensor]:
    x, count = node.input(0), node.output_count
    dimension = dimension_of(node.integer("axis", 0), x.rank)
    extent = x.shape[dimension]
    require(node.integer("num_outputs", count) == count, f"num_outputs disagrees with its {count} outputs")
    share = -(-extent // count)
    last = extent - share * (count - 1) if node.opset >= 18 else share
    sizes = node.moved_extents("split", 1, since=13, default=[share] * (count - 1) + [last])
    require(
        len(sizes) == count and agree(sum(sizes), extent) and all(size >= 0 for size in sizes),
        f"cannot split {extent} elements into {count} parts of {list(sizes)}",
    )
    return [_sliced(x, {dimension: run}) for run in map(_Run, accumulate(sizes, initial=0), sizes)]


@operator("Trilu")
def trilu(node: Node) -> Tensor:
    x = node.input(0)
    require(x.rank >= 2, f"its input must have rank 2 or more, not {x.rank}")
    span = sum(x.shape[-2:])
    diagonal = 0 if node.optional(1) is None else node.known_extent(1)
    if not isinstance(diagonal, Symbolic) and abs(diagonal) >= _BEYOND_ANY_END:
        diagonal = span if diagonal > 0 else -span
    side = 1 if node.flag("upper", True) else -1
    # Only the condition's lower limit matters, so its upper one lies beyond every element.
    beyond = span + larger(diagonal * -side, 0)
    return compute(
        x.shape, lambda *at: guarded([Within((at[-1] - at[-2] - diagonal) * side, beyond)], x[at], 0)
    )


@operator("ReverseSequence")
def reverse_sequence(node: Node) -> Tensor:
    x, lengths = node.input(0), node.input(1)
    batch, time = dimensions_of([node.integer("batch_axis", 1), node.integer("time_axis", 0)], x.rank)
    require(
        same_shape(lengths.shape, [x.shape[batch]]),
        f"it needs {x.shape[batch]} lengths, not {list(lengths.shape)}",
    )
    longest, steps = x.shape[time], counting(x.shape[time])
    node.check(
        elementwise(lambda n: (n >= 0) & (n <= position(longest)), lengths),
        f"a length is outside 0 to {longest}",
    )

    def element(*at: Index) -> Expr:
        step, length = steps[at[time]], lengths[at[batch]]
        return gather(x, (*at[:time], select(step < length, length - 1 - step, step), *at[time + 1 :]))

    return compute(x.shape, element)


def _run(extent: Extent, start: Extent, end: Extent, step: int) -> _Run:
    start, end = _from_the_front(start, extent), _from_the_front(end, extent)
    if step > 0:
        end = _at_most(end, extent)
        start = _at_least(start, 0)
        span = end - start
    else:
        # Unlike Python, ONNX moves a start that lies before the first element onto it.
        start = _at_most(_at_least(start, 0), extent - 1)
        span = start - _at_least(end, -1)
    span = _at_least(span, 0)
    if abs(step) >= _BEYOND_ANY_END and span <= abs(step):
        return _Run(start, smaller(span, 1))
    return _Run(start, -(-span // abs(step)), step)


def _from_the_front(place: Extent, extent: Extent) -> Extent:
    if has_example(place):
        return place + extent if place < 0 else place
    return place + extent * smaller(larger(-place, 0), 1)


def _at_most(place: Extent, limit: Extent) -> Extent:
    """A place that is within its limit in the example is assumed to be, which keeps formulas simple."""
    if assume_at_most(place, limit):
        return place
    is_far = assume_at_most(limit + _BEYOND_ANY_END // 2, place)
    return limit if is_far else smaller(place, limit)


def _at_least(place: Extent, limit: Extent) -> Extent:
    return -_at_most(-place, -limit)


def _sliced(x: Tensor, picks: Mapping[int, _Run]) -> Tensor:
    runs = [picks.get(dimension, _Run(0, extent)) for dimension, extent in enumerate(x.shape)]
    return compute(
        [run.length for run in runs],
        lambda *at: x[tuple(i * run.step + run.start for i, run in zip(at, runs, strict=True))],
    )
