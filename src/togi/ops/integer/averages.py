"""Means and average pools of quantised tensors."""

import math
from collections.abc import Sequence

import numpy as np

from togi.ops.integer.coding import Operand, Result, operand_of, plus, result_of, sum_type
from togi.ops.integer.fixed_point import Multiplier
from togi.ops.integer.rescaling import ratios_over, rescaled
from togi.ops.node import Node, require
from togi.ops.patterns import as_type, as_value, broadcast, reduced
from togi.ops.reductions import reduced_dimensions, with_kept_dimensions
from togi.ops.registry import operator
from togi.ops.window import Window, covered_counts, sliding_windows
from togi.specs import DType
from togi.tensor import (
    Constant,
    Expr,
    Extent,
    Index,
    Symbolic,
    Tensor,
    cast,
    compute,
    constant,
    lengths,
    padded,
    select,
    sum_over,
)
from togi.tensor.extent import pin, product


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
    counts = covered_counts(windows, node.flag("count_include_pad"))
    is_rescaled = y.is_fast or not y.is_coded_as(x)
    if is_rescaled and not y.is_fast:
        pin(counts.symbols)  # A multiplier in fixed point is worked out at compile time.
    dtype = _sum_type(x, math.prod(kernel))
    file_zero_point = x.zero_point - 128 * node.flag("signed")

    def element(*at: Index) -> Expr:
        def under(*taps: Index) -> Expr:
            source = (*at[:2], *map(Window.position, windows, at[2:], taps))
            return cast(padded(x.tensor, source, x.zero_point), dtype)

        total = plus(sum_over(kernel, under), -x.zero_point * math.prod(kernel))
        if is_rescaled and isinstance(counts, Constant):
            return rescaled(total, x.scale / y.scale / counts.values, y, at)
        if is_rescaled:
            return y.from_real(
                cast(total, np.float32) * broadcast(ratios_over(x.scale / y.scale, counts), at)
            )
        # LiteRT averages the integers as the file has them, so its halves round away from their zero.
        count = broadcast(_in_type(counts, dtype), at)
        stored = total + count * file_zero_point
        mean = select(stored < 0, stored - (count >> 1), stored + (count >> 1)) / count
        return y.from_whole(plus(mean, -file_zero_point))

    return compute((*x.tensor.shape[:2], *(window.count for window in windows)), element)


def _in_type(counts: Tensor, dtype: DType) -> Tensor:
    """A constant stays one, so that a single count becomes a literal."""
    return (
        constant(counts.values.astype(dtype), "counts")
        if isinstance(counts, Constant)
        else as_type(counts, dtype)
    )


def _mean(x: Operand, dimensions: Sequence[int], y: Result) -> Tensor:
    count = product(x.tensor.shape[dimension] for dimension in dimensions)
    require(count > 0, "there is no mean of no elements")
    dtype, ratio = _sum_type(x, count), x.scale / y.scale

    def finish(total: Expr) -> Expr:
        if isinstance(count, Symbolic) and y.is_fast:
            centred = total - as_value(x.zero_point * count, dtype)
            return y.from_real(cast(centred, np.float32) * ratios_over(ratio, lengths([count]))[0])
        centred = plus(total, -x.zero_point * int(count))
        if y.is_fast or dtype.itemsize == 8:
            return rescaled(centred, ratio / int(count), y)
        return y.from_whole(_divided(Multiplier.of(ratio), int(count)).rounding_twice(centred))

    return reduced("add", x.tensor.shape, dimensions, lambda at: cast(x.tensor[at], dtype), finish)


def _divided(multiplier: Multiplier, count: int) -> Multiplier:
    """LiteRT divides the mantissa, and drops the remainder."""
    shift = min(count.bit_length() - 1, 31 + int(multiplier.exponent))
    return Multiplier((multiplier.mantissa << shift) // count, multiplier.exponent - shift)


def _sum_type(x: Operand, count: Extent) -> DType:
    return sum_type(count * (1 << 8 * x.tensor.dtype.itemsize))
