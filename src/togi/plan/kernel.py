"""The units of the task graph, and the control flow round them."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from togi.plan.blocks import Blocking
from togi.plan.buffers import Buffer
from togi.plan.chains import RowWindow
from togi.plan.nest import Nest
from togi.tensor import Extent, ForeignCall, Origin, Routine, Symbol
from togi.tensor.extent import product, symbols_of, value_of


@dataclass(frozen=True, eq=False)
class NestKernel:
    """One nest; a chain of them with `windows` between; or a group of them that follow one `blocking`."""

    nests: tuple[Nest, ...]
    origins: tuple[Origin, ...]
    windows: tuple[RowWindow, ...] = ()
    blocking: Blocking | None = None
    serial: bool = False
    """Whether it is a single step, in which one thread computes the rows one by one."""

    def windows_when(self, descending: bool) -> tuple[RowWindow, ...]:
        """Descending, each nest's rows are counted from its last."""
        if not descending:
            return self.windows
        rows = itertools.pairwise(int(nest.row.extent) for nest in self.nests if nest.row)
        return tuple(window.mirrored(*pair) for window, pair in zip(self.windows, rows, strict=True))

    @property
    def outputs(self) -> tuple[Buffer, ...]:
        return (self.nests[-1].output,)

    @cached_property
    def buffers(self) -> list[Buffer]:
        return list(dict.fromkeys(buffer for nest in self.nests for buffer in nest.buffers))

    @property
    def buffers_read(self) -> set[Buffer]:
        return {load.tensor for nest in self.nests for load in nest.loads if isinstance(load.tensor, Buffer)}

    @cached_property
    def symbols(self) -> frozenset[Symbol]:
        used = frozenset[Symbol]().union(*(nest.symbols for nest in self.nests))
        return used - self.blocking.symbols | symbols_of(self.blocking.steps) if self.blocking else used

    @property
    def operations(self) -> Extent:
        total = sum(nest.operations for nest in self.nests)
        if not (blocking := self.blocking):
            return total
        per_block = value_of(total, lambda s: blocking.size if s is blocking.rows else s.extent)
        return per_block * product(n for _, n in blocking.cursors) * blocking.extent // blocking.size


@dataclass(frozen=True, eq=False)
class RoutineKernel:
    routine: Routine | ForeignCall
    operands: tuple[Buffer, ...]
    outputs: tuple[Buffer, ...]
    origins: tuple[Origin, ...]

    @property
    def buffers(self) -> list[Buffer]:
        return list(dict.fromkeys([*self.operands, *self.outputs]))

    @property
    def buffers_read(self) -> set[Buffer]:
        return set(self.operands)

    @property
    def symbols(self) -> frozenset[Symbol]:
        return self.routine.symbols

    @property
    def operations(self) -> Extent:
        return self.routine.operations


Kernel = NestKernel | RoutineKernel


@dataclass(frozen=True)
class While:
    """Runs `body` while `flag` is set, at most `limit` times, and counts the passes in `step`."""

    flag: Buffer
    step: Buffer
    limit: Extent
    body: tuple[Step, ...]
    stacks: tuple[Buffer, ...]
    """What each pass adds an entry to."""


@dataclass(frozen=True)
class Either:
    flag: Buffer
    if_true: tuple[Step, ...]
    if_false: tuple[Step, ...]


Step = Kernel | While | Either


def each_step(steps: Sequence[Step]) -> Iterator[Step]:
    """Every step at any depth, with a loop or a branch after what it holds."""
    for step in steps:
        if isinstance(step, While):
            yield from each_step(step.body)
        elif isinstance(step, Either):
            yield from each_step((*step.if_true, *step.if_false))
        yield step


def kernels_in(steps: Sequence[Step]) -> list[Kernel]:
    return [step for step in each_step(steps) if isinstance(step, Kernel)]
