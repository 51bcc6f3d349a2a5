"""Quantised softmax. The exponentials are integers, so that their sum is the same in any order."""

import math
from collections.abc import Sequence

import numpy as np

from togi.ops.integer.coding import Result, operand_of, result_of
from togi.ops.integer.exponential import power_of_two
from togi.ops.integer.litert_softmax import softmax_of_8_bits, softmax_of_16_bits
from togi.ops.node import Node, require
from togi.ops.normalization import softmax_dimensions
from togi.ops.patterns import elementwise, reduced
from togi.ops.registry import operator
from togi.tensor import Expr, Tensor, cast, constant, take

_ONE = 2**30  # The exponential of a row's greatest element.


@operator("togi.Softmax")
def softmax(node: Node) -> Tensor:
    """The logits are multiplied by `beta` first."""
    x, y, dimensions = operand_of(node), result_of(node), softmax_dimensions(node)
    step = x.scale * node.real("beta", 1.0)
    require(0 < step < math.inf, "beta must be positive")
    peaks = reduced("max", x.tensor.shape, dimensions, lambda at: x.tensor[at])
    gaps = elementwise(lambda code, peak: cast(peak, np.int32) - cast(code, np.int32), x.tensor, peaks)
    if y.is_fast:
        return _fast(gaps, dimensions, step, y)
    if x.is_byte and _has_steps(y, 256) and step > 2**-26:
        return softmax_of_8_bits(gaps, dimensions, step, y)
    if x.tensor.dtype == y.dtype == np.int16 and _has_steps(y, 32768):
        return softmax_of_16_bits(gaps, dimensions, step, y)
    return _by_division(gaps, dimensions, step, y, codes=1 << 8 * x.tensor.dtype.itemsize)


def _fast(gaps: Tensor, dimensions: Sequence[int], step: float, y: Result) -> Tensor:
    def weight(gap: Expr) -> Expr:
        return cast(power_of_two(cast(gap, np.float32) * (-step / math.log(2))) * _ONE, np.int32)

    def share(part: Expr, total: Expr) -> Expr:
        return y.from_real(cast(part, np.float32) * ((1 / y.scale) / cast(total, np.float32)))

    weights = elementwise(weight, gaps)
    totals = reduced("add", gaps.shape, dimensions, lambda at: cast(weights[at], np.int64))
    return elementwise(share, weights, totals)


def _by_division(gaps: Tensor, dimensions: Sequence[int], step: float, y: Result, codes: int) -> Tensor:
    """In integers alone, for the types and scales that LiteRT's kernels do not take."""
    table = np.rint(np.exp(-step * np.arange(codes)) * _ONE).astype(np.int32)
    # A position beyond the table reads its last entry, so one zero stands for the whole tail.
    exponentials = constant(table[: np.count_nonzero(table) + 1], "exponentials")
    weights = elementwise(lambda gap: take(exponentials, gap), gaps)
    totals = reduced("add", gaps.shape, dimensions, lambda at: cast(weights[at], np.int64))
    fine_steps = round(min(256 / y.scale, 2**32))

    def share(part: Expr, total: Expr) -> Expr:
        return y.from_whole((cast(part, np.int64) * fine_steps + total * 128) / (total * 256))

    return elementwise(share, weights, totals)


def _has_steps(y: Result, count: int) -> bool:
    """LiteRT takes the output's scale for granted if the file's is this close."""
    return abs(y.scale * count - 1) < 1e-3
