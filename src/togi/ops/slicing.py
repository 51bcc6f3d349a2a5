"""Operators that pick some of a tensor's elements."""

from collections.abc import Mapping
from itertools import accumulate, pairwise

from togi.ops.node import Node, require
from togi.ops.patterns import counting, elementwise
from togi.ops.registry import operator
from togi.ops.shapes import dimension_of, dimensions_of
from togi.tensor import Expr, Index, Tensor, Within, compute, gather, guarded, select


@operator("Slice")
def slice_(node: Node) -> Tensor:
    x = node.input(0)
    starts, ends = node.moved_integers("starts", 1, since=10), node.moved_integers("ends", 2, since=10)
    axes = node.moved_integers("axes", 3, since=10, default=range(len(starts)))
    steps = node.known_integers(4, [1] * len(starts))
    require(len(starts) == len(ends) == len(axes) == len(steps), "starts, ends, axes and steps must pair up")
    require(0 not in steps, "a step cannot be zero")
    picks = {}
    for dimension, start, end, step in zip(dimensions_of(axes, x.rank), starts, ends, steps, strict=True):
        extent = x.shape[dimension]
        # Unlike Python, ONNX moves a start that lies before the first element onto it, even going backward.
        picks[dimension] = range(extent)[max(start, -extent) : end : step]
    return _sliced(x, picks)


@operator("Split")
def split(node: Node) -> list[Tensor]:
    x, count = node.input(0), node.output_count
    dimension = dimension_of(node.integer("axis", 0), x.rank)
    extent = x.shape[dimension]
    require(node.integer("num_outputs", count) == count, f"num_outputs disagrees with its {count} outputs")
    share = -(-extent // count)
    last = extent - share * (count - 1) if node.opset >= 18 else share
    sizes = node.moved_integers("split", 1, since=13, default=[share] * (count - 1) + [last])
    require(
        len(sizes) == count and sum(sizes) == extent and min(sizes) >= 0,
        f"cannot split {extent} elements into {count} parts of {list(sizes)}",
    )
    return [_sliced(x, {dimension: range(*ends)}) for ends in pairwise(accumulate(sizes, initial=0))]


@operator("Trilu")
def trilu(node: Node) -> Tensor:
    x = node.input(0)
    require(x.rank >= 2, f"its input must have rank 2 or more, not {x.rank}")
    span = sum(x.shape[-2:])
    diagonal = 0 if node.optional(1) is None else min(max(int(node.known_scalar(1)), -span), span)
    side = 1 if node.flag("upper", True) else -1
    return compute(
        x.shape, lambda *at: guarded([Within((at[-1] - at[-2] - diagonal) * side, 2 * span)], x[at], 0)
    )


@operator("ReverseSequence")
def reverse_sequence(node: Node) -> Tensor:
    x, lengths = node.input(0), node.input(1)
    batch, time = dimensions_of([node.integer("batch_axis", 1), node.integer("time_axis", 0)], x.rank)
    require(
        lengths.shape == (x.shape[batch],), f"it needs {x.shape[batch]} lengths, not {list(lengths.shape)}"
    )
    longest, steps = x.shape[time], counting(x.shape[time])
    node.check(
        elementwise(lambda n: (n >= 0) & (n <= longest), lengths), f"a length is outside 0 to {longest}"
    )

    def element(*at: Index) -> Expr:
        step, length = steps[at[time]], lengths[at[batch]]
        return gather(x, (*at[:time], select(step < length, length - 1 - step, step), *at[time + 1 :]))

    return compute(x.shape, element)


def _sliced(x: Tensor, picks: Mapping[int, range]) -> Tensor:
    ranges = [picks.get(dimension, range(extent)) for dimension, extent in enumerate(x.shape)]
    return compute(
        [len(picked) for picked in ranges],
        lambda *at: x[tuple(i * picked.step + picked.start for i, picked in zip(at, ranges, strict=True))],
    )
