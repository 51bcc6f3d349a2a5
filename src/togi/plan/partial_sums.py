"""Another declaration of a long reduction: partial results, which threads can share, and then their total.

The parts follow from the shapes alone, so the order of a sum still does not depend on the number of threads.
"""

import math
from collections.abc import Callable
from dataclasses import replace

from togi.plan.algorithms import Algorithm, Algorithms
from togi.plan.fusion import Stage
from togi.plan.products import find_product
from togi.targets import Target
from togi.tensor import Axis, Computed, Reduce, Within, guarded, reduce
from togi.tensor.extent import typical
from togi.tensor.primitives import identity
from togi.tensor.traversal import reduction_of, replaced, substitute

_MOST_PARTS = 16
_SHORTEST = 1024
# About 10 µs of work, below which a second thread costs as much as it saves.
_FEWEST_SHARED_TERMS = 1 << 17


def partial_sums(stage: Stage, target: Target) -> Algorithms:
    def has_too_few_tiles(terms: int, outputs: int) -> bool:
        return outputs < 2 * target.lanes and terms * outputs >= _FEWEST_SHARED_TERMS

    if target.core.has_caches and not find_product(stage):
        yield from split_sums(stage, has_too_few_tiles)


def split_sums(stage: Stage, is_favoured: Callable[[int, int], bool]) -> Algorithms:
    """`is_favoured` takes the numbers of terms and of outputs."""
    reduction = reduction_of(stage.body)
    if reduction is None or reduction.symbols:
        return
    terms, outputs = math.prod(axis.length for axis in reduction.axes), typical(stage.output.size)
    # An outer axis leaves each part one stretch of memory.
    axis = next((axis for axis in reduction.axes if axis.length >= _MOST_PARTS), None)
    if axis and terms >= _SHORTEST:
        yield Algorithm("split", lambda: _declare(stage, reduction, axis), is_favoured(terms, outputs))


def _declare(stage: Stage, reduction: Reduce, axis: Axis) -> list[Stage]:
    even = (n for n in range(_MOST_PARTS, _MOST_PARTS // 2 - 1, -1) if axis.length % n == 0)
    length = -(-axis.length // next(even, _MOST_PARTS))
    part, within = Axis(-(-axis.length // length), "part"), Axis(length, axis.name)
    place = part.index * length + within.index
    term = guarded(
        [Within(place, axis.extent)],
        substitute(reduction.term, {axis: place}),
        identity(reduction.op, reduction.dtype),
    )
    reduced = tuple(a for a in (within if a is axis else a for a in reduction.axes) if a.extent != 1)
    body = Reduce(reduction.op, term, reduced, reduction.dtype)
    output = stage.output
    partial = Computed(
        f"{output.name}/parts", (part.extent, *output.shape), reduction.dtype, (part, *output.axes), body
    )
    total = reduce(reduction.op, [part.extent], lambda n: partial[(n, *(a.index for a in output.axes))])
    return [Stage(partial, body, stage.fused), replace(stage, body=replaced(stage.body, reduction, total))]
