"""Splits the constant part off the declarations of one node."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from togi.limits import MOST_INTERPRETED_OPERATIONS, Allowance
from togi.tensor.evaluator import evaluate, factors_of
from togi.tensor.expression import Computed, Concatenation, Constant, Expr, Load, Placeholder, Tensor, literal
from togi.tensor.extent import surely_at_most, symbols_of
from togi.tensor.index import Axis
from togi.tensor.language import compute, constant
from togi.tensor.procedure import Procedure, Result
from togi.tensor.recipes import evaluated_as
from togi.tensor.routine import Routine
from togi.tensor.shape_logic import followed
from togi.tensor.traversal import operands_of, post_order, reduction_of, rewrite, topological_order

# Products take no memory, but this many take about the time in which one element is made.
_PRODUCTS_FOR_AN_ELEMENT = 256


def fold_constants(
    names: Mapping[Tensor, str], given: Collection[Tensor], stem: str, allowance: Allowance
) -> dict[Tensor, Tensor]:
    """Maps each tensor that a node declared to its final form, which is a `Constant` wherever it can be.

    The tensors in `names` are the node's results, and get those names; the steps towards them are named after
    `stem`. The walk stops at the node's inputs, `given`, so a whole graph costs linear time.
    """
    final: dict[Tensor, Tensor] = {}
    procedures: dict[Procedure, Sequence[Tensor]] = {}
    for tensor in post_order(names, lambda t: () if t in given or t.size == 0 else operands_of(t)):
        if tensor in given or isinstance(tensor, Placeholder):
            continue
        name = names.get(tensor, f"{stem}.{len(final)}")
        if tensor.size == 0 and not symbols_of(*tensor.shape):
            final[tensor] = constant(np.empty(tensor.shape, tensor.dtype), name)
        elif tensor.size == 0:
            final[tensor] = compute(tensor.shape, lambda *_, t=tensor: literal(0, t.dtype), name)
        elif isinstance(tensor, Result):
            if tensor.procedure not in procedures:
                procedures[tensor.procedure] = _folded_results(tensor.procedure, final, name, allowance)
            final[tensor] = procedures[tensor.procedure][tensor.position]
        else:
            final[tensor] = _folded(with_operands(tensor, final, name), allowance)
    return final


def is_foldable(tensor: Tensor) -> bool:
    """For one that follows from constants alone."""
    return all(_is_quick(x.procedure) for x in topological_order([tensor]) if isinstance(x, Result))


def _is_quick(procedure: Procedure) -> bool:
    if isinstance(procedure, Routine):
        return surely_at_most(procedure.operations, MOST_INTERPRETED_OPERATIONS)
    return procedure.is_foldable


def _bytes_to_fold(tensor: Tensor) -> int:
    """The evaluator holds all the terms of a reduction at once, or for a sum of products, both factors."""
    elements = int(tensor.size)
    if isinstance(tensor, Computed) and (reduction := reduction_of(tensor.body)):
        terms = _points(reduction.free_axes | {*reduction.axes})
        if factors := factors_of(reduction):
            terms = terms // _PRODUCTS_FOR_AN_ELEMENT + sum(_points(factor.free_axes) for factor in factors)
        elements += terms
    return elements * tensor.dtype.itemsize


def _points(axes: Collection[Axis]) -> int:
    return math.prod(int(axis.extent) for axis in axes)


def _is_constant(tensor: Tensor) -> bool:
    return all(isinstance(operand, Constant) for operand in operands_of(tensor)) and not tensor.symbols


def _folded(tensor: Tensor, allowance: Allowance) -> Tensor:
    if not _is_constant(tensor):
        return followed(tensor)
    allowance.spend(_bytes_to_fold(tensor))
    return evaluated_as(tensor, evaluate([tensor])[0])


def _folded_results(
    procedure: Procedure, final: Mapping[Tensor, Tensor], name: str, allowance: Allowance
) -> Sequence[Tensor]:
    results = replace(
        procedure, name=name, operands=tuple(final.get(x, x) for x in procedure.operands)
    ).results
    if not _is_constant(results[0]) or not _is_quick(procedure):
        return results
    allowance.spend(sum(map(_bytes_to_fold, results)))
    return [constant(values, result.name) for result, values in zip(results, evaluate(results), strict=True)]


def with_operands(tensor: Tensor, final: Mapping[Tensor, Tensor], name: str) -> Tensor:
    def redirect(expr: Expr) -> Expr:
        if isinstance(expr, Load) and expr.tensor in final:
            return replace(expr, tensor=final[expr.tensor])
        return expr

    if isinstance(tensor, Computed) and final:
        return replace(tensor, name=name, body=rewrite(tensor.body, redirect))
    if isinstance(tensor, Concatenation):
        return replace(tensor, name=name, parts=tuple(final.get(part, part) for part in tensor.parts))
    return replace(tensor, name=name)
