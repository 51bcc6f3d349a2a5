"""Folds the constant scales and shifts that follow a sum into its weights and one bias."""

from collections import defaultdict

from togi.tensor import Apply, Computed, Expr, Literal, Load, Reduce, evaluate_over
from togi.tensor.recipes import evaluated_as
from togi.tensor.traversal import is_constant, reduction_of, replaced, walk


def fold_into_weights(body: Expr) -> Expr:
    """`(sum(x * w) + b) * s + t` becomes `sum(x * (w * s)) + (b * s + t)`; batch norm is the usual case.

    It stops at a value that has another use, and at a scale that varies where the weights do not.
    """
    reduction = reduction_of(body)
    if reduction is None or reduction.op != "add" or reduction.dtype.kind != "f":
        return body
    term = reduction.term
    if not (isinstance(term, Apply) and term.op == "mul" and is_constant(term.operands[1])):
        return body
    users: dict[Expr, list[Expr]] = defaultdict(list)
    for node in walk(body):
        for child in node.children:
            users[child].append(node)

    activation, weight = term.operands
    bias: Expr | None = None
    top: Expr = reduction
    while len(users[top]) == 1 and isinstance(user := users[top][0], Apply) and len(user.operands) == 2:
        left, right = user.operands
        other = right if left is top else left
        if not is_constant(other) or not other.free_axes <= weight.free_axes:
            break
        if user.op == "mul":
            weight, bias = weight * other, None if bias is None else bias * other
        elif user.op == "add" or (user.op == "sub" and left is top):
            shift = other if user.op == "add" else -other
            bias = shift if bias is None else bias + shift
        else:
            break
        top = user

    folded: Expr = Reduce("add", activation * precomputed(weight), reduction.axes, reduction.dtype)
    if bias is not None:
        folded += precomputed(bias)
    return replaced(body, top, folded)


def precomputed(expr: Expr) -> Expr:
    """An expression of constants alone, as one load of its values."""
    if isinstance(expr, Load | Literal):
        return expr
    axes = sorted(expr.free_axes, key=lambda axis: axis.serial)
    folded = Computed("folded", tuple(axis.extent for axis in axes), expr.dtype, tuple(axes), expr)
    return evaluated_as(folded, evaluate_over(axes, expr))[tuple(axis.index for axis in axes)]
