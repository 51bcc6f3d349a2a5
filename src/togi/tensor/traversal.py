"""Walking and rebuilding expressions and graphs of tensors."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from operator import attrgetter
from typing import TypeVar

from togi.tensor.expression import (
    Apply,
    Choice,
    Computed,
    Concatenation,
    Constant,
    Expr,
    Guarded,
    Load,
    Position,
    Reduce,
    Take,
    Tensor,
    Within,
    apply,
    literal,
)
from togi.tensor.extent import Extent, Symbol, evaluated, symbols_of
from togi.tensor.index import Axis, Index
from togi.tensor.language import choose, guarded, position
from togi.tensor.primitives import identity
from togi.tensor.procedure import Result

Node = TypeVar("Node")
_BELOW, _children = "_below", attrgetter("children")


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
    """Each node once, after its children."""
    if (below := vars(expr).get(_BELOW)) is None:
        # Passes walk a body many times. The root is left out, or it would keep itself and its weights alive.
        below = vars(expr)[_BELOW] = tuple(post_order(expr.children, _children))
    return iter((*below, expr))


def loads(expr: Expr) -> list[Load]:
    return [node for node in walk(expr) if isinstance(node, Load)]


def is_constant(expr: Expr) -> bool:
    """Whether its values at all points of its axes can be worked out at compile time."""
    fixed = not expr.symbols and not symbols_of(*(axis.extent for axis in expr.free_axes))
    return fixed and all(isinstance(load.tensor, Constant) for load in loads(expr))


def taken_from(expr: Expr) -> set[Load]:
    """The loads that only say where a `Take` starts."""
    return {node.start for node in walk(expr) if isinstance(node, Take)}


def reduction_of(expr: Expr) -> Reduce | None:
    return next((node for node in walk(expr) if isinstance(node, Reduce)), None)


def operands_of(tensor: Tensor) -> list[Tensor]:
    if isinstance(tensor, Computed):
        return list(dict.fromkeys(load.tensor for load in loads(tensor.body)))
    if isinstance(tensor, Result):
        return list(tensor.procedure.operands)
    return list(tensor.parts) if isinstance(tensor, Concatenation) else []


def counts_of(tensor: Tensor, counts: Mapping[Symbol, Tensor]) -> list[Tensor]:
    """The tensors that must be computed before the extents of this one are known."""
    used = tensor.symbols & counts.keys() if counts else ()
    return [counts[symbol] for symbol in sorted(used, key=lambda symbol: symbol.serial)]


def topological_order(
    outputs: Iterable[Tensor], counts: Mapping[Symbol, Tensor] | None = None
) -> list[Tensor]:
    return list(post_order(outputs, lambda tensor: counts_of(tensor, counts or {}) + operands_of(tensor)))


def rewrite(expr: Expr, rule: Callable[[Expr], Expr]) -> Expr:
    """Applies `rule` to every node from the leaves up. Shared nodes stay shared."""
    results: dict[Expr, Expr] = {}
    for node in walk(expr):
        children = node.children
        results[node] = rule(with_children(node, tuple([results[c] for c in children])) if children else node)
    return results[expr]


def replaced(expr: Expr, old: Expr, new: Expr) -> Expr:
    return rewrite(expr, lambda node: new if node is old else node)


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
    return rewrite(expr, lambda node: _reindexed(node, lambda index: index.substitute(values), lambda n: n))


def instantiate(tensor: Computed, symbols: Mapping[Symbol, int]) -> Computed:
    """The tensor that `tensor` is for these values. It reads the same operands."""

    def number(extent: Extent) -> int:
        return evaluated(extent, symbols)

    reduction = reduction_of(tensor.body)
    old = (*tensor.axes, *(reduction.axes if reduction else ()))
    new = {axis: Axis(max(number(axis.extent), 0), axis.name) for axis in old}
    values = {axis: twin.index for axis, twin in new.items()}

    def rule(node: Expr) -> Expr:
        if not isinstance(node, Reduce):
            return _reindexed(node, lambda index: index.with_extents(number, values), number)
        if any(new[axis].extent == 0 for axis in node.axes):
            return literal(identity(node.op, node.dtype), node.dtype)
        axes = tuple(new[axis] for axis in node.axes if new[axis].extent != 1)
        return Reduce(node.op, node.term, axes, node.dtype) if axes else node.term

    axes = tuple(new[axis] for axis in tensor.axes)
    return Computed(
        tensor.name, tuple(a.extent for a in axes), tensor.dtype, axes, rewrite(tensor.body, rule)
    )


def _reindexed(node: Expr, index: Callable[[Index], Index], extent: Callable[[Extent], Extent]) -> Expr:
    if isinstance(node, Load):
        return Load(node.tensor, tuple(map(index, node.indices)), node.dtype)
    if isinstance(node, Position):
        return position(index(node.index))
    if isinstance(node, Choice):
        return choose(index(node.selector), node.options)
    if isinstance(node, Guarded):
        conditions = (Within(index(c.index), extent(c.extent)) for c in node.conditions)
        return guarded(conditions, node.value, node.fill.value)
    return node
