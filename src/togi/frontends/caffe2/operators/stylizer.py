"""The first and last operators of the mobile style-transfer nets, which take and give BGRA bytes."""

import numpy as np
import onnx_ir as ir

from togi.frontends.caffe2.builder import Builder, imply_rank
from togi.frontends.caffe2.workspace import Call, Converter
from togi.frontends.source import DamageError

_LONGEST_NOISE = 2**24


def _preprocess(b: Builder, op: Call) -> ir.Value:
    colours = b.cast(b.columns(imply_rank(op.feed(0, [np.uint8]), 4), 0, 3), np.float32)
    centred = b.emit("Sub", colours, b.reshape(op.weights(1), 3))
    if op.real("noise_std", 10):
        centred = b.emit("Add", centred, _noise(b, op, b.shape(centred, 1)))
    return b.transposed(centred, [0, 3, 1, 2])


def _noise(b: Builder, op: Call, shape: ir.Value) -> ir.Value:
    """A short run of numbers repeats over the picture. It is drawn once, so that a video does not flicker."""
    if not 0 < (period := op.integer("noise_size", 491)) <= _LONGEST_NOISE:
        raise DamageError(f"its noise_size is {period}")
    run = np.random.default_rng(0).normal(0, op.real("noise_std", 10), period).astype(np.float32)
    places = b.emit("Mod", b.positions(b.emit("ReduceProd", shape)), period)
    return b.reshape(b.emit("Gather", run, places), shape)


def _deprocess(b: Builder, op: Call) -> ir.Value:
    colours = b.emit("Add", b.transposed(op.input(0), [0, 2, 3, 1]), b.reshape(op.weights(1), 3))
    opaque = b.emit("Pad", b.emit("Clip", colours, 0, 255), [0, 0, 0, 0, 0, 0, 0, 1], 255)
    return b.cast(opaque, np.uint8)


CONVERTERS: dict[str, Converter] = {
    "BRGNCHWCToPackedInt8BGRAStylizerDeprocess": _deprocess,
    "PackedInt8BGRANHWCToNCHWCStylizerPreprocess": _preprocess,
}
