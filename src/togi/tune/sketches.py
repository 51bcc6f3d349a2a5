"""Rules that read a kernel's declaration and say which structures of loops are worth filling in."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Read:
    """One operand of a kernel."""

    strides: Mapping[str, int | None]
    """In elements, for the axes that it moves along. None where the step varies."""
    weights: bool
    """Weights are packed to suit the schedule, so that all their strides count as 1."""


@dataclass(frozen=True)
class Kernel:
    """What a rule is told: `output[outputs] = f(sum over sums of reads)`."""

    outputs: Mapping[str, int]
    """The axes that may be tiled, with their lengths. The last is innermost in memory."""
    sums: Mapping[str, int]
    reads: tuple[Read, ...]
    """Those inside the sum, if there is one."""
    lanes: int
    registers: int


@dataclass(frozen=True)
class Sketch:
    """A structure of loops. The search fills in the sizes, the unrolling and the cache blocks."""

    vector: str | None
    """The axis that runs along the lanes."""
    tiled: tuple[str, ...] = ()
    """Further output axes of the register tile."""
    window: str | None = None
    """An axis of the sum that is unrolled whole, so that neighbours in the tile share their loads."""
    order: tuple[str, ...] | None = None
    """Of the output loops, outermost first. By default that is searched too."""


Rule = Callable[[Kernel], Iterable[Sketch]]

_LONGEST_WINDOW = 7


def vectorise(kernel: Kernel) -> Iterator[Sketch]:
    yield from [Sketch(axis) for axis in _vector_axes(kernel)] or [Sketch(None)]


def tile_for_reuse(kernel: Kernel) -> Iterator[Sketch]:
    """A sum keeps several results in registers, which share operands and hide each other's latency."""
    for vector in _vector_axes(kernel) if kernel.sums else ():
        others = [axis for axis in kernel.outputs if axis != vector][-3:]
        yield from (Sketch(vector, (axis,)) for axis in others)
        yield from (Sketch(vector, pair) for pair in itertools.pairwise(others))


def slide_windows(kernel: Kernel) -> Iterator[Sketch]:
    """Where a step of the tile and some steps of the sum move an operand alike, loads are shared."""
    for sketch in tile_for_reuse(kernel):
        for tap, length in kernel.sums.items():
            jumps = (
                (r.strides.get(sketch.tiled[-1]), r.strides.get(tap)) for r in kernel.reads if not r.weights
            )
            slides = any(
                jump and step and jump % step == 0 and 0 < jump // step < length for jump, step in jumps
            )
            if slides and tap != sketch.vector and length <= _LONGEST_WINDOW:
                yield Sketch(sketch.vector, sketch.tiled, tap)


RULES: tuple[Rule, ...] = (vectorise, tile_for_reuse, slide_windows)


def _vector_axes(kernel: Kernel) -> list[str]:
    """The output's innermost, and those along which nothing has to be gathered."""
    axes = [*kernel.outputs, *(list(kernel.sums)[-1:] if kernel.lanes > 1 else ())]
    contiguous = [
        axis
        for axis in axes
        if {read.strides.get(axis, 0) for read in kernel.reads} - {0} == {1}
        and (kernel.outputs.get(axis) or kernel.sums[axis]) >= kernel.lanes // 2
    ]
    return list(dict.fromkeys([*list(kernel.outputs)[-1:], *contiguous]))
