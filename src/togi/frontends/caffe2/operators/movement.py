"""Operators that copy, join, cut and reorder elements."""

import numpy as np
import onnx_ir as ir

from togi.errors import UnsupportedError
from togi.frontends.caffe2.builder import Builder, known, rank_of, with_rank
from togi.frontends.caffe2.workspace import LENGTHS, Call, Converter
from togi.frontends.source import DamageError

_TO_THE_END = np.iinfo(np.int64).max
_COPIES = ("Alias", "Copy", "CopyCPUToGPU", "CopyGPUToCPU", "EnsureCPUOutput", "StopGradient")


def _axis(op: Call) -> int:
    return op.integer("axis", 3 if op.channels_last else 1)


def _concat(b: Builder, op: Call) -> list[ir.Value]:
    parts, axis = op.all_inputs(), _axis(op)
    if op.flag("add_axis"):
        parts = [b.emit("Unsqueeze", part, [axis]) for part in parts]
    whole = b.emit("Concat", *parts, axis=axis)
    if not op.wants(1):
        return [whole]
    return [whole, b.cast(b.joined(*(b.shape(part, axis, axis + 1 or None) for part in parts)), np.int32)]


def _split(b: Builder, op: Call) -> list[ir.Value]:
    x, axis, count = op.input(0), _axis(op), len(op.outputs)
    if len(op.inputs) > 1 or op.has("split"):
        sizes = op.indices(1, LENGTHS) if len(op.inputs) > 1 else b.joined(*op.integers("split"))
    else:  # Unlike ONNX's equal parts, these must leave nothing over.
        sizes = b.emit("Expand", b.emit("Div", b.shape(x, axis, axis + 1 or None), count), [count])
    parts = b.emit_many("Split", count, x, sizes, axis=axis)
    if (rank := rank_of(x)) is not None:
        parts = [with_rank(part, rank) for part in parts]
    return [b.emit("Squeeze", part, [axis]) for part in parts] if op.flag("add_axis") else parts


def _reshape(b: Builder, op: Call) -> list[ir.Value]:
    x = op.input(0)
    shape = op.indices(1) if len(op.inputs) > 1 else op.integers("shape")
    return [b.emit("Reshape", x, shape), b.shape(x)]


def _transpose(b: Builder, op: Call) -> ir.Value:
    axes = op.integers("axes", [])
    return b.transposed(op.input(0), axes) if axes else b.emit("Transpose", op.input(0))


def _slice(b: Builder, op: Call) -> ir.Value:
    """A negative position counts from one past the end, so -1 is the end itself."""
    if len(op.inputs) == 1:
        limits = [op.integers("starts"), op.integers("ends")]
    else:
        arrays = [array for n in (1, 2) if (array := known(op.indices(n, LENGTHS))) is not None]
        if len(arrays) < 2:
            raise UnsupportedError("with limits that are computed at run time")
        limits = [array.reshape(-1).tolist() for array in arrays]
    starts, ends = ([n if n >= 0 else n + 1 or _TO_THE_END for n in side] for side in limits)
    return b.emit("Slice", op.input(0), starts, ends)


def _gather(b: Builder, op: Call, axis: int = 0) -> ir.Value:
    if op.flag("match_outer"):
        raise UnsupportedError("with match_outer")
    return b.emit("Gather", op.input(0), op.indices(1), axis=op.integer("axis", axis))


def _tile(b: Builder, op: Call) -> ir.Value:
    if len(op.inputs) > 1:
        raise UnsupportedError("with a count that is an input")
    x, axis, tiles = op.input(0), op.integer("axis", 0), op.integer("tiles", 1)
    if tiles < 0:
        raise DamageError(f"it has {tiles} tiles")
    before, after = b.shape(x, 0, axis), b.shape(x, axis)
    repeated = b.emit("Expand", b.reshape(x, before, 1, after), b.joined(before, tiles, after))
    length = b.emit("Mul", b.shape(x, axis, axis + 1 or None), tiles)
    return b.reshape(repeated, before, length, *([] if axis == -1 else [b.shape(x, axis + 1)]))


def _shape(b: Builder, op: Call) -> ir.Value:
    shape = b.emit("Shape", op.input(0))
    return b.emit("Gather", shape, op.integers("axes")) if op.has("axes") else shape


def _dims(op: Call) -> list[int]:
    return sorted(set(op.integers("dims")))


CONVERTERS: dict[str, Converter] = {
    **{kind: lambda b, op: op.stored(0) for kind in _COPIES},
    "BatchGather": lambda b, op: _gather(b, op, axis=1),
    "Concat": _concat,
    "ExpandDims": lambda b, op: b.emit("Unsqueeze", op.input(0), _dims(op)),
    "Flatten": lambda b, op: b.emit("Flatten", op.input(0), axis=op.integer("axis", 1)),
    "FlattenToVec": lambda b, op: b.reshape(op.input(0), -1),
    "Gather": _gather,
    "NCHW2NHWC": lambda b, op: b.transposed(op.input(0), [0, 2, 3, 1]),
    "NHWC2NCHW": lambda b, op: b.transposed(op.input(0), [0, 3, 1, 2]),
    "Reshape": _reshape,
    "ResizeLike": lambda b, op: b.reshape(op.input(0), b.shape(op.input(1))),
    "Shape": _shape,
    "Size": lambda b, op: b.emit("Size", op.input(0)),
    "Slice": _slice,
    "Split": _split,
    "Squeeze": lambda b, op: b.emit("Squeeze", op.input(0), _dims(op)),
    "Tile": _tile,
    "Transpose": _transpose,
}
