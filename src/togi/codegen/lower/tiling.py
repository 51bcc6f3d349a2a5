"""The loops that take one axis tile by tile. Each kind of tile is a copy of everything inside the loop."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from togi.codegen.loops import BOOL, Immediate, Type, Value, word
from togi.codegen.lower.frame import Frame
from togi.codegen.lower.runs import Interior, Run, cut_into_runs, find_interior
from togi.tensor import Axis, Symbolic, Take, Within
from togi.tensor.traversal import walk

Limits = tuple[Value, Value]


def each_tile(
    frame: Frame, axis: Axis, conditions: Sequence[Within], limits: Limits | None = None
) -> Iterator[None]:
    """Writes the loops over one axis, and yields inside each. `limits` narrows them at run time."""
    varying = [condition for condition in conditions if not frame.is_uniform(condition)]
    if isinstance(axis.extent, Symbolic):
        return _FreeAxis(frame, axis, limits).tiles(varying)
    return _fixed_tiles(frame, axis, varying, limits)


def _fixed_tiles(
    frame: Frame, axis: Axis, conditions: Sequence[Within], limits: Limits | None
) -> Iterator[None]:
    """`limits` take the tiles that start within them."""
    builder, words, mixed = frame.builder, frame.builder.words, axis.name == frame.schedule.mixed
    for run in cut_into_runs(axis, frame.step(axis), mixed, conditions, frame.ranges()):
        first, after = frame.value(run.first), frame.value(run.last + 1)
        begin, end = limits or (first, after)
        begin = words("max", begin, first)
        if limits and not run.aligned:
            skipped = words("div", words("add", words("sub", begin, first), run.size - 1), run.size)
            begin = words("add", first, words("mul", skipped, run.size))
        with (
            builder.loop(begin, words("min", end, after), run.size) as at,
            _entered(frame, axis, run, first if run.first == run.last else at),
        ):
            yield


@contextmanager
def _entered(frame: Frame, axis: Axis, run: Run, origin: Value) -> Iterator[None]:
    frame.runs[axis], frame.origins[axis] = run, origin
    yield
    del frame.runs[axis], frame.origins[axis]


class _FreeAxis:
    """An axis whose extent comes at run time: whole tiles while they fit, and then ever smaller ones."""

    def __init__(self, frame: Frame, axis: Axis, limits: Limits | None) -> None:
        self._frame, self._axis, self._builder = frame, axis, frame.builder
        self._step = frame.step(axis)
        extent = frame.value(axis.extent)
        self._end = self._builder.words("min", limits[1], extent) if limits else extent
        self._next = self._builder.variable(limits[0] if limits else word(0))

    def tiles(self, conditions: Sequence[Within]) -> Iterator[None]:
        if self._axis in self._frame.nest.unrolled:
            # A choice is decided by the place within a step, so what is left over must be one tile.
            for size in range(self._step, 0, -1):
                yield from self._while_they_fit(size, self._end, aligned=True)
            return
        interior = find_interior(self._axis, conditions, self._frame.ranges())
        if interior.settled:
            yield from self._with_borders(interior)
            return
        masked = self._can_mask()
        for size in self._sizes() + [1] * (self._step > 1 and not masked):
            yield from self._while_they_fit(size, self._end, aligned=size == self._step)
        if masked:
            yield from self._masked_vector()

    def _sizes(self) -> list[int]:
        """The tiles that are larger than one place."""
        if self._axis is self._frame.vector:
            return list(dict.fromkeys([self._step, self._frame.target.lanes]))
        return [self._step, *(1 << n for n in range((self._step - 1).bit_length() - 1, 0, -1))]

    def _with_borders(self, interior: Interior) -> Iterator[None]:
        """The borders on both sides share one copy, which takes a place at a time and tests its guards."""
        frame, builder, words = self._frame, self._builder, self._builder.words
        begin: Value = word(0)
        end = self._end
        for low, high in zip(interior.begins, interior.ends, strict=True):
            begin, end = words("max", begin, frame.value(low)), words("min", end, frame.value(high))
        with builder.repeat():
            with builder.when(words("less_equal", begin, builder.get(self._next))):
                for size in self._sizes():
                    yield from self._while_they_fit(size, end, settled=interior.settled)
            at = builder.get(self._next)
            builder.do("leave_if", words("less_equal", self._end, at))
            with _entered(frame, self._axis, Run(0, self._axis.extent - 1, 1, aligned=False), at):
                yield
            builder.set(self._next, words("add", at, 1))

    def _while_they_fit(
        self, size: int, end: Value, aligned: bool = False, settled: frozenset[Within] = frozenset()
    ) -> Iterator[None]:
        builder, run = self._builder, Run(0, self._axis.extent - size, size, aligned, settled)
        with builder.loop(builder.get(self._next), builder.words("sub", end, size - 1), size) as at:
            with _entered(self._frame, self._axis, run, at):
                yield
            builder.set(self._next, builder.words("add", at, size))

    def _can_mask(self) -> bool:
        """Not where lanes are loaded, stored or tested one by one."""
        frame, axis = self._frame, self._axis
        return (
            axis is frame.vector
            and all(
                access.inner.get(axis, 0) in (0, 1) for access in (frame.output, *frame.accesses.values())
            )
            and not any(axis in condition.index.axes for condition in frame.nest.conditions)
            and not any(
                isinstance(node, Take) and axis in node.offset.free_axes for node in walk(frame.nest.body)
            )
        )

    def _masked_vector(self) -> Iterator[None]:
        frame, builder, lanes = self._frame, self._builder, self._frame.target.lanes
        at = builder.get(self._next)
        with builder.when(builder.words("less", at, self._end)):
            numbers = Immediate(tuple(range(lanes)), Type(np.dtype(np.int32), lanes))
            left = builder.pure("cast", numbers.type.scalar, builder.words("sub", self._end, at))
            frame.mask = builder.pure(
                "less", Type(BOOL.dtype, lanes), numbers, builder.pure("splat", numbers.type, left)
            )
            with _entered(frame, self._axis, Run(0, self._axis.extent - 1, lanes, aligned=False), at):
                yield
            frame.mask = None
