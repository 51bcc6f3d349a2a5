"""Linear resizing of 8-bit tensors, with weights in fixed point."""

from dataclasses import replace

import numpy as np

from togi.ops.integer.coding import operand_of, plus, result_of, sum_type
from togi.ops.integer.fixed_point import Multiplier
from togi.ops.integer.rescaling import rescaled
from togi.ops.node import Node, require
from togi.ops.patterns import elementwise
from togi.ops.registry import operator
from togi.ops.resize import filter_taps, filtered, passes_of, repeated
from togi.specs import Array
from togi.tensor import Tensor, cast

# Two passes then fit in int32, and each errs by a sixteenth of a step at most.
_MOST_WEIGHT_BITS = 11
_MOST_BITS_IN_ALL = 33


@operator("togi.Resize")
def resize(node: Node) -> Tensor:
    x, y, mode = operand_of(node), result_of(node), node.choice("mode", "linear")
    require(x.is_byte, f"tensor '{x.tensor.name}' must have 8 bits")
    sums, passes = x.tensor, []
    for dimension, scaling in passes_of(node):
        if scaling.before == 1:
            sums = repeated(sums, dimension, scaling)
        else:
            passes.append((dimension, scaling))
    bits = min(_MOST_WEIGHT_BITS, _MOST_BITS_IN_ALL // max(len(passes), 1))
    unit = 1 << bits * len(passes)
    dtype = sum_type(255 * unit)
    for dimension, scaling in passes:
        sources, weights = filter_taps(node, mode, scaling)
        sums = filtered(sums, dimension, sources, _fixed(weights, bits).astype(dtype))
    if y.is_coded_as(x) and not y.is_fast:
        # LiteRT mixes the integers as the file has them, so a half goes away from their zero.
        origin = 128 * node.flag("signed")
        x, y = replace(x, zero_point=origin), replace(y, zero_point=origin)
    ratio = x.scale / y.scale / unit
    return elementwise(
        lambda total: rescaled(
            plus(cast(total, dtype), -x.zero_point * unit), ratio, y, (), Multiplier.rounding_once
        ),
        sums,
    )


def _fixed(weights: Array, bits: int) -> Array:
    """The running totals are what is rounded, so that each output's weights still sum to one."""
    return np.diff(np.rint(weights.cumsum(axis=1) * 2**bits), axis=1, prepend=0)
