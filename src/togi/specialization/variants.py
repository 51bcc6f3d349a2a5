"""The artifacts that one model keeps in memory. Most models need just one, whatever their inputs' shapes."""

import logging
from collections.abc import Sequence

from togi.errors import InputError
from togi.runtime.artifact import Artifact
from togi.runtime.compatibility import check_runnable
from togi.runtime.engine import Engine
from togi.runtime.weights import sharing_weights
from togi.specialization.specializer import Specializer
from togi.specs import Array

MOST_VARIANTS = 8

_log = logging.getLogger(__name__)


class Variants:
    """The caller lets one thread in at a time."""

    def __init__(self, program: Artifact | Specializer, threads: int) -> None:
        self._program, self._threads = program, threads
        self._told = False
        self.engines: list[Engine] = []
        """The most recently chosen first."""

    def engine_for(self, inputs: Sequence[Array]) -> Engine:
        unmet = [engine.artifact.coverage.unmet_condition(inputs) for engine in self.engines]
        if None in unmet:
            engine = self.engines[unmet.index(None)]
        else:
            artifact = self._artifact_for(inputs, unmet[0] if unmet else None)
            check_runnable(artifact)
            engine = Engine(sharing_weights(artifact, (e.artifact for e in self.engines)), self._threads)
        self.engines = [engine, *(other for other in self.engines if other is not engine)][:MOST_VARIANTS]
        return engine

    def _artifact_for(self, inputs: Sequence[Array], unmet: str | None) -> Artifact:
        program = self._program
        if isinstance(program, Artifact):
            if condition := program.coverage.unmet_condition(inputs):
                raise InputError(
                    f"The model was compiled for calls in which {condition}, and this is not one. "
                    "Compile its source model again, and call that once like this before saving it."
                )
            return program
        artifact = program.artifact_for(inputs)
        if not self._told and (reason := _reason(program, artifact, unmet)):
            self._told = True
            _log.warning(
                "%s. The latest %d compiled forms are kept, and share their weights.", reason, MOST_VARIANTS
            )
        return artifact


def _reason(program: Specializer, artifact: Artifact, unmet: str | None) -> str | None:
    if artifact.pinned:
        names = ", ".join(map(repr, artifact.pinned))
        return f"The model is compiled for each value of {names}, which decides a shape, an axis or a branch"
    if program.default_shapes:
        return None
    pinned = dict.fromkeys(
        declared or f"{spec.name}.shape[{axis}]"
        for spec, compiled in zip(program.inputs, artifact.inputs, strict=True)
        for axis, (declared, found) in enumerate(zip(spec.shape, compiled.shape, strict=False))
        if isinstance(found, int) and not isinstance(declared, int)
    )
    if pinned:
        names = ", ".join(map(repr, pinned))
        return f"The model is compiled for each length of {names}, which its logic needs as a number"
    return unmet and f"The model is compiled again, because its logic differs unless {unmet}"
