"""Declarations as text."""

from collections import Counter
from collections.abc import Callable, Iterable

from togi.tensor.expression import (
    Apply,
    Choice,
    Computed,
    Concatenation,
    Expr,
    Guarded,
    Literal,
    Load,
    Placeholder,
    Reduce,
    Take,
    Tensor,
)
from togi.tensor.primitives import CONVERSIONS
from togi.tensor.traversal import topological_order, walk

_INFIX = {"add": "+", "sub": "-", "mul": "*", "div": "/", "less": "<", "less_equal": "<=", "equal": "=="}


def format_expr(expr: Expr, name_of: Callable[[Tensor], str] = lambda tensor: tensor.name) -> str:
    """One line. A value that is used twice is named where it first appears."""
    uses = Counter(child for node in walk(expr) for child in node.children)
    names: dict[Expr, str] = {}

    def text(node: Expr) -> str:
        if node in names:
            return names[node]
        if uses[node] > 1 and node.children:
            spelled = spell(node)
            names[node] = f"t{len(names)}"
            return f"({names[node]} := {spelled})"
        return spell(node)

    def spell(node: Expr) -> str:
        match node:
            case Literal():
                return str(node.dtype.type(node.value))
            case Load():
                return f"{name_of(node.tensor)}[{', '.join(map(str, node.indices))}]"
            case Choice():
                return f"[{', '.join(map(text, node.options))}][{node.selector}]"
            case Take():
                return f"{name_of(node.start.tensor)}[{node.start.indices[0]} + {text(node.offset)}]"
            case Guarded():
                conditions = " and ".join(f"0 <= {c.index} < {c.extent}" for c in node.conditions)
                return f"({text(node.value)} if {conditions} else {text(node.fill)})"
            case Reduce():
                ranges = ", ".join(f"{axis} < {axis.extent}" for axis in node.axes)
                return f"{'sum' if node.op == 'add' else node.op}({text(node.term)} for {ranges})"
        assert isinstance(node, Apply)
        operands = [text(operand) for operand in node.operands]
        if node.op in _INFIX:
            return f"({operands[0]} {_INFIX[node.op]} {operands[1]})"
        suffix = f"<{node.dtype}>" if node.op in CONVERSIONS else ""
        return f"{node.op}{suffix}({', '.join(operands)})"

    return text(expr)


def format_tensors(outputs: Iterable[Tensor]) -> str:
    """Every tensor on which `outputs` depend, in an order in which they can be computed."""
    lines = []
    for tensor in topological_order(outputs):
        if isinstance(tensor, Computed):
            lines.append(f"{tensor!r}\n    {list(tensor.axes)} = {format_expr(tensor.body)}")
        elif isinstance(tensor, Concatenation):
            parts = ", ".join(part.name for part in tensor.parts)
            lines.append(f"{tensor!r}\n    = concatenate({parts}, dimension={tensor.dimension})")
        elif isinstance(tensor, Placeholder):
            lines.append(f"{tensor!r} (input of [{', '.join(map(str, tensor.extents))}])")
        else:
            lines.append(f"{tensor!r} (constant)")
    return "\n".join(lines)
