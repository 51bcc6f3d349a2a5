"""Means and average pools of quantised tensors."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from togi.ops.integer.coding import Operand, Result, operand_of, plus, result_of, sum_type
from togi.ops.integer.fixed_point import Multiplier
from togi.ops.integer.rescaling import rescaled
from togi.ops.node import Node, require
from togi.ops.patterns import broadcast, reduced
from togi.ops.reductions import reduced_dimensions, with_kept_dimensions
from togi.ops.registry import operator
from togi.ops.window import Window, sliding_windows
from togi.specs import DType
from togi.tensor import Expr, Index, Tensor, cast, compute, constant, padded, select, sum_over


@operator("togi.ReduceMean")
def reduce_mean(node: Node) -> Tensor:
    dimensions = reduced_dimensions(node)
    return with_kept_dimensions(node, _mean(operand_of(node), dimensions, result_of(node)), dimensions)


@operator("togi.GlobalAveragePool")
def global_average_pool(node: Node) -> Tensor:
    x = operand_of(node)
    return _mean(x, range(2, x.tensor.rank), result_of(node))


@operator("togi.AveragePool")
def average_pool(node: Node) -> Tensor:
    x, y = operand_of(node), result_of(node)
    windows = sliding_windows(node, x.tensor.shape[2:], node.integers("kernel_shape"))
    kernel = [window.size for window in windows]
    coverages = [window.coverage(node.flag("count_include_pad")) for window in windows]
    # Where the count does not vary, a single one broadcasts.
    counts = functools.reduce(np.multiply.outer, [row if np.ptp(row) else row[:1] for row in coverages]).clip(
        1
    )
    dtype = _sum_type(x, math.prod(kernel))
    file_zero_point = x.zero_point - 128 * node.flag("signed")

    def element(*at: Index) -> Expr:
        def under(*taps: Index) -> Expr:
            source = (*at[:2], *map(Window.position, windows, at[2:], taps))
            return cast(padded(x.tensor, source, x.zero_point), dtype)

        total = plus(sum_over(kernel, under), -x.zero_point * math.prod(kernel))
        if y.is_fast or not y.is_coded_as(x):
            return rescaled(total, x.scale / y.scale / counts, y, at)
        # LiteRT averages the integers as the file has them, so its halves round away from their zero.
        count = broadcast(constant(counts.astype(dtype), "counts"), at)
        stored = total + count * file_zero_point
        mean = select(stored < 0, stored - (count >> 1), stored + (count >> 1)) / count
        return y.from_whole(plus(mean, -file_zero_point))

    return compute((*x.tensor.shape[:2], *(window.count for window in windows)), element)


def _mean(x: Operand, dimensions: Sequence[int], y: Result) -> Tensor:
    count = math.prod(x.tensor.shape[dimension] for dimension in dimensions)
    require(count > 0, "there is no mean of no elements")
    dtype, ratio = _sum_type(x, count), x.scale / y.scale

    def finish(total: Expr) -> Expr:
        centred = plus(total, -x.zero_point * count)
        if y.is_fast or dtype.itemsize == 8:
            return rescaled(centred, ratio / count, y)
        return y.from_whole(_divided(Multiplier.of(ratio), count).rounding_twice(centred))

    return reduced("add", x.tensor.shape, dimensions, lambda at: cast(x.tensor[at], dtype), finish)


def _divided(multiplier: Multiplier, count: int) -> Multiplier:
    """LiteRT divides the mantissa, and drops the remainder."""
    shift = min(count.bit_length() - 1, 31 + int(multiplier.exponent))
    return Multiplier((multiplier.mantissa << shift) // count, multiplier.exponent - shift)


def _sum_type(x: Operand, count: int) -> DType:
    return sum_type(count << 8 * x.tensor.dtype.itemsize)
