"""Declarations as text."""

import textwrap
from collections import Counter
from collections.abc import Callable, Iterator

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
    Position,
    Reduce,
    Take,
    Tensor,
)
from togi.tensor.foreign import ForeignCall
from togi.tensor.language import position
from togi.tensor.primitives import CONVERSIONS
from togi.tensor.procedure import Procedure, Result
from togi.tensor.program import Program
from togi.tensor.routine import Routine
from togi.tensor.statements import Assign, Block, Element, For, If, Variable, While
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
            case Variable():
                return node.name
            case Element():
                return f"{node.slot}[{text(node.position)}]"
            case Position():
                return f"int64({node.index})"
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


def format_program(program: Program) -> str:
    """Every tensor on which the results depend, in an order in which they can be computed."""
    lines = []
    counted = {tensor: symbol for symbol, tensor in program.counts.items()}
    shown = set()
    for tensor in topological_order(program.results, program.counts):
        if isinstance(tensor, Computed):
            lines.append(f"{tensor!r}\n    {list(tensor.axes)} = {format_expr(tensor.body)}")
        elif isinstance(tensor, Concatenation):
            parts = ", ".join(part.name for part in tensor.parts)
            lines.append(f"{tensor!r}\n    = concatenate({parts}, dimension={tensor.dimension})")
        elif isinstance(tensor, Result):
            if tensor.procedure not in shown:
                shown.add(tensor.procedure)
                lines.append(_format_procedure(tensor.procedure))
        else:
            lines.append(f"{tensor!r} ({'input' if isinstance(tensor, Placeholder) else 'constant'})")
        if tensor in counted:
            lines.append(f"{counted[tensor]} = {tensor.name}, at most {counted[tensor].most}")
    return "\n".join(lines)


def _format_procedure(procedure: Procedure) -> str:
    operands = ", ".join(operand.name for operand in procedure.operands)
    lines = [", ".join(map(repr, procedure.results)), f"    = {type(procedure).__name__.lower()}({operands})"]
    for name, body in vars(procedure).items():
        if isinstance(body, Program):
            lines += [f"    {name}:", textwrap.indent(format_program(body), " " * 8)]
    if isinstance(procedure, ForeignCall):
        lines.append(f"    {procedure.function.symbol}, with the sizes {list(procedure.sizes)}")
    if isinstance(procedure, Routine):
        lines += _statement_lines(
            (For(procedure.step, position(0), position(procedure.steps), procedure.body),)
        )
    return "\n".join(lines)


def _statement_lines(block: Block, depth: int = 1) -> Iterator[str]:
    def headed(heading: str, body: Block = ()) -> list[str]:
        return ["    " * depth + heading, *_statement_lines(body, depth + 1)]

    for statement in block:
        match statement:
            case Assign(place, value):
                yield from headed(f"{format_expr(place)} = {format_expr(value)}")
            case For(counter, begin, end, body):
                yield from headed(f"for {counter.name} in {format_expr(begin)}..{format_expr(end)}:", body)
            case While(condition, body):
                yield from headed(f"while {format_expr(condition)}:", body)
            case If(condition, body, otherwise):
                yield from headed(f"if {format_expr(condition)}:", body)
                yield from headed("else:", otherwise) if otherwise else ()
