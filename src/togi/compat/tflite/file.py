"""An open TFLite file, with what its subgraphs share."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from togi.compat.tflite.outline import Shape, read_outline
from togi.cpu_models import compile_source
from togi.model import Model, share_state
from togi.runtime.state import State
from togi.specialization.source import EnteredSource, MemorySource
from togi.specs import Array, Entry, Rounding, Variable

if TYPE_CHECKING:
    from togi.delegates import Delegate
    from togi.frontends.tflite.records import File as Records


class File:
    def __init__(
        self, content: bytes, threads: int, rounding: Rounding | None, delegates: "Sequence[Delegate]"
    ) -> None:
        self.outline = read_outline(content)
        self.state = State()
        self._source, self._threads = MemorySource(content), threads
        self._delegates = delegates
        self._rounding: Rounding | None = rounding

    def compile(self, subgraph: int, resized: tuple[Shape, ...] | None, exposed: tuple[int, ...]) -> Model:
        is_shared = any(signature.subgraph for signature in self.outline.signatures.values())
        entry = Entry(None, subgraph, resized, exposed, is_shared)
        # By the default entry, it finds in the cache what `togi.compile` has left there.
        source = self._source if entry == Entry() else EnteredSource(self._source, entry)
        if self._delegates:
            from togi.delegates.opening import open_delegated
            from togi.delegates.policy import Policy
            from togi.delegates.steps import CpuOptions

            cpu = CpuOptions(threads=self._threads, rounding=self._rounding)
            model = open_delegated(source, self._delegates, Policy(), cpu)
        else:
            model = compile_source(source, threads=self._threads, rounding=self._rounding)
        share_state(model, self.state)
        return model

    def constant(self, subgraph: int, index: int) -> Array | None:
        """Sparse weights are dense here, and narrow ones have a byte each."""
        return self._records.subgraphs[subgraph].tensors[index].data

    def variable(self, subgraph: int, index: int) -> Variable:
        from togi.frontends.tflite.variables import cleared, variable_name

        tensor = self._records.subgraphs[subgraph].tensors[index]
        return Variable(variable_name(subgraph, tensor), cleared(tensor))

    @cached_property
    def _records(self) -> "Records":
        """The frontend imports onnx, so it waits until a script asks for more than inputs and outputs."""
        from togi.frontends.source import DamageError
        from togi.frontends.tflite.flatbuffer import decode

        try:
            return decode(self._source.content())
        except DamageError as damage:
            raise ValueError(f"The model is not valid: {damage}. Download or export it again.") from None
