"""Traces generated code in this process."""

from collections.abc import Sequence

from togi.analyze.tasks import TaskGraph, outline
from togi.analyze.timeline import Run
from togi.runtime.artifact import Artifact
from togi.runtime.engine import Engine
from togi.specialization import Specializer
from togi.specs import Array

_BRIEF_SECONDS = 0.005
"""A shorter run would show that reading the last log has emptied the caches, so another goes before it."""
_WITHOUT_SOURCE = (
    "A compiled model keeps no shapes, layouts, buffers or assembly, and counts operations at typical "
    "shapes. Profile the file that it came from to see those."
)


class Native:
    """One artifact, with a call that it serves."""

    def __init__(self, program: Artifact | Specializer, artifact: Artifact, inputs: Sequence[Array]) -> None:
        self._program, self.artifact, self.inputs = program, artifact, inputs
        self._engines = {1: Engine(artifact, 1)}
        self._is_brief = True

    def engine(self, threads: int) -> Engine:
        if threads not in self._engines:
            self._engines[threads] = Engine(self.artifact, threads)
        return self._engines[threads]

    def trace(self, threads: int) -> Run:
        engine = self.engine(threads)
        if self._is_brief:
            engine.run(self.inputs)
        trace = engine.trace(self.inputs)
        self._is_brief = trace.seconds < _BRIEF_SECONDS
        return Run.of(trace)

    def run_alone(self) -> None:
        self.engine(1).run(self.inputs)

    def graph(self, with_assembly: bool) -> TaskGraph:
        artifact, measures = self.artifact, self.engine(1).measure(self.inputs)
        if isinstance(self._program, Specializer):
            from togi.analyze.anatomy import Anatomy  # It imports the compiler.

            with self._program.stages_of(artifact, self.inputs) as stages:
                # Code for free dimensions may have been compiled for an earlier call, and differently.
                if tuple(stages.module.kernels) == artifact.kernels:
                    return Anatomy(stages, measures.table.tolist()).graph(with_assembly)
        graph = outline(artifact.kernels, measures.arena_bytes, artifact.weights.nbytes)
        graph.notes.append(_WITHOUT_SOURCE)
        return graph
