"""A model that is opened first and compiled afterwards, once a tool has settled its shapes."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from togi.errors import NeedsHostError, ValuesNeededError
from togi.host import usable_cores
from togi.model import Model, check_threads
from togi.runtime.artifact import Artifact
from togi.runtime.artifact_file import is_artifact_file, load_artifact
from togi.runtime.compatibility import check_runnable
from togi.specialization import Specializer
from togi.specialization.shapes import Shape, bind_dimensions, fixed_shapes
from togi.specialization.source import EnteredSource, FileSource, NetsSource, Source, open_source
from togi.specs import Entry
from togi.tflite_metadata import read_signatures


class Session:
    model: Model
    program: Artifact | Specializer | None
    """None where part of the model runs outside generated code."""

    def __init__(self, path: Path, threads: int, subgraph: int = 0) -> None:
        """Less than one thread means one for each core."""
        self.threads = check_threads(max(threads, 0) or None) or usable_cores()
        self.source: Source | None = None
        self.target = "native"
        self._path, self._entry = path, Entry(subgraph=subgraph)
        if path.suffix == ".togi" or is_artifact_file(path):
            self.program = artifact = load_artifact(path)
            check_runnable(artifact)
            self.model, self.target = Model(artifact, self.threads), artifact.target
        else:
            self._file = open_source(path)
            self._open(None)

    @property
    def unranked(self) -> frozenset[str]:
        """The inputs for which the model declares no shape."""
        return self.program.unranked if isinstance(self.program, Specializer) else frozenset()

    def compile(self, shapes: Sequence[Shape]) -> None:
        """Now, so that no timed run includes it. That cannot be done for a model that needs the host."""
        by_name = {spec.name: shape for spec, shape in zip(self.model.inputs, shapes, strict=True)}
        if self.source is None:
            bind_dimensions(self.model.inputs, by_name)
            return
        # LiteRT also resizes the dimensions that a file fixes.
        if [*shapes] != [spec.shape for spec in self.model.inputs] and read_signatures(
            self._path
        ) is not None:
            self._entry = replace(self._entry, resized=tuple(shapes))
        if isinstance(self._file, NetsSource):  # whose inputs are those that have shapes
            self._file = open_source(self._path, by_name)
        self._open(by_name)

    def _open(self, shapes: dict[str, Shape] | None) -> None:
        self.source = self._file
        if self._entry != Entry():
            assert isinstance(self._file, FileSource)
            self.source = EnteredSource(self._file, self._entry)
        try:
            self.program = specializer = Specializer(self.source, self.target, shapes or {}, cache=True)
            if shapes is not None and (fixed := fixed_shapes(specializer.inputs)) is not None:
                with suppress(ValuesNeededError):
                    self.program = specializer.artifact(fixed)
            self.model = Model(self.program, self.threads, self._hosted)
        except NeedsHostError:
            self.program, self.model = None, self._hosted()

    def _hosted(self) -> Model:
        from togi.hosted import HostedModel  # It imports onnx, which other models must not pay for.

        assert self.source is not None
        return HostedModel.open(self.source, threads=self.threads)
