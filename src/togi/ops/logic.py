"""Comparisons, selection, and operations on truth values and bits."""

import math
from collections.abc import Callable

import numpy as np

from togi.ops.functions import equal, is_nan, negation
from togi.ops.node import Node
from togi.ops.patterns import elementwise
from togi.ops.registry import operator
from togi.tensor import Expr, Tensor, minimum, select

_FORMULAS: dict[str, Callable[..., Expr]] = {
    "And": lambda a, b: a & b,
    "BitwiseAnd": lambda a, b: a & b,
    "BitwiseNot": lambda x: x ^ int(~np.zeros((), x.dtype)),
    "BitwiseOr": lambda a, b: a | b,
    "BitwiseXor": lambda a, b: a ^ b,
    "Equal": equal,
    "Greater": lambda a, b: a > b,
    "GreaterOrEqual": lambda a, b: a >= b,
    "IsNaN": is_nan,
    "Less": lambda a, b: a < b,
    "LessOrEqual": lambda a, b: a <= b,
    "Not": negation,
    "Or": lambda a, b: a | b,
    "Where": select,
    "Xor": lambda a, b: a ^ b,
}


@operator(*_FORMULAS)
def formula(node: Node) -> Tensor:
    return elementwise(_FORMULAS[node.operator], *node.all_inputs())


@operator("IsInf")
def is_inf(node: Node) -> Tensor:
    negative, positive = node.flag("detect_negative", True), node.flag("detect_positive", True)
    return elementwise(
        lambda x: (equal(x, -math.inf) & negative) | (equal(x, math.inf) & positive), node.input(0)
    )


@operator("BitShift")
def bit_shift(node: Node) -> Tensor:
    leftward = node.choice("direction", "LEFT", "RIGHT") == "LEFT"

    def shift(x: Expr, count: Expr) -> Expr:
        # Processors disagree about a count beyond the width, so none reaches them.
        last = 8 * x.dtype.itemsize - 1
        in_range = (count >= 0) & (count <= last)
        bounded = select(count < 0, last, minimum(count, last))
        if not leftward and x.dtype.kind == "i":
            return x >> bounded
        return select(in_range, x << bounded if leftward else x >> bounded, 0)

    return elementwise(shift, node.input(0), node.input(1))
