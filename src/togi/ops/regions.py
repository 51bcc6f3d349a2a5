"""Operators that pool a box of a picture into a grid of bins.

How much a bin reads depends on its box, so they are routines. A step fills one row of one box's bins, and
the channels come last, so that they share the work of finding a place.
"""

import itertools
from dataclasses import dataclass
from functools import reduce

import numpy as np

from togi.ops.functions import absolute, ceil, floor
from togi.ops.node import Node, require
from togi.ops.patterns import as_value, elementwise, transposed
from togi.ops.registry import operator
from togi.ops.shapes import checked_shape, same_shape
from togi.tensor import (
    Cells,
    Expr,
    Extent,
    Index,
    RoutineBuilder,
    Tensor,
    cast,
    clamp,
    compute,
    literal,
    maximum,
    minimum,
    position,
    select,
    truncate,
)

# Along one side of a bin. No picture needs more, and a wild box must not hold a thread for ever.
_MOST_SAMPLES = 2**13
_TYPICAL_READS = 32


class _Pooling:
    """The routine that both operators fill in."""

    def __init__(self, node: Node, x: Tensor, images: Tensor, bins: tuple[int, ...]) -> None:
        require(min(bins) > 0, f"it cannot pool into {list(bins)} bins")
        require(all(extent > 0 for extent in x.shape[2:]), "there is nothing to sample")
        node.check(
            elementwise(lambda n: (n >= 0) & (n < position(x.shape[0])), images),
            "a batch index is out of range",
        )
        code = self.code = RoutineBuilder("pool_regions", steps=images.size * bins[0])
        self.box = code.variable(code.step / bins[0])
        self.row = code.variable(code.step - self.box * bins[0])
        self.image = code.variable(code.operand(images)[self.box])
        self.is_valid = (self.image >= 0) & (self.image < position(x.shape[0]))
        self.pixels = code.operand(transposed(x, (0, 2, 3, 1)))
        self.bins = code.result(checked_shape((images.size, *bins, x.shape[1])), x.dtype)

    def fill(self, column: Expr, value: Expr) -> None:
        with self.code.loop(self.bins.shape[3]) as channel:
            self.bins[self.box, self.row, column, channel] = value

    def result(self) -> Tensor:
        boxes, rows, columns, channels = self.bins.shape
        (pooled,) = self.code.finish(operations=boxes * rows * columns * channels * _TYPICAL_READS).results
        return transposed(pooled, (0, 3, 1, 2))


@dataclass(frozen=True)
class _Side:
    """Along one dimension, for each box: where it starts, a bin's length, and a bin's number of samples."""

    starts: Tensor
    strides: Tensor
    samples: Tensor

    def taps(self, pooling: _Pooling, bin_: Expr, sample: Expr, extent: Extent) -> list[tuple[Expr, Expr]]:
        """Two positions with their weights. A place within one element of the border moves onto it."""
        code = pooling.code
        start, stride, count = (
            code.operand(x)[pooling.box] for x in (self.starts, self.strides, self.samples)
        )
        dtype = start.dtype
        place = code.variable(
            start + cast(bin_, dtype) * stride + (cast(sample, dtype) + 0.5) * stride / cast(count, dtype)
        )
        near = code.variable((place >= -1) & (place <= as_value(extent, dtype)))
        held = code.variable(select(near, clamp(place, 0, as_value(extent - 1, dtype)), 0))
        low = code.variable(minimum(cast(cast(held, np.int32), np.int64), position(extent - 1)))
        high, past = code.variable(minimum(low + 1, position(extent - 1))), held - floor(held)
        return [(low, code.variable(select(near, 1 - past, 0))), (high, code.variable(past))]


@operator("RoiAlign")
def roi_align(node: Node) -> Tensor:
    x, boxes, images = node.all_inputs()
    require(
        x.rank == 4 and images.rank == 1 and same_shape(boxes.shape, (images.size, 4)),
        f"boxes of {list(boxes.shape)} in images {list(images.shape)} do not suit {list(x.shape)}",
    )
    bins = node.integer("output_height", 1), node.integer("output_width", 1)
    averages = node.choice("mode", "avg", "max") == "avg"
    pooling = _Pooling(node, x, images, bins)
    code, rows, columns = pooling.code, _side(node, boxes, 1, bins[0]), _side(node, boxes, 0, bins[1])
    down, across = (
        code.variable(select(pooling.is_valid, code.operand(side.samples)[pooling.box], 0))
        for side in (rows, columns)
    )
    share = code.variable(1 / cast(maximum(down * across, 1), x.dtype))
    zero = literal(0, x.dtype)
    with code.loop(bins[1]) as column:
        pooling.fill(column, zero if averages else select(down * across > 0, -np.inf, zero))
        with code.loop(down) as i:
            vertical = rows.taps(pooling, pooling.row, i, x.shape[2])
            with code.loop(across) as j:
                corners = [
                    (top, left, code.variable(a * b))
                    for (top, a), (left, b) in itertools.product(
                        vertical, columns.taps(pooling, column, j, x.shape[3])
                    )
                ]
                with code.loop(x.shape[1]) as channel:
                    terms = [
                        w * pooling.pixels[pooling.image, top, left, channel] for top, left, w in corners
                    ]
                    cell = pooling.bins[pooling.box, pooling.row, column, channel]
                    total = reduce(Expr.__add__ if averages else maximum, terms)
                    code.set(cell, cell + total * share if averages else maximum(cell, total))
    return pooling.result()


@operator("MaxRoiPool")
def max_roi_pool(node: Node) -> Tensor:
    """A row of `regions` is an image's number and then a box, whose corners are rounded to whole pixels."""
    x, regions = node.all_inputs()
    bins, scale = node.integers("pooled_shape"), node.real("spatial_scale", 1.0)
    require(
        x.rank == 4 and len(bins) == 2 and same_shape(regions.shape[1:], (5,)),
        f"regions of {list(regions.shape)} in {list(bins)} bins do not suit {list(x.shape)}",
    )
    images = compute(regions.shape[:1], lambda box: truncate(regions[box, 0], np.int64))
    corners = compute((images.size, 4), lambda box, n: _half_away(regions[box, n + 1] * scale))
    pooling = _Pooling(node, x, images, bins)
    code = pooling.code
    top, bottom = _span(pooling, code.operand(corners), 1, pooling.row, bins[0], x.shape[2])
    with code.loop(bins[1]) as column:
        left, right = _span(pooling, code.operand(corners), 0, column, bins[1], x.shape[3])
        has_pixels = code.variable(pooling.is_valid & (top < bottom) & (left < right))
        pooling.fill(column, select(has_pixels, -np.inf, literal(0, x.dtype)))
        with (
            code.when(has_pixels),
            code.loop(top, bottom) as i,
            code.loop(left, right) as j,
            code.loop(x.shape[1]) as channel,
        ):
            cell = pooling.bins[pooling.box, pooling.row, column, channel]
            code.set(cell, maximum(cell, pooling.pixels[pooling.image, i, j, channel]))
    return pooling.result()


def _side(node: Node, boxes: Tensor, first: int, bins: int) -> _Side:
    """Column `first` of `boxes` starts the dimension."""
    mode = node.choice("coordinate_transformation_mode", "half_pixel", "output_half_pixel")
    centred, scale = node.opset >= 16 and mode == "half_pixel", node.real("spatial_scale", 1.0)
    shift, wanted = 0.5 if centred else 0.0, node.integer("sampling_ratio", 0)
    require(wanted <= _MOST_SAMPLES, f"sampling_ratio must be at most {_MOST_SAMPLES}")
    starts = compute(boxes.shape[:1], lambda box: boxes[box, first] * scale - shift)

    def stride(box: Index) -> Expr:
        length = boxes[box, first + 2] * scale - shift - starts[box]
        return (length if centred else maximum(length, 1)) / bins

    strides = compute(starts.shape, stride)
    if wanted > 0:
        return _Side(starts, strides, compute(starts.shape, lambda _: position(wanted)))
    fits = elementwise(lambda length: length <= _MOST_SAMPLES, strides)
    node.check(fits, f"a box is not finite, or its bins are longer than {_MOST_SAMPLES} pixels")
    samples = elementwise(lambda ok, x: select(ok, _whole(ceil(maximum(x, 0))), 0), fits, strides)
    return _Side(starts, strides, samples)


def _span(pooling: _Pooling, corners: Cells, first: int, bin_: Expr, bins: int, extent: Extent) -> list[Expr]:
    """A bin's first pixel along one dimension, and the one after its last."""
    start, dtype = corners[pooling.box, first], corners.dtype
    stride = maximum(corners[pooling.box, first + 2] - start + 1, 1) / bins
    edges = floor(cast(bin_, dtype) * stride), ceil(cast(bin_ + 1, dtype) * stride)
    return [pooling.code.variable(clamp(_whole(edge + start), 0, position(extent))) for edge in edges]


def _whole(x: Expr) -> Expr:
    return cast(truncate(x, np.int32), np.int64)


def _half_away(x: Expr) -> Expr:
    """Rounds as C's `round` does."""
    whole = floor(absolute(x))
    size = select(absolute(x) - whole >= 0.5, whole + 1, whole)
    return select(x < 0, -size, size)
