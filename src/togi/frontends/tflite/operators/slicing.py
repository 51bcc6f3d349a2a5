"""Operators that cut ranges out of a tensor.

A range of fixed length whose start comes at run time is a Gather, since the length of a Slice would then
depend on the data.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import onnx_ir as ir
import tflite

from togi.frontends.source import DamageError
from togi.frontends.tflite.builder import Builder, Converter, int64s
from togi.frontends.tflite.operators.integers import BEFORE_FIRST, PAST_LAST, Integers, rank_of
from togi.frontends.tflite.records import Operator, Tensor

_MASK_BITS = 32


def split(builder: Builder, operator: Operator) -> Sequence[ir.Value]:
    axis, data, count = Integers.of(builder, operator.input(0)), operator.input(1), len(operator.outputs)
    if axis.known is not None:
        return builder.emit_many("Split", count, data, axis=axis.known.item(), num_outputs=count)
    axis = axis.reshaped(1)
    sizes = Integers.shape_of(builder, data)[axis] // ([count] * count)
    return _pieces(builder, data, axis, sizes, count)


def split_by_sizes(builder: Builder, operator: Operator) -> Sequence[ir.Value]:
    """One size may be -1, for what the others leave."""
    data, count = operator.input(0), len(operator.outputs)
    sizes, axis = Integers.of(builder, operator.input(1)), Integers.of(builder, operator.input(2)).reshaped(1)
    if sizes.known is None or (sizes.known < 0).any():
        rest = Integers.shape_of(builder, data)[axis] - sizes.at_least(0).total()
        sizes = (sizes < 0).chooses(rest, sizes)
    if axis.known is not None:
        return builder.emit_many("Split", count, data, sizes.operand, axis=axis.known.item())
    return _pieces(builder, data, axis, sizes, count)


def _pieces(builder: Builder, data: Tensor, axis: Integers, sizes: Integers, count: int) -> list[ir.Value]:
    """Split fixes its axis in an attribute, and Slice does not."""
    bounds = [Integers(builder, int64s([0]))]
    for piece in range(count):
        bounds.append(bounds[-1] + sizes[piece])
    return [
        builder.emit("Slice", data, start.operand, stop.operand, axis.operand)
        for start, stop in pairwise(bounds)
    ]


def unpack(builder: Builder, operator: Operator) -> Sequence[ir.Value]:
    axis, count = operator.options(tflite.UnpackOptions).Axis(), len(operator.outputs)
    layers = builder.emit_many("Split", count, operator.input(0), axis=axis, num_outputs=count)
    return [builder.emit("Squeeze", layer, int64s([axis])) for layer in layers]


def slice_by_size(builder: Builder, operator: Operator) -> ir.Value:
    """A size of -1 reaches to the end."""
    data, begin, size = operator.input(0), *(Integers.of(builder, operator.input(i)) for i in (1, 2))
    if begin.known is not None or size.known is None:
        end = (size < 0).chooses(PAST_LAST, begin + size)
        return builder.emit("Slice", data, begin.operand, end.operand)
    result = builder.emit("Identity", data)
    for axis, length in enumerate(size.known.ravel().tolist()):
        if length < 0:
            result = builder.emit("Slice", result, begin[[axis]].operand, int64s([PAST_LAST]), int64s([axis]))
        elif length != data.extent(axis):
            result = builder.emit("Gather", result, (size[axis].counted() + begin[axis]).operand, axis=axis)
    return result


@dataclass(frozen=True)
class _Entries:
    """The entries of a STRIDED_SLICE's index, by their positions in its vectors."""

    ellipsis: int
    count: int
    added: list[int]
    dropped: list[int]

    def axes(self, positions: Sequence[int], without: Sequence[int]) -> list[int]:
        """Those after an ellipsis are counted from the end, so that the rank need not be known."""
        present = [position for position in range(self.count) if position not in without]
        return [present.index(p) - (len(present) if p > self.ellipsis else 0) for p in positions]

    @property
    def ranges(self) -> list[int]:
        return [p for p in range(self.count) if p not in (self.ellipsis, *self.added, *self.dropped)]


def strided_slice(builder: Builder, operator: Operator) -> ir.Value:
    """NumPy's basic indexing: a Slice for the ranges, a Gather for each integer, and then the new axes."""
    options = operator.options(tflite.StridedSliceOptions)
    begin, end, strides = (Integers.of(builder, operator.input(i)).reshaped(-1) for i in (1, 2, 3))
    entries = _entries(operator, options)
    if strides.known is not None and not strides.known[entries.ranges].all():
        raise DamageError("it has a stride of zero")
    end = begin + end if options.Offset() else end

    def masked(bounds: Integers, mask: int, position: int, forwards: int, backwards: int) -> Integers:
        return (
            (strides[[position]] < 0).chooses(backwards, forwards)
            if mask >> position & 1
            else bounds[[position]]
        )

    if ranges := entries.ranges:
        starts = Integers.joined(builder, *(masked(begin, options.BeginMask(), p, 0, -1) for p in ranges))
        stops = Integers.joined(
            builder, *(masked(end, options.EndMask(), p, PAST_LAST, BEFORE_FIRST) for p in ranges)
        )
        axes = int64s(entries.axes(ranges, without=entries.added))
        result = builder.emit(
            "Slice", operator.input(0), starts.operand, stops.operand, axes, strides[ranges].operand
        )
    else:
        result = builder.emit("Identity", operator.input(0))
    for number, position in enumerate(entries.dropped):
        (axis,) = entries.axes([position], without=entries.added + entries.dropped[:number])
        index = int64s(0) if options.BeginMask() >> position & 1 else begin[position].operand
        result = builder.emit("Gather", result, index, axis=axis)
    if entries.added:
        result = builder.emit(
            "Unsqueeze", result, int64s(entries.axes(entries.added, without=entries.dropped))
        )
    return result


def _entries(operator: Operator, options: Any) -> _Entries:
    vectors = [operator.input(position) for position in (1, 2, 3)]
    lengths = {vector.extent(0) for vector in vectors if vector.rank} - {None}
    if len(lengths) > 1 or any(vector.rank not in (1, None) for vector in vectors):
        raise DamageError("its begin, end and strides are not vectors of one length")
    count = (lengths.pop() or 0) if lengths else rank_of(operator.input(0))
    if count > _MASK_BITS:
        raise DamageError(f"its index has {count} entries")

    def chosen(mask: int) -> list[int]:
        return [position for position in range(count) if mask >> position & 1]

    ellipsis, *others = *chosen(options.EllipsisMask()), count
    if len(others) > 1:
        raise DamageError("it has a second ellipsis")
    added = chosen(options.NewAxisMask() & ~options.EllipsisMask())
    dropped = chosen(options.ShrinkAxisMask() & ~options.NewAxisMask() & ~options.EllipsisMask())
    return _Entries(ellipsis, count, added, dropped)


CONVERTERS: dict[str, Converter] = {
    "SLICE": slice_by_size,
    "SPLIT": split,
    "SPLIT_V": split_by_sizes,
    "STRIDED_SLICE": strided_slice,
    "UNPACK": unpack,
}
