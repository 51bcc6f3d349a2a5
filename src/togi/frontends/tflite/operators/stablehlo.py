"""The StableHLO operators that LiteRT runs, and REDUCE_WINDOW, into which one of them is lowered."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir
import tflite

from togi.errors import UnsupportedError
from togi.frontends.source import DamageError
from togi.frontends.tflite.builder import Builder, Converter, Operand, Stored, int64s, verbatim
from togi.frontends.tflite.calls import call
from togi.frontends.tflite.operators.elementwise import direct
from togi.frontends.tflite.operators.integers import PAST_LAST, Integers, rank_of
from togi.frontends.tflite.operators.padding import dilated, scalar
from togi.frontends.tflite.operators.widening import widened
from togi.frontends.tflite.records import Operator, Tensor
from togi.frontends.tflite.tables import integers, pick


class _Combination(NamedTuple):
    """ONNX's names for one way to combine numbers. Booleans are widened to 0 and 1."""

    of_two: str
    of_many: str


_SUM, _PRODUCT = _Combination("Add", "ReduceSum"), _Combination("Mul", "ReduceProd")
_LEAST, _GREATEST = _Combination("Min", "ReduceMin"), _Combination("Max", "ReduceMax")
_BY_FUNCTION = {
    tflite.ReduceWindowFunction.ADD: _SUM,
    tflite.ReduceWindowFunction.MUL: _PRODUCT,
    tflite.ReduceWindowFunction.MINIMUM: _LEAST,
    tflite.ReduceWindowFunction.MAXIMUM: _GREATEST,
    tflite.ReduceWindowFunction.ALL: _LEAST,
    tflite.ReduceWindowFunction.ANY: _GREATEST,
}
_BY_KIND = {
    **dict.fromkeys(["ADD", "STABLEHLO_ADD"], _SUM),
    **dict.fromkeys(["MUL", "STABLEHLO_MULTIPLY"], _PRODUCT),
    **dict.fromkeys(["MINIMUM", "STABLEHLO_MINIMUM", "LOGICAL_AND"], _LEAST),
    **dict.fromkeys(["MAXIMUM", "STABLEHLO_MAXIMUM", "LOGICAL_OR"], _GREATEST),
}


@verbatim
def composite(builder: Builder, operator: Operator) -> Sequence[Stored]:
    index = operator.options(tflite.StableHLOCompositeOptions).DecompositionSubgraphIndex()
    return call(builder, index, operator.inputs)


def pad(builder: Builder, operator: Operator) -> ir.Value:
    options, fill = operator.options(tflite.StablehloPadOptions), scalar(builder, operator.input(1))
    low, high, interior = _lists(options, "EdgePaddingLow", "EdgePaddingHigh", "InteriorPadding")
    return _padded(builder, operator.input(0), [gap + 1 for gap in interior], low, high, fill)


def reduce_window(builder: Builder, operator: Operator) -> ir.Value:
    if (function := operator.options(tflite.ReduceWindowOptions).ReduceFunction()) not in _BY_FUNCTION:
        raise UnsupportedError(f"with function {function}")
    data, geometry = operator.input(0), [Integers.of(builder, operator.input(i)) for i in (2, 3, 4)]
    start = scalar(builder, operator.input(1))
    return _reduced(
        builder, builder.emit("Identity", data), rank_of(data), geometry, _BY_FUNCTION[function], start
    )


def reduce_padded_window(builder: Builder, operator: Operator) -> ir.Value:
    options, data = operator.options(tflite.StablehloReduceWindowOptions), operator.input(0)
    rank, start = rank_of(data), scalar(builder, operator.input(1))
    if (combination := _combination(builder, options.BodySubgraphIndex())) is None:
        raise DamageError("its body is empty")
    spacing, *geometry = (
        values or [1] * rank
        for values in _lists(options, "BaseDilations", "WindowDimensions", "WindowStrides", "WindowDilations")
    )
    margins = integers(options.PaddingAsNumpy()) or [0, 0] * rank
    padded = _padded(builder, data, spacing, margins[::2], margins[1::2], start)
    return _reduced(
        builder, padded, rank, [Integers(builder, int64s(each)) for each in geometry], combination, start
    )


def gather(builder: Builder, operator: Operator) -> ir.Value:
    """Each window is moved until it lies inside the data."""
    options, data = operator.options(tflite.StablehloGatherOptions), operator.input(0)
    window_axes, collapsed, indexed, sizes = _lists(
        options, "OffsetDims", "CollapsedSliceDims", "StartIndexMap", "SliceSizes"
    )
    shape, positions = Integers.shape_of(builder, data), Integers(builder, int64s(0))
    rank, starts = _starts(builder, operator.input(1), options.IndexVectorDim(), window_axes, indexed)
    places = iter(window_axes)
    for axis, size in enumerate(sizes):
        positions *= shape[axis]
        if axis in starts:
            positions += starts[axis].at_least(0).at_most(shape[axis] - size)
        if axis not in collapsed:
            positions += Integers(builder, int64s(size)).counted().along(next(places, rank), rank)
    return builder.emit("Gather", builder.emit("Reshape", data, int64s([-1])), positions.operand)


def scatter(builder: Builder, operator: Operator) -> ir.Value:
    """An update that falls outside the data goes to a spare element, and is dropped with it."""
    options, (data, indices, updates) = operator.options(tflite.StablehloScatterOptions), operator.inputs
    window_axes, inserted, indexed = _lists(
        options, "UpdateWindowDims", "InsertedWindowDims", "ScatterDimsToOperandDims"
    )
    shape, sizes = Integers.shape_of(builder, data), Integers.shape_of(builder, updates)
    rank, starts = _starts(builder, indices, options.IndexVectorDim(), window_axes, indexed)
    zero = Integers(builder, int64s(0))
    places, positions, is_inside = iter(window_axes), zero, Integers(builder, np.array(True))
    for axis in range(rank_of(data)):
        at = starts.get(axis, zero)
        if axis not in inserted:
            at += sizes[place := next(places, rank)].counted().along(place, rank)
        positions, is_inside = positions * shape[axis] + at, is_inside & (-at < 1) & (at < shape[axis])
    combination = _combination(builder, options.UpdateComputationSubgraphIndex())
    flat = builder.emit(
        "ScatterElements",
        builder.emit("Pad", builder.emit("Reshape", data, int64s([-1])), int64s([1, 0])),
        is_inside.chooses(positions + 1, 0).reshaped(-1).operand,
        builder.emit("Reshape", updates, int64s([-1])),
        reduction="none" if combination is None else combination.of_two.lower(),
    )
    return builder.emit(
        "Reshape", builder.emit("Slice", flat, int64s([1]), int64s([PAST_LAST])), shape.operand
    )


def _starts(
    builder: Builder, indices: Tensor, vector_axis: int, window_axes: Sequence[int], indexed: Sequence[int]
) -> tuple[int, dict[int, Integers]]:
    """The rank of all windows together, and where they start along each axis of the data that is indexed."""
    is_implicit = vector_axis == rank_of(indices)
    starts, vectors = {}, builder.indices(indices)
    for entry, axis in enumerate(indexed):
        start = vectors if is_implicit else builder.emit("Gather", vectors, int64s(entry), axis=vector_axis)
        starts[axis] = Integers(
            builder, builder.emit("Unsqueeze", start, int64s(window_axes)) if window_axes else start
        )
    return rank_of(indices) - (not is_implicit) + len(window_axes), starts


def _padded(
    builder: Builder,
    data: Tensor,
    spacing: Sequence[int],
    low: Sequence[int],
    high: Sequence[int],
    fill: Operand,
) -> ir.Value:
    spread = dilated(builder, data, Integers(builder, int64s(spacing)), fill)
    return builder.emit("Pad", spread, int64s([*low, *high]), fill)


def _reduced(
    builder: Builder,
    data: ir.Value,
    rank: int,
    geometry: Sequence[Integers],
    way: _Combination,
    start: Operand,
) -> ir.Value:
    """One axis at a time. `geometry` is the windows' sizes, strides and dilations."""
    shape = Integers(builder, builder.emit("Shape", data))
    for axis in range(rank):
        size, stride, dilation = (each[axis] for each in geometry)
        if not size.known == stride.known == 1:
            stops = ((shape[axis] - (size - 1) * dilation - 1 + stride).at_least(0) // stride).counted()
            sources = (stops * stride).along(0, 2) + size.counted() * dilation
            windows = builder.emit("Gather", data, sources.operand, axis=axis)
            data = builder.emit(way.of_many, windows, int64s([axis + 1]), keepdims=0)
    return builder.emit(way.of_two, data, start)


def _combination(builder: Builder, index: int) -> _Combination | None:
    """What a subgraph does with its two inputs. None if it only returns the second."""
    kinds = [each.kind for each in pick(builder.conversion.file.subgraphs, index, "subgraph").operators]
    if len(kinds) > 1 or not _BY_KIND.keys() >= set(kinds):
        raise UnsupportedError(f"with a body of {', '.join(kinds)}")
    return _BY_KIND[kinds[0]] if kinds else None


def _lists(options: Any, *fields: str) -> list[list[int]]:
    return [integers(getattr(options, f"{field}AsNumpy")()) for field in fields]


_ON_ANY_TYPE: dict[str, Converter] = {
    "REDUCE_WINDOW": reduce_window,
    "STABLEHLO_ADD": direct("Add", arity=2),
    "STABLEHLO_AND": direct("BitwiseAnd", arity=2),
    "STABLEHLO_MAXIMUM": direct("Max", arity=2),
    "STABLEHLO_MINIMUM": direct("Min", arity=2),
    "STABLEHLO_MULTIPLY": direct("Mul", arity=2),
    "STABLEHLO_PAD": pad,
    "STABLEHLO_REDUCE_WINDOW": reduce_padded_window,
    "STABLEHLO_SCATTER": scatter,
}
CONVERTERS: dict[str, Converter] = {
    **{kind: widened(converter, booleans_from=0) for kind, converter in _ON_ANY_TYPE.items()},
    "STABLEHLO_COMPOSITE": composite,
    "STABLEHLO_GATHER": gather,
}
