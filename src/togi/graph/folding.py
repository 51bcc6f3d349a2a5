"""Splits the constant part off the declarations of one node."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from togi.tensor import Computed, Concatenation, Constant, Expr, Load, Tensor, constant, evaluate
from togi.tensor.traversal import operands_of, post_order, rewrite


def fold_constants(names: Mapping[Tensor, str], given: Collection[Tensor], stem: str) -> dict[Tensor, Tensor]:
    """Maps each tensor that a node declared to its final form, which is a `Constant` wherever it can be.

    The tensors in `names` are the node's results, and get those names; the steps towards them are named after
    `stem`. The walk stops at the node's inputs, `given`, so a whole graph costs linear time.
    """
    final: dict[Tensor, Tensor] = {}
    for tensor in post_order(names, lambda t: () if t in given or t.size == 0 else operands_of(t)):
        if tensor in given:
            continue
        name = names.get(tensor, f"{stem}.{len(final)}")
        renewed = _with_operands(tensor, final, name)
        if renewed.size == 0 or all(isinstance(operand, Constant) for operand in operands_of(renewed)):
            renewed = _evaluated(renewed)
        final[tensor] = renewed
    return final


def _evaluated(tensor: Tensor) -> Constant:
    if tensor.size == 0:
        return constant(np.empty(tensor.shape, tensor.dtype), tensor.name)
    return constant(evaluate([tensor])[0], tensor.name)


def _with_operands(tensor: Tensor, final: Mapping[Tensor, Tensor], name: str) -> Tensor:
    def redirect(expr: Expr) -> Expr:
        if isinstance(expr, Load) and expr.tensor in final:
            return replace(expr, tensor=final[expr.tensor])
        return expr

    if isinstance(tensor, Computed) and final:
        return replace(tensor, name=name, body=rewrite(tensor.body, redirect))
    if isinstance(tensor, Concatenation):
        return replace(tensor, name=name, parts=tuple(final.get(part, part) for part in tensor.parts))
    return replace(tensor, name=name)
