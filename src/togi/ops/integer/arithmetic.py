"""Sums, differences and products of two quantised tensors."""

import numpy as np

from togi.ops.integer.coding import Operand, Result, operand_of, plus, result_of, sum_type
from togi.ops.integer.fixed_point import Multiplier
from togi.ops.integer.rescaling import rescaled
from togi.ops.node import Node
from togi.ops.patterns import elementwise
from togi.ops.registry import operator
from togi.tensor import Expr, Tensor, cast
from togi.tensor.extent import typical

# Up to this many steps, float32 keeps six bits of fraction, so a folded zero point cancels harmlessly.
_MOST_FOLDED_STEPS = 2**17


@operator("togi.Add", "togi.Sub")
def add(node: Node) -> Tensor:
    a, b, y = operand_of(node, 0), operand_of(node, 1), result_of(node)
    sign = 1 if node.operator == "togi.Add" else -1
    combine = _fast_sum if y.is_fast else _reference_sum
    return elementwise(lambda left, right: combine(left, right, a, b, sign, y), a.tensor, b.tensor)


@operator("togi.Mul")
def multiply(node: Node) -> Tensor:
    # The smaller operand takes the ratio, since it is often constant or the same for a whole row.
    a, b = sorted((operand_of(node, 0), operand_of(node, 1)), key=lambda x: -typical(x.tensor.size))
    y = result_of(node)
    ratio = a.scale * b.scale / y.scale

    def element(left: Expr, right: Expr) -> Expr:
        if y.is_fast:
            return y.from_real(a.centred(left, np.float32) * (b.centred(right, np.float32) * ratio))
        dtype = sum_type(a.reach * b.reach)
        return rescaled(a.centred(left, dtype) * b.centred(right, dtype), ratio, y)

    return elementwise(element, a.tensor, b.tensor)


def _fast_sum(left: Expr, right: Expr, a: Operand, b: Operand, sign: int, y: Result) -> Expr:
    (first, first_offset), (second, second_offset) = (
        _steps(left, a, a.scale / y.scale),
        _steps(right, b, sign * b.scale / y.scale),
    )
    if typical(a.tensor.size) < typical(b.tensor.size):
        first, second = second, first
    # The offset joins the smaller operand, and vanishes into it if that is a constant.
    return y.from_real(first + plus(second, first_offset + second_offset))


def _steps(code: Expr, x: Operand, ratio: float) -> tuple[Expr, float]:
    """`(code - zero_point) * ratio`, as a product and a number to add to it."""
    if abs(x.zero_point * ratio) > _MOST_FOLDED_STEPS:
        return x.centred(code, np.float32) * ratio, 0
    return cast(cast(code, np.int32), np.float32) * ratio, -x.zero_point * ratio


def _reference_sum(left: Expr, right: Expr, a: Operand, b: Operand, sign: int, y: Result) -> Expr:
    """Both terms go to a common, much finer scale."""
    common, bits = 2 * max(a.scale, b.scale), 20 if a.is_byte and b.is_byte else 15
    first, second = (
        Multiplier.of(x.scale / common).rounding_twice(x.centred(code) << bits)
        for code, x in ((left, a), (right, b))
    )
    total = first + second if sign > 0 else first - second
    return rescaled(cast(total, np.int32), common / (2**bits * y.scale), y)
