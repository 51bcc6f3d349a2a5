"""Operators that trade blocks of an image for channels, or for more images."""

import onnx_ir as ir
import tflite

from togi.frontends.source import DamageError
from togi.frontends.tflite.builder import Builder, Converter, Operand, int64s
from togi.frontends.tflite.operators.integers import Integers, Like, rank_of
from togi.frontends.tflite.operators.padding import onnx_pads
from togi.frontends.tflite.operators.widening import widened
from togi.frontends.tflite.records import Operator


def depth_to_space(builder: Builder, operator: Operator) -> ir.Value:
    side = _positive(operator.options(tflite.DepthToSpaceOptions).BlockSize())
    shape = Integers.shape_of(builder, operator.input(0))
    channels = shape[3:] // side**2
    blocks = _reshaped(builder, operator.input(0), shape[:3], [side, side], channels)
    rows = builder.emit("Transpose", blocks, perm=(0, 1, 3, 2, 4, 5))
    return _reshaped(builder, rows, shape[:3] * [1, side, side], channels)


def space_to_depth(builder: Builder, operator: Operator) -> ir.Value:
    side = _positive(operator.options(tflite.SpaceToDepthOptions).BlockSize())
    shape = Integers.shape_of(builder, operator.input(0))
    grid = shape[:3] // [1, side, side]
    rows = _reshaped(builder, operator.input(0), grid[:2], [side], grid[2:], [side], shape[3:])
    blocks = builder.emit("Transpose", rows, perm=(0, 1, 3, 2, 4, 5))
    return _reshaped(builder, blocks, grid, shape[3:] * side**2)


def space_to_batch(builder: Builder, operator: Operator) -> ir.Value:
    """Each place in a block gets a batch of its own."""
    data, block, margins = operator.input(0), *(Integers.of(builder, operator.input(i)) for i in (1, 2))
    sides, shape = rank_of(data) - 2, Integers.shape_of(builder, data)
    pads = onnx_pads(margins)
    padded = builder.emit(
        "Pad", data, Integers.joined(builder, [0], pads[:sides], [0, 0], pads[sides:], [0]).operand
    )
    grid = (shape[1:-1] + pads[:sides] + pads[sides:]) // block
    split = [part[[side]] for side in range(sides) for part in (grid, block)]
    blocks = _reshaped(builder, padded, shape[:1], *split, shape[-1:])
    order = (*range(2, 2 * sides + 1, 2), 0, *range(1, 2 * sides + 2, 2))
    batches = builder.emit("Transpose", blocks, perm=order)
    return _reshaped(builder, batches, shape[:1] * block.product(), grid, shape[-1:])


def batch_to_space(builder: Builder, operator: Operator) -> ir.Value:
    data, block, margins = operator.input(0), *(Integers.of(builder, operator.input(i)) for i in (1, 2))
    sides, shape = rank_of(data) - 2, Integers.shape_of(builder, data)
    images, extents, crops = shape[:1] // block.product(), shape[1:-1] * block, onnx_pads(margins)
    batches = _reshaped(builder, data, block, images, shape[1:])
    order = (sides, *(axis for side in range(sides) for axis in (sides + 1 + side, side)), 2 * sides + 1)
    whole = _reshaped(builder, builder.emit("Transpose", batches, perm=order), images, extents, shape[-1:])
    stops = extents - crops[sides:]
    return builder.emit("Slice", whole, crops[:sides].operand, stops.operand, int64s(range(1, sides + 1)))


def _reshaped(builder: Builder, data: Operand, *parts: Like) -> ir.Value:
    return builder.emit("Reshape", data, Integers.joined(builder, *parts).operand, allowzero=1)


def _positive(side: int) -> int:
    if side < 1:
        raise DamageError(f"its blocks have a side of {side}")
    return side


CONVERTERS: dict[str, Converter] = {
    "BATCH_TO_SPACE_ND": batch_to_space,
    "DEPTH_TO_SPACE": depth_to_space,
    "SPACE_TO_BATCH_ND": widened(space_to_batch),
    "SPACE_TO_DEPTH": space_to_depth,
}
