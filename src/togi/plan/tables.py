"""Replaces a function of one byte by a table, on cores where a lookup is as cheap as any other load.

A quantised hard swish or sigmoid then costs the same as no activation at all.
"""

from dataclasses import replace

import numpy as np

from togi.plan.fusion import Stage
from togi.tensor import Apply, Axis, Expr, Index, Literal, Load, Take, cast, constant, evaluate_over, quantize
from togi.tensor.traversal import reduction_of, replaced, walk

_MOST_ENTRIES = 256
# A lookup takes about this many instructions.
_LOOKUP_OPERATIONS = 3
# Generated code and NumPy may differ in the last bit of these, and every target must give the same integers.
_INEXACT = {"exp", "log", "tanh"}


def with_tables(stage: Stage) -> Stage:
    reduction = reduction_of(stage.body)
    summed = set(walk(reduction)) if reduction else set()
    sources: dict[Expr, Expr] = {}
    for node in walk(stage.body):
        if node not in summed and (source := _source(node, sources)):
            sources[node] = source
    inner = {child for node, source in sources.items() if node is not source for child in node.children}
    tables = {
        node: _looked_up(node, source)
        for node, source in sources.items()
        if node not in inner and _operations(node, source) > _LOOKUP_OPERATIONS
    }
    # One at a time and from the top, since replacing a node gives those above it new identities.
    body = stage.body
    for node in reversed(tables):
        body = replaced(body, node, tables[node])
    return replace(stage, body=body)


def _source(node: Expr, sources: dict[Expr, Expr]) -> Expr | None:
    """The one value of few possibilities on which `node` depends; itself, if it is the first such."""
    if isinstance(node, Apply) and node.op not in _INEXACT:
        found = {sources.get(child) for child in node.operands if not isinstance(child, Literal)}
        if len(found) == 1 and None not in found:
            return found.pop()
    return node if 0 < len(_values(node)) <= _MOST_ENTRIES else None


def _values(node: Expr) -> range:
    match node:
        case Apply("quantize", (_, _, Literal(low), Literal(high))):
            return range(int(low), int(high) + 1)
        case Load() if node.dtype in (np.uint8, np.int8):
            return range(np.iinfo(node.dtype).min, np.iinfo(node.dtype).max + 1)
    return range(0)


def _operations(node: Expr, source: Expr) -> int:
    """Without conversions, which the lookup needs too. Quantising is two clamps and a rounding at least."""
    between = (n.op for n in set(walk(node)) - set(walk(source)) if isinstance(n, Apply))
    return sum({"cast": 0, "quantize": 3}.get(op, 1) for op in between)


def _looked_up(node: Expr, source: Expr) -> Expr:
    values = _values(source)
    entry = Axis(len(values), "entry")
    argument = constant(np.array(values).astype(source.dtype))[entry.index]
    results = evaluate_over([entry], replaced(node, source, argument))
    table = constant(np.ascontiguousarray(results), "table")
    offset, first = cast(source, np.int32), values.start
    match source:
        case Apply("quantize", (real, Literal(zero_point), _, _)):
            first -= int(zero_point)
            offset = quantize(real, 0, first, first + len(values) - 1, np.int32)
    return Take(Load(table, (Index.of(-first),), table.dtype), offset, table.dtype)
