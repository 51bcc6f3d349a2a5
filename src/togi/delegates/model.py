"""A model that delegates share with the CPU, as the user calls it."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import onnx_ir as ir

from togi.delegates.interface import Delegate
from togi.delegates.partition import Partition, Placement
from togi.delegates.partitioner import partition
from togi.delegates.policy import Policy
from togi.delegates.steps import CpuOptions, compile_partition
from togi.errors import InputError, UnsupportedError
from togi.frontends import own_inputs, recorded_shapes, variables
from togi.hosted.preparation import prepare
from togi.hosted.stepped import SteppedModel
from togi.hosted.steps import Block, Value
from togi.hosted.values import delivered
from togi.model import Model, check_threads
from togi.runtime.forks import ProcessLock
from togi.runtime.state import State
from togi.specialization.shapes import Shape, describe_free_inputs, example_shape, fixed_shapes, is_fixed
from togi.specialization.source import Source
from togi.specialization.turns import compiler_turn
from togi.specialization.variants import MOST_VARIANTS
from togi.specs import TensorSpec, containers_of

_CallShapes = tuple[Shape | None, ...]
"""Of the inputs, with None for one that is not a tensor."""


class DelegatedModel(SteppedModel):
    """It is partitioned and compiled for the shapes of each call, and keeps the latest few forms."""

    def __init__(
        self, source: Source, delegates: Sequence[Delegate], policy: Policy, cpu: CpuOptions
    ) -> None:
        self._source, self._delegates, self._policy, self._cpu = source, tuple(delegates), policy, cpu
        self._state, self._threads = State(), check_threads(cpu.threads)
        self._forms: dict[_CallShapes | None, tuple[Partition, Block]] = {}
        """The most recently compiled last. One that serves all shapes is under None."""
        self._latest: tuple[Partition, Block] | None = None
        self._lock = ProcessLock()
        with compiler_turn(), source.parsed() as model:
            source.digest_data_files(source.data_files(model))
            self._variables = variables(model)
            recorded = None if cpu.shapes else recorded_shapes(model)
            self._prepare_graph(model)
        self._shown = [*self._inputs, *self._outputs]
        if recorded:
            self._shown = [replace(s, shape=shape) for s, shape in zip(self._shown, recorded, strict=True)]

    @property
    def inputs(self) -> list[TensorSpec]:
        return self._shown[: len(self._inputs)]

    @property
    def outputs(self) -> list[TensorSpec]:
        return self._shown[len(self._inputs) :]

    @property
    def delegates(self) -> list[Delegate]:
        return list(self._delegates)

    @property
    def placements(self) -> list[Placement]:
        """Where each node ran in the latest call, or will run in the first."""
        return self.partition().placements

    def partition(self, shapes: Mapping[str, Shape] | None = None) -> Partition:
        """Compiles nothing. Without `shapes` it is the latest call's, or else that for a batch of one."""
        if shapes is None and self._latest:
            return self._latest[0]
        if shapes is None:
            free = [
                s for s in self.inputs if not containers_of(s) and not is_fixed(replace(s, shape=s.shape[1:]))
            ]
            if free := free + [spec for spec in self._inputs if spec.name in self.unranked]:
                raise InputError(
                    f"Where nodes run depends on the shapes, which are free: {describe_free_inputs(free)}. "
                    "Fix them with `shapes`, or with --shapes on the command line."
                )
            shapes = {spec.name: example_shape(spec) for spec in self.inputs}
        return self._partition(tuple(None if containers_of(s) else shapes[s.name] for s in self._inputs))

    def prepare(self) -> None:
        """Compiles now, if the inputs are tensors whose shapes are known."""
        shapes = fixed_shapes(self.inputs)
        if shapes is not None and not self.unranked and not any(map(containers_of, self._inputs)):
            found = self._form(shapes, lazily=False)[0].outputs
            if fixed_shapes(self._inputs) is not None:
                self._shown[len(self._inputs) :] = [
                    replace(spec, shape=known.shape or spec.shape)
                    for spec, known in zip(self._outputs, found, strict=False)
                ]

    def rewire(self, change: Callable[[Block], Block]) -> None:
        """For a profiler, which puts steps of its own around those that are compiled by now."""
        self._forms = {key: (parts, change(block)) for key, (parts, block) in self._forms.items()}

    def save(self, path: str | os.PathLike[str]) -> None:
        raise UnsupportedError(
            "A .togi file holds code for the CPU alone. Compile the model without delegates to save it."
        )

    def _recipe(self) -> tuple[Callable[..., Model], tuple[Any, ...]]:
        return DelegatedModel, (self._source, self._delegates, self._policy, self._cpu)

    def _prepare_graph(self, model: ir.Model) -> None:
        prepare(model)
        self._read_signature(model.graph, self._cpu.shapes)
        self.unranked = {
            spec.name
            for spec, value in zip(self._inputs, own_inputs(model.graph), strict=True)
            if value.shape is None and not containers_of(spec)
        }

    def _run_block(self, arguments: Sequence[Value]) -> list[Value]:
        shapes = tuple(
            None if containers_of(s) else x.shape for s, x in zip(self._inputs, arguments, strict=False)
        )
        return [delivered(output) for output in self._form(shapes)[1].run({}, arguments)]

    def _form(self, shapes: _CallShapes, lazily: bool = True) -> tuple[Partition, Block]:
        """A CPU segment that is compiled `lazily` keeps its source, which a profile needs."""
        if (form := self._forms.get(shapes) or self._forms.get(None)) is None:
            with self._lock():
                if (form := self._forms.get(shapes) or self._forms.get(None)) is None:
                    parts = self._partition(shapes)
                    form = parts, self._compiled(parts, lazily)
                    kept = [*self._forms.items(), (None if parts.serves_all_shapes else shapes, form)]
                    self._forms = dict(kept[-MOST_VARIANTS:])
        self._latest = form
        return form

    def _partition(self, shapes: _CallShapes) -> Partition:
        with compiler_turn(), self._source.parsed() as model:
            self._prepare_graph(model)
            given = [*shapes, *(variable.initial.shape for variable in self._variables)]
            pairs = zip(model.graph.inputs, given, strict=True)
            by_name = {value.name or "": shape for value, shape in pairs if shape is not None}
            return partition(model, by_name, self._delegates, self._policy)

    def _compiled(self, parts: Partition, lazily: bool) -> Block:
        with compiler_turn():
            return compile_partition(parts, self._policy, self._cpu, lazily)
