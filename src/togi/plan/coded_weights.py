"""Another declaration of a float product whose weights are scaled bytes: it converts them as it reads them.

A layer of few rows waits on its weights, and bytes are a quarter as many to fetch.
"""

import math
from dataclasses import replace
from functools import reduce

import numpy as np

from togi.plan.algorithms import Algorithm, Algorithms
from togi.plan.folding import precomputed
from togi.plan.fusion import Stage
from togi.plan.splitting import divisions_vanish
from togi.targets import Target
from togi.tensor import Apply, Constant, Expr, Load, Reduce, cast, constant, evaluate_over
from togi.tensor.extent import typical
from togi.tensor.recipes import from_ingredients
from togi.tensor.traversal import is_constant, loads, reduction_of, replaced

# Converting costs as much as two multiply-adds, and a fetch from the last cache about four.
_MOST_USES = 4


def coded_weights(stage: Stage, target: Target) -> Algorithms:
    match reduction := reduction_of(stage.body):
        case Reduce("add", Apply("mul", (activation, Load(Constant(recipe=recipe) as tensor) as weight))):
            if recipe is None or weight.dtype != np.float32 or not is_constant(weight):
                return
        case _:
            return
    factors = _factors(from_ingredients(weight))
    coded = max(factors, key=lambda factor: max((load.tensor.size for load in loads(factor)), default=0))
    scales = [factor for factor in factors if factor is not coded]
    indices = [index for scale in scales for load in loads(scale) for index in load.indices]
    if (
        coded.free_axes != weight.free_axes
        or not divisions_vanish(indices)
        or not (codes := _as_bytes(coded))
    ):
        return

    def declare() -> list[Stage]:
        within = [scale for scale in scales if not scale.free_axes.isdisjoint(reduction.axes)]
        term = activation * reduce(Expr.__mul__, within, cast(codes, weight.dtype))
        after = (precomputed(scale) for scale in scales if scale not in within)
        unscaled: Expr = replace(reduction, term=term)
        total = reduce(Expr.__mul__, after, unscaled)
        return [replace(stage, body=replaced(stage.body, reduction, total))]

    uses = math.prod(typical(axis.extent) for axis in reduction.free_axes - weight.free_axes)
    waits = uses <= _MOST_USES and tensor.values.nbytes > target.core.l1_bytes
    yield Algorithm("bytes", declare, waits or not target.core.has_caches)


def _factors(expr: Expr) -> list[Expr]:
    if isinstance(expr, Apply) and expr.op == "mul":
        return [factor for operand in expr.operands for factor in _factors(operand)]
    return [expr]


def _as_bytes(expr: Expr) -> Expr | None:
    axes = sorted(expr.free_axes, key=lambda axis: axis.serial)
    values = evaluate_over(axes, expr)
    with np.errstate(invalid="ignore"):
        codes = values.astype(np.int8)
    return (
        constant(codes, "codes")[tuple(axis.index for axis in axes)]
        if np.array_equal(codes, values)
        else None
    )
