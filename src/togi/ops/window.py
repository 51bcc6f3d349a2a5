"""The one calculation of where a sliding window lies, for convolutions and pools alike."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from togi.limits import check_table
from togi.ops.node import Node, require
from togi.ops.patterns import broadcast
from togi.ops.shapes import Shape, checked_shape
from togi.tensor import (
    Axis,
    Expr,
    Extent,
    Index,
    Tensor,
    Within,
    compute,
    constant,
    evaluate,
    maximum,
    position,
)
from togi.tensor.extent import larger


@dataclass(frozen=True)
class Window:
    """A window that slides along one dimension, which has `extent` elements, and stops `count` times.

    With `ceil_mode` the last stop may hang over the end of the padding. That overhang is not padding: no
    average counts it.
    """

    extent: Extent
    size: int
    stride: int
    dilation: int
    pad_before: Extent
    pad_after: Extent
    count: Extent

    def position(self, stop: Index, tap: Index) -> Index:
        """The element under one tap. It lies outside `range(extent)` in padding and in overhang."""
        return stop * self.stride + tap * self.dilation - self.pad_before

    def coverage(self, with_padding: bool) -> Tensor:
        """How many elements the window covers at each stop. Where that does not vary, it is given once."""
        low, high = (-self.pad_before, self.extent + self.pad_after) if with_padding else (0, self.extent)
        anywhere = self.position(Axis(self.count, "stop").index, Axis(self.size, "tap").index)
        if Within(anywhere - low, high - low).holds():
            return constant(np.array([self.size], np.int64))

        def covered(stop: Index) -> Expr:
            overhangs = (
                low - self.position(stop, Index()),
                self.position(stop, Index.of(self.size - 1)) + 1 - high,
            )
            ahead, behind = ((maximum(position(n), 0) + self.dilation - 1) / self.dilation for n in overhangs)
            return maximum(self.size - ahead - behind, 0)

        counts = compute((self.count,), covered, "coverage")
        if counts.symbols:
            return counts
        check_table(int(counts.size))
        (row,) = evaluate([counts])
        return constant(row if np.ptp(row) else row[:1])


class _Geometry(NamedTuple):
    """One dimension as the attributes give it."""

    size: int
    stride: int
    dilation: int
    pad_before: int
    pad_after: int

    @property
    def reach(self) -> int:
        return (self.size - 1) * self.dilation + 1


def covered_counts(windows: Sequence[Window], with_padding: bool) -> Tensor:
    """The divisors of an average, at least 1 and shaped to broadcast to the stops."""
    rows = [window.coverage(with_padding) for window in windows]

    def count(*stops: Index) -> Expr:
        factors = (broadcast(row, [stop]) for row, stop in zip(rows, stops, strict=True))
        return maximum(functools.reduce(Expr.__mul__, factors), 1)

    counts = compute([row.size for row in rows], count, "counts")
    if counts.symbols:
        return counts
    check_table(int(counts.size))
    return constant(evaluate([counts])[0], "counts")


def sliding_windows(node: Node, extents: Shape, kernel: Sequence[int]) -> list[Window]:
    """A window for each spatial dimension of a convolution's or a pool's input."""
    auto_pad = _auto_pad(node)
    windows = []
    for extent, given in zip(extents, _geometries(node, len(extents), kernel), strict=True):
        before: Extent = given.pad_before
        after: Extent = given.pad_after
        if auto_pad.startswith("SAME"):
            count = -(-extent // given.stride)
            before, after = _halves(larger((count - 1) * given.stride + given.reach - extent, 0), auto_pad)
        elif node.flag("ceil_mode"):
            spare = given.pad_after - given.reach + given.stride
            # The last stop is dropped if it would start beyond the last element.
            spare = spare if spare <= 0 else max(spare - given.stride, 0)
            count = -(-(before + extent + spare) // given.stride)
        else:
            count = (before + extent + after - given.reach) // given.stride + 1
        require(count > 0, f"a window of {given.reach} does not fit in {before + extent + after} elements")
        windows.append(Window(extent, given.size, given.stride, given.dilation, before, after, count))
    checked_shape(window.count * window.size for window in windows)
    return windows


def transposed_windows(node: Node, counts: Shape, kernel: Sequence[int]) -> list[Window]:
    """The windows of the convolution that a ConvTranspose reverses. They slide over its *output*."""
    rank, auto_pad = len(counts), _auto_pad(node)
    extras = node.integers("output_padding", [0] * rank)
    require(len(extras) == rank and min(extras) >= 0, f"output_padding must have {rank} counts")
    wanted = node.integers("output_shape", ())[-rank:]
    require(len(wanted) in (0, rank), f"output_shape must have {rank} extents")
    windows = []
    for dimension, given in enumerate(_geometries(node, rank, kernel)):
        count, before = counts[dimension], given.pad_before
        after: Extent = given.pad_after
        full = (count - 1) * given.stride + given.reach + extras[dimension]
        if wanted or auto_pad.startswith("SAME"):
            excess = full - (wanted[dimension] if wanted else count * given.stride)
            # It decides the phase of every output, so it must be a number.
            before = int(_halves(larger(excess, 0), auto_pad)[0])
            after = excess - before
        extent = full - before - after
        require(extent > 0, f"its padding leaves {extent} elements of output")
        windows.append(Window(extent, given.size, given.stride, given.dilation, before, after, count))
    return windows


def _auto_pad(node: Node) -> str:
    # Some exporters write an empty string for the default.
    return node.choice("auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", "") or "NOTSET"


def _geometries(node: Node, rank: int, kernel: Sequence[int]) -> list[_Geometry]:
    require(rank > 0, "its input has no spatial dimension")
    strides, dilations = node.integers("strides", [1] * rank), node.integers("dilations", [1] * rank)
    for name, values in (("kernel_shape", kernel), ("strides", strides), ("dilations", dilations)):
        require(
            len(values) == rank and min(values) > 0, f"{name} {list(values)} must be {rank} positive numbers"
        )
    pads = node.integers("pads", [0] * 2 * rank) if _auto_pad(node) == "NOTSET" else (0,) * 2 * rank
    require(len(pads) == 2 * rank and min(pads) >= 0, f"pads {list(pads)} must be {2 * rank} counts")
    return list(map(_Geometry, kernel, strides, dilations, pads[:rank], pads[rank:]))


def _halves(total: Extent, auto_pad: str) -> tuple[Extent, Extent]:
    before = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
    return before, total - before
