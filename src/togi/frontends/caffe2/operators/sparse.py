"""The operators of recommendation models, whose rows come in segments that a vector of lengths marks out."""

from collections.abc import Callable

import numpy as np
import onnx_ir as ir

from togi.errors import UnsupportedError
from togi.frontends.caffe2.builder import Builder, constant, dtype_of, known
from togi.frontends.caffe2.workspace import LENGTHS, Call, Converter
from togi.frontends.source import DamageError

# The rows of an operator's table that some indices select, as real numbers.
_Lookup = Callable[[Builder, Call, ir.Value], ir.Value]


def _segments(b: Builder, lengths: ir.Value, count: ir.Value) -> ir.Value:
    """For each of `count` rows, the number of its segment: how many have ended before it."""
    ends = b.emit("CumSum", lengths, 0)
    ended = _summed_into(b, b.emit("Add", count, 1), ends, b.full(np.int64(1), b.shape(ends)))
    return b.emit("Slice", b.emit("CumSum", ended, 0), [0], [-1])


def _summed_into(b: Builder, count: ir.Value, places: ir.Value, rows: ir.Value) -> ir.Value:
    zeros = b.full(np.zeros((), dtype_of(rows)), count, b.shape(rows, 1))
    return b.emit("ScatterND", zeros, b.emit("Unsqueeze", places, [1]), rows, reduction="add")


def _segment_totals(b: Builder, rows: ir.Value, lengths: ir.Value, averages: bool) -> ir.Value:
    totals = _summed_into(b, b.shape(lengths), _segments(b, lengths, b.shape(rows, 0, 1)), rows)
    if not averages:
        return totals
    return b.emit("Div", totals, b.aligned(b.cast(b.emit("Max", lengths, 1), dtype_of(rows)), totals, 0))


def _embedding_bag(lookup: _Lookup, reduction: str) -> Converter:
    def convert(b: Builder, op: Call) -> ir.Value:
        first = 2 if reduction == "WeightedSum" else 1
        rows = lookup(b, op, op.indices(first))
        if reduction == "WeightedSum":
            rows = b.emit("Mul", rows, b.aligned(op.input(1), rows, 0))
        return _segment_totals(b, rows, op.indices(first + 1, LENGTHS), averages=reduction == "Mean")

    return convert


def _plain_rows(b: Builder, op: Call, indices: ir.Value) -> ir.Value:
    return b.cast(b.emit("Gather", op.input(0), indices), np.float32)


def _byte_rows(b: Builder, op: Call, indices: ir.Value) -> ir.Value:
    return _decoded(b, op.weights(0, [np.uint8]), op.weights(len(op.inputs) - 1), indices)


def _fused_rows(bits: int) -> _Lookup:
    """Each row ends with its scale and bias. Of two codes in a byte, the low one is first."""

    def lookup(b: Builder, op: Call, indices: ir.Value) -> ir.Value:
        if (table := known(op.weights(0, [np.uint8]))) is None:
            raise UnsupportedError("with a table that is not constant")
        if table.dtype != np.uint8 or table.ndim != 2 or table.shape[1] <= bits:
            raise DamageError(f"its table of {table.dtype} {list(table.shape)} has no fused rows")
        codes, ending = table[:, :-bits], np.ascontiguousarray(table[:, -bits:])
        if bits == 4:
            codes = np.stack([codes & 15, codes >> 4], axis=-1).reshape(len(table), -1)
        parameters = ending.view(f"<f{bits // 2}").astype(np.float32)
        return _decoded(b, constant(np.ascontiguousarray(codes)), constant(parameters), indices)

    return lookup


def _decoded(b: Builder, codes: ir.Value, parameters: ir.Value, indices: ir.Value) -> ir.Value:
    rows, pairs = b.cast(b.emit("Gather", codes, indices), np.float32), b.emit("Gather", parameters, indices)
    return b.emit("Add", b.emit("Mul", rows, b.columns(pairs, 0, 1)), b.columns(pairs, 1, 2))


def _lengths_to_ranges(b: Builder, op: Call) -> ir.Value:
    lengths = b.emit("Unsqueeze", op.input(0, LENGTHS), [1])
    return b.emit("Concat", b.emit("CumSum", lengths, 0, exclusive=1), lengths, axis=1)


def _places(b: Builder, lengths: ir.Value) -> tuple[ir.Value, ir.Value]:
    """For each row that `lengths` count, its segment and its place in that."""
    count = b.emit("ReduceSum", lengths, [0])
    segments, starts = _segments(b, lengths, count), b.emit("CumSum", lengths, 0, exclusive=1)
    return segments, b.emit("Sub", b.positions(count), b.emit("Gather", starts, segments))


def _gather_ranges(b: Builder, op: Call) -> list[ir.Value]:
    data, ranges = op.input(0), op.indices(1, LENGTHS)
    starts, lengths = (b.emit("Gather", ranges, column, axis=2) for column in (0, 1))
    segments, places = _places(b, b.reshape(lengths, -1))
    indices = b.emit("Add", b.emit("Gather", b.reshape(starts, -1), segments), places)
    return [b.emit("Gather", data, indices), b.cast(b.emit("ReduceSum", lengths, [1], keepdims=0), np.int32)]


def _sparse_to_dense(b: Builder, op: Call) -> ir.Value:
    indices, rows = op.indices(0), op.input(1)
    if (stated := op.integer("output_first_dim", 0)) > 0:
        count = b.joined(stated)
    elif len(op.inputs) > 2:
        count = b.shape(op.input(2), 0, 1)
    else:
        count = b.emit("Add", b.emit("ReduceMax", indices, [0]), 1)
    return _summed_into(b, count, indices, rows)


def _batch_sparse_to_dense(b: Builder, op: Call) -> ir.Value:
    lengths, indices, values = op.indices(0), op.indices(1), op.input(2)
    width = b.shape(op.input(3), 1, 2) if len(op.inputs) > 3 else op.integer("dense_last_dim")
    dense = b.full(np.array(op.real("default_value", 0), dtype_of(values)), b.shape(lengths), width)
    places = [b.emit("Unsqueeze", x, [1]) for x in (_segments(b, lengths, b.shape(indices)), indices)]
    return b.emit("ScatterND", dense, b.emit("Concat", *places, axis=1), values)


def _sparse_to_dense_mask(b: Builder, op: Call) -> list[ir.Value]:
    """Of several values for one of the mask's identifiers, the last wins."""
    indices, values = op.indices(0), op.input(1)
    default, count = op.input(2, [dtype_of(values).type]), b.shape(indices)
    matches = b.emit("Equal", np.array(op.integers("mask"), np.int64)[:, None], indices)
    if len(op.inputs) > 3:
        lengths = op.indices(3, LENGTHS)
        examples = b.reshape(b.positions(b.shape(lengths)), -1, 1, 1)
        matches = b.emit("And", matches, b.emit("Equal", examples, _segments(b, lengths, count)))
    # Row 0 is the default, and the values follow it.
    rows = b.emit("Concat", b.reshape(default, 1, b.shape(values, 1)), values, axis=0)
    offers = b.emit("Where", matches, b.emit("Add", b.positions(count), 1), 0)
    chosen = b.emit("Max", b.emit("ReduceMax", offers, [-1], keepdims=0), 0)
    return [b.emit("Gather", rows, chosen), b.emit("Greater", chosen, 0)]


def _fill_examples(b: Builder, op: Call) -> ir.Value:
    """The rows go, in order, to the examples whose indicator is set. The others get zeros."""
    rows, is_set = op.input(0), b.cast(b.cast(op.input(1, LENGTHS), np.bool_), np.int64)
    zeros = b.full(np.zeros((), dtype_of(rows)), 1, b.shape(rows, 1))
    places = b.emit("Mul", b.emit("CumSum", is_set, 0), is_set)
    return b.emit("Gather", b.emit("Concat", zeros, rows, axis=0), places)


_TABLES: dict[str, _Lookup] = {
    "": _plain_rows,
    "8BitsRowwise": _byte_rows,
    "Fused4BitRowwise": _fused_rows(4),
    "Fused8BitRowwise": _fused_rows(8),
}

CONVERTERS: dict[str, Converter] = {
    **{
        f"SparseLengths{reduction}{table}": _embedding_bag(lookup, reduction)
        for reduction in ("Mean", "Sum", "WeightedSum")
        for table, lookup in _TABLES.items()
    },
    "BatchSparseToDense": _batch_sparse_to_dense,
    "FillExamplesWithIndicator": _fill_examples,
    "GatherRanges": _gather_ranges,
    "LengthsMean": lambda b, op: _segment_totals(b, op.input(0), op.indices(1, LENGTHS), averages=True),
    "LengthsRangeFill": lambda b, op: b.cast(_places(b, op.indices(0, LENGTHS))[1], np.int32),
    "LengthsSum": lambda b, op: _segment_totals(b, op.input(0), op.indices(1, LENGTHS), averages=False),
    "LengthsToRanges": _lengths_to_ranges,
    "SparseToDense": _sparse_to_dense,
    "SparseToDenseMask": _sparse_to_dense_mask,
}
