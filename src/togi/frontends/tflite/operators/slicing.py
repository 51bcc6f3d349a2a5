"""Operators that take parts of a tensor."""

from collections.abc import Sequence
from types import EllipsisType

import numpy as np
import onnx_ir as ir
import tflite

from togi.errors import UnsupportedError
from togi.frontends.source import DamageError
from togi.frontends.tflite.builder import Builder, Converter, int64s
from togi.frontends.tflite.records import Operator

# ONNX clamps a slice's bounds, so these reach either end of an axis of any length.
_PAST_LAST = int(np.iinfo(np.int64).max)
_BEFORE_FIRST = int(np.iinfo(np.int64).min)

_IndexEntry = int | slice | EllipsisType | None


def split(builder: Builder, operator: Operator) -> Sequence[ir.Value]:
    axis, count = builder.constant(operator.input(0)).item(), len(operator.outputs)
    return builder.emit_many("Split", count, operator.input(1), axis=axis, num_outputs=count)


def unpack(builder: Builder, operator: Operator) -> Sequence[ir.Value]:
    axis, count = operator.options(tflite.UnpackOptions).Axis(), len(operator.outputs)
    layers = builder.emit_many("Split", count, operator.input(0), axis=axis, num_outputs=count)
    return [builder.emit("Squeeze", layer, int64s([axis])) for layer in layers]


def gather(builder: Builder, operator: Operator) -> ir.Value:
    options = operator.options(tflite.GatherOptions)
    if options.BatchDims() != 0:
        raise UnsupportedError("with batch dimensions")
    return builder.emit("Gather", operator.input(0), operator.input(1), axis=options.Axis())


def gather_nd(builder: Builder, operator: Operator) -> ir.Value:
    return builder.emit("GatherND", operator.input(0), builder.indices(operator.input(1)))


def slice_by_size(builder: Builder, operator: Operator) -> ir.Value:
    begin, size = (int64s(builder.constant(operator.input(position))) for position in (1, 2))
    return builder.emit("Slice", operator.input(0), begin, np.where(size < 0, _PAST_LAST, begin + size))


def strided_slice(builder: Builder, operator: Operator) -> ir.Value:
    """NumPy's basic indexing, as a Slice, a Squeeze for integer indices and an Unsqueeze for new axes."""
    index = _numpy_index(builder, operator)
    of_input = _by_axis([entry for entry in index if entry is not None])
    of_output = _by_axis([entry for entry in index if not isinstance(entry, int)])
    if of_input:
        starts, ends, steps = map(int64s, zip(*map(_bounds, of_input.values()), strict=True))
        result = builder.emit("Slice", operator.input(0), starts, ends, int64s(list(of_input)), steps)
    else:
        result = builder.emit("Identity", operator.input(0))
    if dropped := [axis for axis, entry in of_input.items() if isinstance(entry, int)]:
        result = builder.emit("Squeeze", result, int64s(dropped))
    if added := [axis for axis, entry in of_output.items() if entry is None]:
        result = builder.emit("Unsqueeze", result, int64s(added))
    return result


def _numpy_index(builder: Builder, operator: Operator) -> list[_IndexEntry]:
    options = operator.options(tflite.StridedSliceOptions)
    begins, ends, strides = (builder.constant(operator.input(i)).ravel().tolist() for i in (1, 2, 3))
    index: list[_IndexEntry] = []
    for position, (begin, end, stride) in enumerate(zip(begins, ends, strides, strict=True)):
        bit = 1 << position
        if options.EllipsisMask() & bit:
            index.append(...)
        elif options.NewAxisMask() & bit:
            index.append(None)
        elif options.ShrinkAxisMask() & bit:
            index.append(0 if options.BeginMask() & bit else begin)
        else:
            start = None if options.BeginMask() & bit else begin
            stop = begin + end if options.Offset() else end
            index.append(slice(start, None if options.EndMask() & bit else stop, stride))
    return index


def _by_axis(index: list[_IndexEntry]) -> dict[int, _IndexEntry]:
    """Axes after an ellipsis are counted from the end, so that the rank need not be known."""
    ellipsis = index.index(...) if ... in index else len(index)
    return {i if i < ellipsis else i - len(index): entry for i, entry in enumerate(index) if i != ellipsis}


def _bounds(entry: _IndexEntry) -> tuple[int, int, int]:
    """The start, end and step of ONNX's Slice."""
    if isinstance(entry, int):
        return entry, (entry + 1) or _PAST_LAST, 1
    if not isinstance(entry, slice) or entry.step == 0:
        raise DamageError("it has a second ellipsis or a stride of zero")
    first, beyond = (0, _PAST_LAST) if entry.step > 0 else (-1, _BEFORE_FIRST)
    start = first if entry.start is None else entry.start
    end = beyond if entry.stop is None else entry.stop
    return start, end, entry.step


CONVERTERS: dict[str, Converter] = {
    "GATHER": gather,
    "GATHER_ND": gather_nd,
    "SLICE": slice_by_size,
    "SPLIT": split,
    "STRIDED_SLICE": strided_slice,
    "UNPACK": unpack,
}
