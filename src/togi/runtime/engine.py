"""Runs an artifact: one foreign call an inference, with the GIL released."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from togi.errors import InputError
from togi.runtime.artifact import Artifact
from togi.runtime.binding import Binding
from togi.runtime.pool import Pool
from togi.runtime.state import State
from togi.runtime.trace import Trace, event_counts, new_log, read_log
from togi.runtime.workspace import Code, Measures, Workspace, addresses_of
from togi.specs import Array

_MOST_EVENTS = 1 << 20


class Engine:
    """Inputs must already be row-major, aligned, of the artifact's types, and within its coverage.

    Any number of threads may call at once. Each gets an arena of its own, and one of them the workers.
    """

    def __init__(self, artifact: Artifact, threads: int) -> None:
        self.artifact = artifact
        self.threads = threads if any(kernel.needs_workers for kernel in artifact.kernels) else 1
        self._code = Code(artifact)
        self._fixed = None if artifact.sizes else Measures.of(artifact, ())
        self._counted = artifact.sizes.counted if artifact.sizes else ()
        self._workspaces = Pool(partial(Workspace, self._code, artifact), self.threads)
        self._traced: dict[tuple[tuple[int, ...], ...], Measures] = {}
        """Kept from one trace to the next, as a model keeps them between calls."""
        self._log_capacity = 1 + len(artifact.kernels) * (1 if self.threads == 1 else 16)

    def measure(self, inputs: Sequence[Array]) -> Measures:
        """For callers that meet the same shapes again."""
        return self._fixed or Measures.of(self.artifact, inputs)

    def run(
        self,
        inputs: Sequence[Array],
        trace: Array | None = None,
        measures: Measures | None = None,
        state: State | None = None,
    ) -> list[Array]:
        """Without a `state`, it is a first inference."""
        sized = measures or self.measure(inputs)
        if variables := self.artifact.variables:
            return (state or State()).advance(
                variables, lambda old: self._call((*inputs, *old), trace, sized)
            )
        return self._call(inputs, trace, sized)

    def bind(self, inputs: Sequence[Array], state: State) -> Binding | None:
        """None if what the inputs hold decides the shape of an output, or whether this code serves them."""
        if self._counted or self.artifact.pinned:
            return None
        return Binding(self._workspaces, self.measure(inputs), inputs, self.artifact.variables, state)

    def _call(self, inputs: Sequence[Array], trace: Array | None, measures: Measures) -> list[Array]:
        try:
            outputs = [np.empty(shape, dtype) for shape, dtype in measures.outputs]
        except (MemoryError, ValueError) as error:
            raise InputError(f"The outputs for these inputs do not fit in memory: {error}") from None
        workspace, home = self._workspaces.take()
        try:
            workspace.run(addresses_of((*inputs, *outputs)), measures, trace)
            return cut_to_counts(outputs, self._counted, workspace.counts) if self._counted else outputs
        finally:
            home.append(workspace)

    def trace(self, inputs: Sequence[Array]) -> Trace:
        """Of one first inference, which is repeated if its log proves too short."""
        shapes = tuple(array.shape for array in inputs)
        if (measures := self._traced.get(shapes)) is None:
            self._traced = {shapes: (measures := self.measure(inputs))}
        ticks, tick_seconds = self._code.ticks, self._code.tick_seconds
        while True:
            log = new_log(self.threads, self._log_capacity)
            began = ticks()
            self.run(inputs, log, measures)
            ended = ticks()
            needed = int(event_counts(log).max())
            if needed <= self._log_capacity or self._log_capacity == _MOST_EVENTS:
                return read_log(log, began, ended, tick_seconds)
            self._log_capacity = min(2 * needed, _MOST_EVENTS)

    def profile(self, inputs: Sequence[Array]) -> list[float]:
        """Each kernel's seconds in one inference."""
        return self.trace(inputs).kernel_seconds(len(self.artifact.kernels)).tolist()


def cut_to_counts(outputs: list[Array], counted: Sequence[tuple[int, int]], counts: Array) -> list[Array]:
    """The code writes an output densely for its real shape, at the start of the room that it was given."""
    shapes = [list(output.shape) for output in outputs]
    for (number, axis), count in zip(counted, counts.tolist(), strict=True):
        shapes[number][axis] = count
    return [
        output if [*output.shape] == shape else output.reshape(-1)[: math.prod(shape)].reshape(shape).copy()
        for output, shape in zip(outputs, shapes, strict=True)
    ]
