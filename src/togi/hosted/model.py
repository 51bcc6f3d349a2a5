"""A partitioned model, as the user calls it."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import onnx

from togi.errors import InputError, NeedsHostError, UnsupportedError
from togi.frontends import variables
from togi.hosted.partition import partition
from togi.hosted.preparation import prepare
from togi.hosted.stepped import SteppedModel
from togi.hosted.steps import Block, HostStep, NativeSegment, Value
from togi.hosted.values import delivered
from togi.limits import within_memory
from togi.model import Model, check_threads
from togi.runtime.cache import CacheChoice
from togi.runtime.state import State
from togi.specialization import Specializer
from togi.specialization.source import ModelLike, Source, open_source
from togi.specialization.turns import compiler_turn
from togi.specs import Rounding


class HostedModel(SteppedModel):
    def __init__(
        self,
        source: Source,
        target: str,
        threads: int | None,
        shapes: Mapping[str, Sequence[int]],
        rounding: Rounding | None,
        cache: CacheChoice,
        cuts: frozenset[str],
    ) -> None:
        self._arguments = (source, target, check_threads(threads), dict(shapes), rounding, cache, cuts)
        self._state, self._threads = State(), threads

        def compile_segment(segment: onnx.ModelProto) -> Model:
            return Model(Specializer(segment, target, {}, cache, rounding), threads)

        with compiler_turn(), source.parsed() as model:
            source.digest_data_files(source.data_files(model))
            self._variables = variables(model)
            prepare(model)
            self._read_signature(model.graph, shapes)
            self._block = partition(model, compile_segment, cuts)

    @classmethod
    def open(
        cls,
        model: ModelLike | Source,
        *,
        target: str = "native",
        threads: int | None = None,
        shapes: Mapping[str, Sequence[int]] | None = None,
        rounding: Rounding | None = None,
        cache: CacheChoice = True,
        cuts: frozenset[str] = frozenset(),
    ) -> "HostedModel":
        """Takes what `togi.compile` takes. A segment is compiled when it first runs.

        `cuts` names the nodes whose shapes are known to depend on computed values. Others show as it runs.
        """
        if isinstance(model, str | os.PathLike) and Path(model).is_fifo():
            raise InputError(
                f"'{model}' is a pipe, and this model must be read twice. Save it to a file first."
            )
        return cls(open_source(model, shapes), target, threads, shapes or {}, rounding, cache, cuts)

    @property
    def host_steps(self) -> list[HostStep]:
        return [step for step in self._block.all_steps() if isinstance(step, HostStep)]

    @property
    def native_segments(self) -> list[NativeSegment]:
        return [step for step in self._block.all_steps() if isinstance(step, NativeSegment)]

    def rewire(self, change: Callable[[Block], Block]) -> None:
        """For a profiler, which puts steps of its own around the model's."""
        self._block = change(self._block)

    def save(self, path: str | os.PathLike[str]) -> None:
        nodes = [f"{step.operator} node '{step.node}'" for step in self.host_steps]
        outside = ", ".join(nodes) or "an input or output that is not a tensor of numbers"
        raise UnsupportedError(
            f"A .togi file holds generated code alone, and this runs outside it: {outside}. "
            "Keep the model's own file, whose compiled parts are in the cache."
        )

    def _recipe(self) -> tuple[Callable[..., Model], tuple[Any, ...]]:
        return HostedModel, self._arguments

    def _run_block(self, arguments: Sequence[Value]) -> list[Value]:
        while True:
            cuts = self._arguments[-1]
            try:
                with within_memory("This inference"):
                    return [delivered(output) for output in self._block.run({}, arguments)]
            except NeedsHostError as error:
                # Whether a node has a native form can depend on the shapes, which a segment learns only now.
                if error.node is None or error.node in cuts:
                    raise UnsupportedError(str(error)) from None
                recut = HostedModel(*self._arguments[:-1], cuts | {error.node})
                vars(self).update(vars(recut), _state=self._state)
