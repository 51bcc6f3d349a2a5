"""Splits the constant part off the declarations of one node."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from togi.tensor.evaluator import evaluate
from togi.tensor.expression import Computed, Concatenation, Constant, Expr, Load, Placeholder, Tensor, literal
from togi.tensor.extent import symbols_of
from togi.tensor.language import compute, constant
from togi.tensor.procedure import Procedure, Result
from togi.tensor.recipes import evaluated_as
from togi.tensor.shape_logic import followed
from togi.tensor.traversal import operands_of, post_order, rewrite


def fold_constants(names: Mapping[Tensor, str], given: Collection[Tensor], stem: str) -> dict[Tensor, Tensor]:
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
                procedures[tensor.procedure] = _folded_results(tensor.procedure, final, name)
            final[tensor] = procedures[tensor.procedure][tensor.position]
        else:
            final[tensor] = _folded(with_operands(tensor, final, name))
    return final


def _is_constant(tensor: Tensor) -> bool:
    return all(isinstance(operand, Constant) for operand in operands_of(tensor)) and not tensor.symbols


def _folded(tensor: Tensor) -> Tensor:
    return evaluated_as(tensor, evaluate([tensor])[0]) if _is_constant(tensor) else followed(tensor)


def _folded_results(procedure: Procedure, final: Mapping[Tensor, Tensor], name: str) -> Sequence[Tensor]:
    results = replace(
        procedure, name=name, operands=tuple(final.get(x, x) for x in procedure.operands)
    ).results
    if not procedure.is_foldable or not _is_constant(results[0]):
        return results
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
