"""Constants that remember how they were computed, so that a plan may store the ingredients instead."""

from dataclasses import replace

from togi.specs import Array
from togi.tensor.expression import Apply, Computed, Constant, Expr, Literal, Load, Tensor
from togi.tensor.language import constant
from togi.tensor.traversal import operands_of, rewrite, substitute, walk

_FEWEST_ELEMENTS = 256
# Decoding takes a few operations. Longer recipes would only cost time to compile.
_MOST_NODES = 24


def evaluated_as(tensor: Tensor, values: Array) -> Constant:
    """The constant that `tensor`, whose operands are all constant, has come to."""
    result = constant(values, tensor.name)
    if not isinstance(tensor, Computed) or values.size < _FEWEST_ELEMENTS or not _is_short(tensor.body):
        return result
    recipe = replace(tensor, body=from_ingredients(tensor.body))
    ingredient_bytes = sum(int(x.size) * x.dtype.itemsize for x in operands_of(recipe))
    worth_keeping = 2 * ingredient_bytes <= values.nbytes and _is_short(recipe.body)
    return replace(result, recipe=recipe) if worth_keeping else result


def from_ingredients(expr: Expr) -> Expr:
    """`expr`, with the recipe of each constant in its place."""

    def rule(node: Expr) -> Expr:
        if isinstance(node, Load) and isinstance(node.tensor, Constant) and (recipe := node.tensor.recipe):
            return substitute(recipe.body, dict(zip(recipe.axes, node.indices, strict=True)))
        return node

    return rewrite(expr, rule)


def _is_short(expr: Expr) -> bool:
    nodes = list(walk(expr))
    return len(nodes) <= _MOST_NODES and all(isinstance(node, Apply | Load | Literal) for node in nodes)
