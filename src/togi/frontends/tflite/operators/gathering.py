"""Operators that read at indices, or find them."""

from collections.abc import Sequence

import onnx_ir as ir
import tflite

from togi.frontends.source import DamageError
from togi.frontends.tflite.builder import Builder, Converter, int64s
from togi.frontends.tflite.operators.integers import Integers, rank_of
from togi.frontends.tflite.operators.widening import widened
from togi.frontends.tflite.records import Operator


def gather(builder: Builder, operator: Operator) -> ir.Value:
    options, data, indices = operator.options(tflite.GatherOptions), operator.input(0), operator.input(1)
    positions = indices if indices.dtype == ir.DataType.INT32 else builder.indices(indices)
    if options.BatchDims() == 0:
        return builder.emit("Gather", data, positions, axis=options.Axis())
    rank, index_rank = rank_of(data), rank_of(indices)
    axis = options.Axis() + rank * (options.Axis() < 0)
    batch = options.BatchDims() + index_rank * (options.BatchDims() < 0)
    if not 0 <= batch <= min(axis, index_rank) or axis >= rank:
        raise DamageError(f"axis {options.Axis()} does not suit {options.BatchDims()} batch dimensions")
    # GatherND indexes the axis that follows the batch, so those between the two make way.
    between, found = axis - batch, index_rank - batch
    rows = builder.emit("Transpose", data, perm=_swapped(batch, between, 1, rank))
    column = builder.emit("Unsqueeze", builder.indices(indices), int64s([-1]))
    picked = builder.emit("GatherND", rows, column, batch_dims=batch)
    return builder.emit("Transpose", picked, perm=_swapped(batch, found, between, rank - 1 + found))


def _swapped(start: int, first: int, second: int, rank: int) -> list[int]:
    """The order in which two neighbouring runs of axes, of these lengths, change places."""
    middle, stop = start + first, start + first + second
    return [*range(start), *range(middle, stop), *range(start, middle), *range(stop, rank)]


def gather_nd(builder: Builder, operator: Operator) -> ir.Value:
    return builder.emit("GatherND", operator.input(0), builder.indices(operator.input(1)))


def embedding_lookup(builder: Builder, operator: Operator) -> ir.Value:
    return builder.emit("Gather", operator.input(1), operator.input(0))


def where(builder: Builder, operator: Operator) -> ir.Value:
    is_set = builder.emit("Cast", operator.input(0), to=ir.DataType.BOOL)
    return builder.emit("Transpose", builder.emit("NonZero", is_set))


def top_k(builder: Builder, operator: Operator) -> Sequence[ir.Value]:
    k = Integers.of(builder, operator.input(1)).reshaped(1)
    values, positions = builder.emit_many("TopK", 2, operator.input(0), k.operand)
    return values, builder.emit("Cast", positions, to=operator.outputs[1].dtype)


def unique(builder: Builder, operator: Operator) -> Sequence[ir.Value]:
    """In the order in which they first appear."""
    data = operator.input(0)
    # Of the integers, ONNX Runtime takes only some here.
    wide = builder.emit("Cast", data, to=ir.DataType.INT64 if data.dtype.is_integer() else data.dtype)
    values, _, classes = builder.emit_many("Unique", 3, wide, sorted=0)
    return builder.emit("Cast", values, to=data.dtype), builder.emit(
        "Cast", classes, to=operator.outputs[1].dtype
    )


CONVERTERS: dict[str, Converter] = {
    "EMBEDDING_LOOKUP": embedding_lookup,
    "GATHER": gather,
    "GATHER_ND": gather_nd,
    "TOPK_V2": widened(top_k),
    "UNIQUE": unique,
    "WHERE": where,
}
