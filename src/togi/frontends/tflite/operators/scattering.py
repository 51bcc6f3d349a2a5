"""Operators that write at indices: into zeros, into segments, along a diagonal or over a part of a tensor."""

import numpy as np
import onnx_ir as ir
import tflite

from togi.frontends.tflite.builder import Builder, Converter, Operand, int64s
from togi.frontends.tflite.operators.integers import Integers, filled, rank_of
from togi.frontends.tflite.operators.padding import scalar
from togi.frontends.tflite.operators.widening import widened
from togi.frontends.tflite.records import Operator
from togi.specs import Array, DType


def scatter_nd(builder: Builder, operator: Operator) -> ir.Value:
    indices, updates, shape = map(operator.input, range(3))
    zeros = filled(builder, Integers.of(builder, shape), np.zeros((), updates.real_dtype))
    return builder.emit("ScatterND", zeros, builder.indices(indices), updates, reduction="add")


def sparse_to_dense(builder: Builder, operator: Operator) -> ir.Value:
    """For a vector, the indices may be a vector or a scalar. One value may serve for all."""
    indices, shape, values, default = map(operator.input, range(4))
    places = Integers.of(builder, indices)
    rows = places.operand if indices.rank == 2 else places.reshaped(-1, 1).operand
    background = builder.emit("Expand", scalar(builder, default), builder.indices(shape))
    updates = builder.emit("Expand", values, builder.emit("Shape", rows, end=1))
    return builder.emit("ScatterND", background, rows, updates)


def segment_sum(builder: Builder, operator: Operator) -> ir.Value:
    data, segments = operator.input(0), Integers.of(builder, operator.input(1))
    count = Integers.joined(builder, [-1], segments)[-1:] + 1  # They are sorted.
    shape = Integers.joined(builder, count, Integers.shape_of(builder, data)[1:])
    return _into_segments(builder, data, segments, shape, "add", np.zeros((), data.real_dtype))


def unsorted_segment(reduction: str) -> Converter:
    def convert(builder: Builder, operator: Operator) -> ir.Value:
        data, segments = operator.input(0), Integers.of(builder, operator.input(1))
        count = Integers.of(builder, operator.input(2)).reshaped(1)
        # What has a negative segment goes into a spare one, and is dropped with it.
        shape = Integers.joined(
            builder, count + 1, Integers.shape_of(builder, data)[rank_of(operator.input(1)) :]
        )
        start = _neutral(reduction, data.real_dtype)
        result = _into_segments(builder, data, segments.at_least(-1) + 1, shape, reduction, start)
        return builder.emit("Slice", result, int64s([1]), (count + 1).operand)

    return convert


def embedding_lookup_sparse(builder: Builder, operator: Operator) -> ir.Value:
    """Weighted sums of rows of a table. All but the last coordinate of an entry say which sum it joins."""
    emit = builder.emit
    rows, coordinates, dense_shape, weights, table = map(operator.input, range(5))
    places = emit("Slice", builder.indices(coordinates), *map(int64s, ([0], [-1], [1])))
    sums_shape, row_axes = Integers.of(builder, dense_shape)[:-1], rank_of(table) - 1

    def summed(terms: ir.Value) -> ir.Value:
        shape = Integers.joined(builder, sums_shape, Integers(builder, emit("Shape", terms, start=1)))
        zeros = filled(builder, shape, np.zeros((), np.float32))
        return emit("ScatterND", zeros, places, terms, reduction="add")

    column = emit("Unsqueeze", weights, int64s(range(1, row_axes + 1)))
    sums = summed(emit("Mul", emit("Gather", table, rows), column))
    match operator.options(tflite.EmbeddingLookupSparseOptions).Combiner():
        case tflite.CombinerType.MEAN:
            divisors = summed(column)
        case tflite.CombinerType.SQRTN:
            divisors = emit("Sqrt", summed(emit("Mul", column, column)))
        case _:
            return sums
    return emit("Where", emit("Equal", divisors, np.zeros((), np.float32)), sums, emit("Div", sums, divisors))


def matrix_diag(builder: Builder, operator: Operator) -> ir.Value:
    diagonal = operator.input(0)
    positions = Integers.shape_of(builder, diagonal)[-1].counted()
    is_diagonal = positions.along(0, 2).equals(positions).operand
    row = builder.emit("Unsqueeze", diagonal, int64s([-2]))
    return builder.emit("Where", is_diagonal, row, np.zeros((), diagonal.real_dtype))


def matrix_set_diag(builder: Builder, operator: Operator) -> ir.Value:
    matrices, diagonal = operator.input(0), operator.input(1)
    shape = Integers.shape_of(builder, matrices)
    rows, columns = shape[-2].counted(), shape[-1].counted()
    # A wide matrix has more columns than its diagonal has elements.
    full_row = builder.emit("Gather", diagonal, columns.at_most(shape[-2] - 1).operand, axis=-1)
    is_diagonal = rows.along(0, 2).equals(columns).operand
    return builder.emit("Where", is_diagonal, builder.emit("Unsqueeze", full_row, int64s([-2])), matrices)


def dynamic_update_slice(builder: Builder, operator: Operator) -> ir.Value:
    """Each element works out whether the update covers it, so the start may change from call to call."""
    data, update, rank = operator.input(0), operator.input(1), rank_of(operator.input(0))
    shape, sizes = Integers.shape_of(builder, data), Integers.shape_of(builder, update)
    starts = Integers.of(builder, operator.input(2)).at_least(0).at_most(shape - sizes)
    spread, is_covered = builder.emit("Identity", update), Integers(builder, np.array(True))
    for axis in range(rank):
        if data.extent(axis) is None or data.extent(axis) != update.extent(axis):
            offsets = shape[axis].counted() - starts[axis]
            sources = offsets.at_least(0).at_most(sizes[axis] - 1)
            spread = builder.emit("Gather", spread, sources.operand, axis=axis)
            is_covered &= offsets.equals(sources).along(axis, rank)
    return builder.emit("Where", is_covered.operand, spread, data)


def _into_segments(
    builder: Builder, data: Operand, segments: Integers, shape: Integers, reduction: str, start: Array
) -> ir.Value:
    column = builder.emit("Unsqueeze", segments.operand, int64s([-1]))
    return builder.emit("ScatterND", filled(builder, shape, start), column, data, reduction=reduction)


def _neutral(reduction: str, dtype: DType) -> Array:
    """What an empty segment gets."""
    limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    return np.array({"add": 0, "mul": 1, "max": limits.min, "min": limits.max}[reduction], dtype)


CONVERTERS: dict[str, Converter] = {
    "DYNAMIC_UPDATE_SLICE": widened(dynamic_update_slice, booleans_from=0),
    "EMBEDDING_LOOKUP_SPARSE": embedding_lookup_sparse,
    "MATRIX_DIAG": widened(matrix_diag),
    "MATRIX_SET_DIAG": widened(matrix_set_diag),
    "SCATTER_ND": scatter_nd,
    "SEGMENT_SUM": segment_sum,
    "SPARSE_TO_DENSE": sparse_to_dense,
    "UNSORTED_SEGMENT_MAX": unsorted_segment("max"),
    "UNSORTED_SEGMENT_MIN": unsorted_segment("min"),
    "UNSORTED_SEGMENT_PROD": unsorted_segment("mul"),
    "UNSORTED_SEGMENT_SUM": unsorted_segment("add"),
}
