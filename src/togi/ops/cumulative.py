"""Running sums and products."""

import math
from collections.abc import Callable

from togi.ops.functions import absolute, equal, exp, log1p
from togi.ops.node import Node
from togi.ops.registry import operator
from togi.ops.shapes import dimension_of, replaced
from togi.tensor import Expr, Index, Tensor, compute, maximum, padded, select


def _log_add_exp(a: Expr, b: Expr) -> Expr:
    # Equal infinities have no difference.
    gap = select(equal(a, b), 0, absolute(a - b))
    return maximum(a, b) + log1p(exp(-gap))


# How two totals combine, and the total of nothing.
_TOTALS: dict[str, tuple[Callable[[Expr, Expr], Expr], float]] = {
    "CumProd": (Expr.__mul__, 1),
    "CumSum": (Expr.__add__, 0),
    "LogCumSumExp": (_log_add_exp, -math.inf),
}


@operator(*_TOTALS)
def cumulative(node: Node) -> Tensor:
    """Each pass doubles the stretch that an element covers, so no element waits for its neighbour."""
    x, (combine, nothing) = node.input(0), _TOTALS[node.operator]
    axis = node.integer("axis", 0) if node.operator == "LogCumSumExp" else int(node.known_scalar(1))
    dimension = dimension_of(axis, x.rank)
    direction = -1 if node.flag("reverse") else 1

    def earlier(tensor: Tensor, at: tuple[Index, ...], distance: int) -> Expr:
        return padded(tensor, replaced(at, [dimension], [at[dimension] - direction * distance]), nothing)

    def doubled(tensor: Tensor, stretch: int) -> Tensor:
        return compute(x.shape, lambda *at: combine(tensor[at], earlier(tensor, at, stretch)))

    totals = compute(x.shape, lambda *at: earlier(x, at, 1)) if node.flag("exclusive") else x
    for level in range(max(x.shape[dimension] - 1, 0).bit_length()):
        totals = doubled(totals, 1 << level)
    return totals
