"""Arithmetic on upright boxes, whose last dimension is left, top, right and bottom."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import onnx_ir as ir

from togi.errors import UnsupportedError
from togi.frontends.caffe2.builder import Builder
from togi.frontends.caffe2.records import Operator

_GREATEST_LOG_GROWTH = math.log(1000 / 16)
# The score of a box that is out of the running.
EXCLUDED = float(np.finfo(np.float32).min)


@dataclass(frozen=True)
class Geometry:
    b: Builder
    inclusive: int
    """1 where a box includes its last pixel, as in Detectron, and is so much longer."""
    corrected: int
    """What `moved` takes off the far corner. The oldest nets were trained without that."""

    @classmethod
    def of(cls, b: Builder, op: Operator) -> Self:
        if op.flag("rotated"):
            raise UnsupportedError("on rotated boxes")
        inclusive = op.flag("legacy_plus_one", True)
        return cls(b, inclusive, inclusive and op.flag("correct_transform_coords", True))

    def sizes_and_centres(self, boxes: ir.Value) -> tuple[ir.Value, ir.Value]:
        b, near = self.b, self.b.columns(boxes, 0, 2)
        sizes = b.emit("Add", b.emit("Sub", b.columns(boxes, 2, 4), near), self.inclusive)
        return sizes, b.emit("Add", near, b.emit("Mul", sizes, 0.5))

    def moved(self, boxes: ir.Value, deltas: ir.Value, image_size: ir.Value) -> ir.Value:
        """The boxes after a regression's `deltas`, clipped to an image's width and height."""
        b = self.b
        sizes, centres = self.sizes_and_centres(boxes)
        centres = b.emit("Add", b.emit("Mul", b.columns(deltas, 0, 2), sizes), centres)
        growth = b.emit("Exp", b.emit("Min", b.columns(deltas, 2, 4), _GREATEST_LOG_GROWTH))
        halves = b.emit("Mul", b.emit("Mul", growth, sizes), 0.5)
        corners = (
            b.emit("Sub", centres, halves),
            b.emit("Sub", b.emit("Add", centres, halves), self.corrected),
        )
        last = b.emit("Sub", image_size, self.inclusive)
        return b.emit("Concat", *(b.emit("Max", b.emit("Min", x, last), 0) for x in corners), axis=-1)

    def survivors(self, boxes: ir.Value, scores: ir.Value, most: int, overlap: float) -> ir.Value:
        """Non-maximum suppression in each row of `scores`. The result's rows are a row and a column of it."""
        b = self.b
        covered = b.emit("Add", boxes, np.array([0, 0, self.inclusive, self.inclusive], np.float32))
        limits = [most if most > 0 else np.iinfo(np.int32).max], np.array([overlap], np.float32)
        rows = b.emit("Unsqueeze", scores, [1])
        triples = b.emit("NonMaxSuppression", covered, rows, *limits, np.array([EXCLUDED], np.float32))
        return b.emit("Gather", triples, [0, 2], axis=1)


def image_size(b: Builder, image_info: ir.Value) -> ir.Value:
    """Width and height, from the last dimension's height, width and scale."""
    return b.emit("Gather", image_info, [1, 0], axis=-1)


def images_and_boxes(b: Builder, regions: ir.Value) -> tuple[ir.Value, ir.Value]:
    """A region is a box, which may be led by the number of its image."""
    padded = b.emit("Pad", regions, [0, 1, 0, 0])
    images = b.cast(b.reshape(b.columns(padded, -5, -4), -1), np.int64)
    return images, b.columns(regions, -4, 5)
