"""Running sums and products."""

import math
from collections.abc import Callable

from togi.ops.functions import absolute, equal, exp, log1p
from togi.ops.node import Node
from togi.ops.patterns import reshaped
from togi.ops.registry import operator
from togi.ops.shapes import dimension_of
from togi.tensor import Expr, RoutineBuilder, Tensor, maximum, position, select
from togi.tensor.extent import product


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
    x, (combine, nothing) = node.input(0), _TOTALS[node.operator]
    axis = node.integer("axis", 0) if node.operator == "LogCumSumExp" else int(node.known_scalar(1))
    dimension = dimension_of(axis, x.rank)
    outer, extent, inner = product(x.shape[:dimension]), x.shape[dimension], product(x.shape[dimension + 1 :])
    first, direction = (extent - 1, -1) if node.flag("reverse") else (0, 1)
    exclusive = node.flag("exclusive")

    code = RoutineBuilder("scan", steps=outer)
    terms = code.operand(reshaped(x, (outer, extent, inner)))
    totals, line = code.result(terms.shape, x.dtype), code.step
    with code.loop(inner) as column:
        totals[line, first, column] = nothing if exclusive else terms[line, first, column]
    with code.loop(1, extent) as distance, code.loop(inner) as column:
        row = position(first) + distance * direction
        term = terms[line, row - direction if exclusive else row, column]
        totals[line, row, column] = combine(totals[line, row - direction, column], term)
    return reshaped(code.finish(operations=4 * x.size).results[0], x.shape)
