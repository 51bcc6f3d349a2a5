"""Runs an artifact: one foreign call an inference, with the GIL released."""

import math
import time
from collections.abc import Sequence
from functools import partial

import numpy as np

from togi.errors import InputError
from togi.runtime.artifact import Artifact
from togi.runtime.pool import Pool
from togi.runtime.state import State
from togi.runtime.workspace import Code, Measures, Workspace
from togi.specs import Array


class Engine:
    """Inputs must already be row-major, aligned, of the artifact's types, and within its coverage.

    Any number of threads may call at once. Each gets an arena of its own, and one of them the workers.
    """

    def __init__(self, artifact: Artifact, threads: int) -> None:
        self.artifact = artifact
        self.threads = threads if any(kernel.parallel for kernel in artifact.kernels) else 1
        self._code = Code(artifact)
        self._fixed = None if artifact.sizes else Measures.of(artifact, ())
        self._counted = artifact.sizes.counted if artifact.sizes else ()
        self._workspaces = Pool(partial(Workspace, self._code, artifact), self.threads)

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

    def _call(self, inputs: Sequence[Array], trace: Array | None, measures: Measures) -> list[Array]:
        try:
            outputs = [np.empty(shape, dtype) for shape, dtype in measures.outputs]
        except (MemoryError, ValueError) as error:
            raise InputError(f"The outputs for these inputs do not fit in memory: {error}") from None
        workspace, home = self._workspaces.take()
        try:
            workspace.run((*inputs, *outputs), measures, trace)
            return cut_to_counts(outputs, self._counted, workspace.counts) if self._counted else outputs
        finally:
            home.append(workspace)

    def profile(self, inputs: Sequence[Array]) -> list[float]:
        """The seconds from each kernel's first start to its last end in one inference."""
        starts, ends = self.spans(inputs).T
        return np.nan_to_num(ends - starts).tolist()

    def spans(self, inputs: Sequence[Array]) -> Array:
        """A row for each kernel: the seconds at its first start and last end, or NaN if it did not run."""
        if not self.artifact.kernels:
            return np.zeros((0, 2))
        trace = np.zeros((self.threads, len(self.artifact.kernels), 2), np.int64)
        start = time.perf_counter()
        self.run(inputs, trace)
        seconds = time.perf_counter() - start
        starts = np.where(trace[..., 0] > 0, trace[..., 0], np.iinfo(np.int64).max).min(axis=0)
        ends = trace[..., 1].max(axis=0)
        ticks = np.stack([starts, ends], axis=1) - starts.min()
        return np.where((ends >= starts)[:, None], ticks * seconds / (ends.max() - starts.min()), np.nan)


def cut_to_counts(outputs: list[Array], counted: Sequence[tuple[int, int]], counts: Array) -> list[Array]:
    """The code writes an output densely for its real shape, at the start of the room that it was given."""
    shapes = [list(output.shape) for output in outputs]
    for (number, axis), count in zip(counted, counts.tolist(), strict=True):
        shapes[number][axis] = count
    return [
        output if [*output.shape] == shape else output.reshape(-1)[: math.prod(shape)].reshape(shape).copy()
        for output, shape in zip(outputs, shapes, strict=True)
    ]
