"""Cuts a loop into runs of tiles that have the same padding and tail, so that their code needs no test."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from togi.tensor import Axis, Extent, Symbolic, Within
from togi.tensor.index import Ranges

# Each run is a copy of everything inside the loop. Beyond this many, guards are tested at run time.
_MOST_RUNS = 12


@dataclass(frozen=True)
class Run:
    """Tiles of `size` elements, from the one that starts at `first` to the one that starts at `last`."""

    first: Extent
    last: Extent
    size: int
    aligned: bool = True
    """Whether each tile starts on a whole step of its loop."""
    settled: frozenset[Within] = frozenset()
    """Conditions that the loop's run-time limits make true."""


@dataclass(frozen=True)
class Interior:
    """The places along an axis at which the `settled` conditions hold, whatever the other axes are."""

    begins: list[Extent]
    ends: list[Extent]
    settled: frozenset[Within]


def find_interior(axis: Axis, conditions: Sequence[Within], outer: Ranges) -> Interior:
    begins, ends, settled = [], [], set()
    for condition in conditions:
        stride = condition.index.stride(axis)
        if not stride or isinstance(stride, Symbolic) or condition.holds(outer) is not None:
            continue
        low, high = condition.index.bounds({**outer, axis: (0, 0)})
        below, above = (low, condition.extent - 1 - high)[:: 1 if stride > 0 else -1]
        begins.append(-(below // abs(stride)))
        ends.append(above // abs(stride) + 1)
        settled.add(condition)
    return Interior(begins, ends, frozenset(settled))


def cut_into_runs(axis: Axis, step: int, conditions: Sequence[Within], outer: Ranges) -> list[Run]:
    """For an axis of a fixed extent. `outer` holds what the enclosing runs have fixed of the other axes."""
    extent = int(axis.extent)
    relevant = [
        c for c in conditions if axis in c.index.axes and c.index.is_affine and c.holds(outer) is None
    ]
    if not relevant:
        whole, tail = divmod(extent, step)
        return [Run(0, (whole - 1) * step, step)] * bool(whole) + [
            Run(whole * step, whole * step, tail)
        ] * bool(tail)

    def pattern(start: int) -> tuple[int, object]:
        size = min(step, extent - start)
        verdicts = [condition.holds({**outer, axis: (start, start + size - 1)}) for condition in relevant]
        # A tile that straddles a border stands alone, so that each of its points can be decided.
        return size, start if None in verdicts else verdicts

    runs = []
    for (size, _), group in itertools.groupby(range(0, extent, step), pattern):
        starts = list(group)
        runs.append(Run(starts[0], starts[-1], size))
        if len(runs) > _MOST_RUNS:
            return cut_into_runs(axis, step, (), outer)
    return runs
