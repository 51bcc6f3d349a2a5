"""Walking and rebuilding expressions and graphs of tensors."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TypeVar

from togi.tensor.expression import (
    Apply,
    Choice,
    Computed,
    Concatenation,
    Expr,
    Guarded,
    Load,
    Reduce,
    Take,
    Tensor,
    Within,
    apply,
)
from togi.tensor.index import Axis, Index
from togi.tensor.language import choose, guarded

Node = TypeVar("Node")


def post_order(roots: Iterable[Node], children: Callable[[Node], Iterable[Node]]) -> Iterator[Node]:
    """Each node once, after its children. It does not recurse, since models can be thousands deep."""
    seen: set[Node] = set()
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        node, expanded = stack.pop()
        if expanded:
            yield node
        elif node not in seen:
            seen.add(node)
            stack.append((node, True))
            stack += [(child, False) for child in children(node)][::-1]


def walk(expr: Expr) -> Iterator[Expr]:
    return post_order([expr], lambda node: node.children) if expr.children else iter([expr])


def loads(expr: Expr) -> list[Load]:
    return [node for node in walk(expr) if isinstance(node, Load)]


def taken_from(expr: Expr) -> set[Load]:
    """The loads that only say where a `Take` starts."""
    return {node.start for node in walk(expr) if isinstance(node, Take)}


def reduction_of(expr: Expr) -> Reduce | None:
    return next((node for node in walk(expr) if isinstance(node, Reduce)), None)


def operands_of(tensor: Tensor) -> list[Tensor]:
    if isinstance(tensor, Computed):
        return list(dict.fromkeys(load.tensor for load in loads(tensor.body)))
    return list(tensor.parts) if isinstance(tensor, Concatenation) else []


def topological_order(outputs: Iterable[Tensor]) -> list[Tensor]:
    return list(post_order(outputs, operands_of))


def rewrite(expr: Expr, rule: Callable[[Expr], Expr]) -> Expr:
    """Applies `rule` to every node from the leaves up. Shared nodes stay shared."""
    results: dict[Expr, Expr] = {}
    for node in walk(expr):
        results[node] = rule(with_children(node, tuple(results[child] for child in node.children)))
    return results[expr]


def with_children(node: Expr, children: tuple[Expr, ...]) -> Expr:
    if children == node.children:
        return node
    if isinstance(node, Apply):
        return apply(node.op, *children, dtype=node.dtype)
    if isinstance(node, Guarded):
        return guarded(node.conditions, children[0], node.fill.value)
    if isinstance(node, Choice):
        return choose(node.selector, children)
    if isinstance(node, Take):
        start, offset = children
        assert isinstance(start, Load), "a tensor that is indexed by data must be stored as it is"
        return Take(start, offset, node.dtype)
    assert isinstance(node, Reduce)
    return Reduce(node.op, children[0], node.axes, node.dtype)


def substitute(expr: Expr, values: Mapping[Axis, Index]) -> Expr:
    """`expr` with indices in the place of some axes."""

    def rule(node: Expr) -> Expr:
        if isinstance(node, Load):
            return Load(node.tensor, tuple(index.substitute(values) for index in node.indices), node.dtype)
        if isinstance(node, Choice):
            return choose(node.selector.substitute(values), node.options)
        if isinstance(node, Guarded):
            conditions = (Within(c.index.substitute(values), c.extent) for c in node.conditions)
            return guarded(conditions, node.value, node.fill.value)
        return node

    return rewrite(expr, rule)
