"""Operators that put elements in order."""

import numpy as np

from togi.ops.functions import equal, negation
from togi.ops.node import Node, require
from togi.ops.ordering import Heap, Precedence, is_above, is_below, is_level, stably
from togi.ops.patterns import reshaped, transposed
from togi.ops.registry import operator
from togi.ops.shapes import dimension_of, holds_one_value, replaced
from togi.tensor import (
    Constant,
    Expr,
    Extent,
    Lengths,
    Literal,
    RoutineBuilder,
    Tensor,
    compute,
    gather,
    position,
)
from togi.tensor.extent import larger, product, typical


@operator("TopK")
def top_k(node: Node) -> tuple[Tensor, Tensor]:
    """The results are sorted even where they need not be."""
    x = node.input(0)
    dimension = dimension_of(node.integer("axis", -1), x.rank)
    k = _checked_k(node, x.shape[dimension])
    lines = reshaped(x, (product(x.shape[:dimension]), x.shape[dimension], product(x.shape[dimension + 1 :])))
    values, indices = _best(lines, k, is_above if node.flag("largest", True) else is_below)
    shape = replaced(x.shape, [dimension], [k])
    return reshaped(values, shape), reshaped(indices, shape)


@operator("Unique")
def unique(node: Node) -> tuple[Tensor, ...]:
    """As in NumPy, NaNs count as one value, the greatest."""
    x = node.input(0)
    if "axis" not in node.attributes:
        x = reshaped(x, (x.size,))
    dimension = dimension_of(node.integer("axis", 0), x.rank)
    others = [d for d in range(x.rank) if d != dimension]
    extent, width = x.shape[dimension], product(x.shape[d] for d in others)
    rows = reshaped(transposed(x, [dimension, *others]), (extent, width))
    found, firsts, inverse, counts = _classes(rows, in_sorted_order=node.flag("sorted", True))
    distinct = node.count(found, extent)
    values = compute(
        replaced(x.shape, [dimension], [distinct]),
        lambda *at: gather(x, (*at[:dimension], firsts[at[dimension]], *at[dimension + 1 :])),
    )
    return values, compute((distinct,), firsts.__getitem__), inverse, compute((distinct,), counts.__getitem__)


def _checked_k(node: Node, extent: Extent) -> Extent:
    if node.opset < 10:
        wanted: Extent = node.integer("k")
    elif isinstance(node.input(1), Constant | Lengths):
        wanted = node.known_extent(1)
    else:
        require(holds_one_value(node.input(1)), "input 1 must hold one value")
        given = reshaped(node.input(1), ())
        _check_k(node, given[()], extent)
        return node.count(given, extent)
    _check_k(node, position(wanted), extent)
    return larger(wanted, 0)


def _check_k(node: Node, k: Expr, extent: Extent) -> None:
    holds, otherwise = (k >= 0) & (k <= position(extent)), f"k must be from 0 to {extent}"
    if isinstance(holds, Literal):
        require(holds.value, otherwise)
    else:
        node.check(compute((), lambda: holds), otherwise)


def _best(x: Tensor, k: Extent, beats: Precedence) -> tuple[Tensor, Tensor]:
    """The `k` best along the middle of three dimensions, and their positions.

    A heap holds the best so far with the worst on top, so most elements cost one comparison.
    """
    outer, extent, inner = x.shape
    code = RoutineBuilder("top_k", steps=outer * inner)
    elements = code.operand(x)
    values, indices = (code.result((outer, k, inner), dtype) for dtype in (x.dtype, np.int64))
    before = code.variable(code.step / position(inner))
    after = code.variable(code.step - before * position(inner))

    def value(at: Expr) -> Expr:
        return elements[before, at, after]

    heap = Heap(code, code.result((outer * inner, k)), lambda a, b: stably(beats, value(b), value(a), b, a))
    with code.loop(k) as at:
        heap.append(at)
    heap.arrange()
    worst = code.variable(value(heap.top))
    with code.loop(k, extent) as at, code.when(beats(value(at), worst)):
        heap.replace_top(at)
        code.set(worst, value(heap.top))
    with code.loop(k):
        at = heap.pop()
        values[before, heap.size, after] = value(at)
        indices[before, heap.size, after] = at
    results = code.finish(operations=outer * inner * (4 * extent + k * _sinking_cost(k) * 2)).results
    return results[0], results[1]


def _classes(x: Tensor, in_sorted_order: bool) -> tuple[Tensor, ...]:
    """Groups the equal rows of a matrix.

    It gives the number of classes, the first row of each, the class of each row and the size of each class.
    """
    extent, width = x.shape
    code = RoutineBuilder("unique")
    elements, found = code.operand(x), code.result(())
    firsts, classes, sizes, leaders = (code.result((extent,)) for _ in range(4))

    def deciding_elements(a: Expr, b: Expr) -> tuple[Expr, Expr]:
        """The first pair in which two rows differ, or else their last."""
        column = code.variable(0)
        pair = elements[a, column], elements[b, column]
        if width != 1:
            with code.as_long_as((column + 1 < position(width)) & is_level(*pair)):
                code.set(column, column + 1)
        return pair

    def classify(row: Expr) -> None:
        with code.when(equal(leaders[row], row)):
            classes[row] = found[()]
            firsts[found[()]] = row
            sizes[found[()]] = 0
            found[()] += 1
        classes[row] = classes[leaders[row]]
        sizes[classes[row]] += 1

    found[()] = 0
    heap = Heap(code, code.result((1, extent)), lambda a, b: stably(is_below, *deciding_elements(a, b), a, b))
    with code.loop(extent) as row:
        heap.append(row)
    heap.arrange()
    leader = code.variable(heap.top)
    with code.loop(extent):
        row = heap.pop()
        with code.when(negation(is_level(*deciding_elements(row, leader)))):
            code.set(leader, row)
        leaders[row] = leader
        if in_sorted_order:
            classify(row)
    if not in_sorted_order:
        with code.loop(extent) as row:
            classify(row)
    return code.finish(operations=extent * (width + _sinking_cost(extent))).results[:4]


def _sinking_cost(size: Extent) -> int:
    return 20 * typical(size).bit_length()
