"""Cuts a loop into runs of tiles that have the same padding and tail, so that their code needs no test."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from togi.schedule.schedule import tile_sizes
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


def cut_into_runs(
    axis: Axis, step: int, mixed: bool, conditions: Sequence[Within], outer: Ranges
) -> list[Run]:
    """For an axis of a fixed extent. `outer` holds what the enclosing runs have fixed of the other axes."""
    plain: list[Run] = []
    start = 0
    for count, size in tile_sizes(int(axis.extent), step, mixed):
        plain.append(Run(start, start + (count - 1) * size, size, aligned=size == step or count == 1))
        start += count * size
    relevant = [
        c for c in conditions if axis in c.index.axes and c.index.is_affine and c.holds(outer) is None
    ]
    if not relevant:
        return plain

    def straddles(first: int, size: int, last: int) -> bool:
        stretch = {**outer, axis: (first, last + size - 1)}
        return any(condition.holds(stretch) is None for condition in relevant)

    runs = []
    for run in plain:
        tiles = range(int(run.first), int(run.last) + 1, run.size)
        while tiles:
            # A tile that straddles a border stands alone, so that each of its points can be decided.
            count = max(bisect_left(tiles, True, key=partial(straddles, tiles[0], run.size)), 1)
            runs.append(replace(run, first=tiles[0], last=tiles[count - 1]))
            if len(runs) > _MOST_RUNS:
                return plain
            tiles = tiles[count:]
    return runs
