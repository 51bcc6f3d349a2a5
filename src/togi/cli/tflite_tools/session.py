"""A model that is opened first and compiled afterwards, once a tool has settled its shapes."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from togi.api import create_delegate
from togi.cli.tflite_tools.flags import OWN_CODE, DelegateFlags, warn_of
from togi.errors import InputError, NeedsHostError, TogiError, ValuesNeededError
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

if TYPE_CHECKING:
    from togi.delegates import Delegate


class Session:
    model: Model
    program: Artifact | Specializer | None
    """None where part of the model runs outside generated code, or on a delegate."""

    def __init__(self, path: Path, threads: int, subgraph: int = 0) -> None:
        """Less than one thread means one for each core."""
        self.threads = check_threads(max(threads, 0) or None) or usable_cores()
        self.source: Source | None = None
        self.target = "native"
        self._path, self._entry = path, Entry(subgraph=subgraph)
        if is_artifact_file(path):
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
        by_name = self._settle(shapes)
        if self.source is not None:
            self._open(by_name)

    def delegate(self, shapes: Sequence[Shape], flags: DelegateFlags, fully: bool = False) -> list[str]:
        """`compile`, for the delegates that the flags ask for. Returns the names of those that have a part.

        As in the original, one that is unavailable gives a warning, unless it must take the model `fully`.
        """
        chosen = [each for flag in flags.delegates.items() if (each := self._available(*flag, fully))]
        if not chosen:
            self.compile(shapes)
            return []
        from togi.delegates.model import DelegatedModel
        from togi.delegates.policy import Policy
        from togi.delegates.steps import CpuOptions

        most = flags.max_delegated_partitions if flags.max_delegated_partitions > 0 else None
        policy = Policy(most_subgraphs=most, least_nodes=flags.min_nodes_per_partition, strict=fully)
        cpu = CpuOptions(self.target, self.threads, self._settle(shapes))
        self.program, self.model = None, (model := DelegatedModel(self._entered(), chosen, policy, cpu))
        model.prepare()
        if fully and (left := next((each for each in model.placements if not each.subgraph), None)):
            raise InputError(
                f"--require_full_delegation cannot be met: {left.operator} node '{left.node}' stays on the "
                f"CPU ({left.reason}). `togi inspect --delegate` shows all that do."
            )
        return list(dict.fromkeys(each.device for each in model.placements if each.subgraph))

    def _available(self, flag: str, name: str, fully: bool) -> "Delegate | None":
        try:
            if self.source is None:
                raise InputError("A .togi file holds code for the CPU alone.")
            return create_delegate(name)
        except TogiError as error:
            if fully:
                raise InputError(f"--require_full_delegation cannot be met with --{flag}: {error}") from None
            warn_of(flag, f"{OWN_CODE} {error}")
            return None

    def _settle(self, shapes: Sequence[Shape]) -> dict[str, Shape]:
        by_name = {spec.name: shape for spec, shape in zip(self.model.inputs, shapes, strict=True)}
        if self.source is None:
            bind_dimensions(self.model.inputs, by_name)
        elif isinstance(self._file, NetsSource):  # whose inputs are those that have shapes
            self._file = open_source(self._path, by_name)
        # LiteRT also resizes the dimensions that a file fixes.
        elif [*shapes] != [s.shape for s in self.model.inputs] and read_signatures(self._path) is not None:
            self._entry = replace(self._entry, resized=tuple(shapes))
        return by_name

    def _entered(self) -> Source:
        if self._entry == Entry():
            return self._file
        assert isinstance(self._file, FileSource)
        return EnteredSource(self._file, self._entry)

    def _open(self, shapes: dict[str, Shape] | None) -> None:
        self.source = self._entered()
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
