"""A partitioned model, as the user calls it."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import onnx
import onnx_ir as ir

from togi.errors import InputError, NeedsHostError, UnsupportedError
from togi.frontends import own_inputs, own_outputs, variables
from togi.hosted.partition import partition
from togi.hosted.preparation import prepare
from togi.hosted.signature import spec_of
from togi.hosted.steps import Block, HostStep, NativeSegment, Value
from togi.hosted.values import delivered, received
from togi.model import Model, check_threads
from togi.runtime.state import State
from togi.specialization import Specializer
from togi.specialization.shapes import bind_dimensions, check_names, format_shape, narrow, with_ranks
from togi.specialization.source import ModelLike, Source, open_source
from togi.specs import Rounding, TensorSpec, containers_of, type_name


class HostedModel(Model):
    """It has `Model`'s interface and none of its engines: each native segment is a `Model` of its own."""

    def __init__(
        self,
        source: Source,
        target: str,
        threads: int | None,
        shapes: Mapping[str, Sequence[int]],
        rounding: Rounding | None,
        cache: bool,
        cuts: frozenset[str],
    ) -> None:
        self._arguments = (source, target, check_threads(threads), dict(shapes), rounding, cache, cuts)
        self._state, self._threads = State(), threads

        def compile_segment(segment: onnx.ModelProto) -> Model:
            return Model(Specializer(segment, target, {}, cache, rounding), threads)

        with source.parsed() as model:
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
        cache: bool = True,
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
    def inputs(self) -> list[TensorSpec]:
        return list(self._inputs)

    @property
    def outputs(self) -> list[TensorSpec]:
        return list(self._outputs)

    @property
    def host_steps(self) -> list[HostStep]:
        return [step for step in self._block.all_steps() if isinstance(step, HostStep)]

    @property
    def native_segments(self) -> list[NativeSegment]:
        return [step for step in self._block.all_steps() if isinstance(step, NativeSegment)]

    def rewire(self, change: Callable[[Block], Block]) -> None:
        """For a profiler, which puts steps of its own around the model's."""
        self._block = change(self._block)

    def __call__(self, *inputs: Value) -> Any:
        if len(inputs) != len(self._inputs):
            raise InputError(
                f"The model takes {len(self._inputs)} positional input(s), "
                f"{', '.join(repr(spec.name) for spec in self._inputs)}, but was given {len(inputs)}. "
                "To pass a dict of inputs by name, call `run`."
            )
        outputs = self._evaluate(inputs)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def run(self, inputs: Mapping[str, Value]) -> dict[str, Value]:
        """An optional input may be left out."""
        if not isinstance(inputs, Mapping):
            raise InputError(
                f"`run` takes a dict of inputs by name, not {type(inputs).__name__}. "
                "To pass inputs by position, call the model itself."
            )
        given = {spec.name: None for spec in self._inputs if _is_optional(spec)} | dict(inputs)
        check_names(self._inputs, given, complete=True)
        outputs = self._evaluate([given[spec.name] for spec in self._inputs])
        return {spec.name: output for spec, output in zip(self._outputs, outputs, strict=True)}

    def save(self, path: str | os.PathLike[str]) -> None:
        nodes = [f"{step.operator} node '{step.node}'" for step in self.host_steps]
        outside = ", ".join(nodes) or "an input or output that is not a tensor of numbers"
        raise UnsupportedError(
            f"A .togi file holds generated code alone, and this runs outside it: {outside}. "
            "Keep the model's own file, whose compiled parts are in the cache."
        )

    def _recipe(self) -> tuple[Callable[..., Model], tuple[Any, ...]]:
        return HostedModel, self._arguments

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(f"{spec.name}: {type_name(spec)}{format_shape(spec.shape)}" for spec in specs)
            for specs in (self._inputs, self._outputs)
        )
        return f"<togi.Model {inputs} -> {outputs}>"

    def _has_variables(self) -> bool:
        return bool(self._variables)

    def _read_signature(self, graph: ir.Graph, shapes: Mapping[str, Sequence[int]]) -> None:
        """Also fixes `shapes` in the graph, from where the segments take them."""
        unranked = {value.name or "" for value in graph.inputs if value.shape is None}
        inputs = with_ranks([spec_of(value, "Input") for value in own_inputs(graph)], unranked, shapes)
        outputs = [spec_of(value, "Output") for value in own_outputs(graph)]
        self._inputs, self._outputs = narrow(inputs, outputs, shapes)
        # As in ONNX Runtime, the items of a sequence need not have the shape that it declares.
        self._shaped = [
            spec
            for spec in self._inputs
            if not containers_of(spec) and (spec.name in shapes or spec.name not in unranked)
        ]
        for value, spec in zip(own_inputs(graph), self._inputs, strict=True):
            if spec in self._shaped:
                value.shape = ir.Shape(spec.shape)

    def _evaluate(self, inputs: Sequence[object]) -> list[Value]:
        values = {spec.name: received(value, spec) for spec, value in zip(self._inputs, inputs, strict=True)}
        bind_dimensions(self._shaped, {spec.name: values[spec.name].shape for spec in self._shaped})
        if self._variables:
            return self._state.advance(self._variables, lambda old: self._run_block([*values.values(), *old]))
        return self._run_block(list(values.values()))

    def _run_block(self, arguments: Sequence[Value]) -> list[Value]:
        while True:
            cuts = self._arguments[-1]
            try:
                return [delivered(output) for output in self._block.run({}, arguments)]
            except NeedsHostError as error:
                # Whether a node has a native form can depend on the shapes, which a segment learns only now.
                if error.node is None or error.node in cuts:
                    raise UnsupportedError(str(error)) from None
                recut = HostedModel(*self._arguments[:-1], cuts | {error.node})
                vars(self).update(vars(recut), _state=self._state)


def _is_optional(spec: TensorSpec) -> bool:
    return containers_of(spec)[:1] == ("optional",)
