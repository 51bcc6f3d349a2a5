"""Proves that declarations read in range. The evaluator clamps indices; generated code does not."""

from togi.tensor import Computed, Guarded, Load, Within
from togi.tensor.index import Axis, Lookup, argument_of
from togi.tensor.traversal import topological_order


def assert_reads_in_range(outputs):
    for tensor in topological_order(outputs):
        if isinstance(tensor, Computed):
            _check(tensor.body, frozenset(), set())


def _check(expr, guards, seen):
    if (expr, guards) in seen:
        return
    seen.add((expr, guards))
    if isinstance(expr, Load):
        for index, extent in zip(expr.indices, expr.tensor.shape, strict=True):
            assert Within(index, extent).holds() or Within(index, extent) in guards, (
                f"{expr.tensor} at {index}"
            )
            _check_tables(index)
    if isinstance(expr, Guarded):
        guards = guards.union(expr.conditions)
    for child in expr.children:
        _check(child, guards, seen)


def _check_tables(index):
    for atom, _ in index.terms:
        if isinstance(atom, Lookup):
            assert Within(atom.position, atom.table.size).holds(), str(atom)
        if not isinstance(atom, Axis):
            _check_tables(argument_of(atom))
