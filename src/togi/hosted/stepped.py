"""What models that run as a block of steps have in common: their signature, their checks and their state."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import onnx_ir as ir

from togi.errors import InputError
from togi.frontends import own_inputs, own_outputs, unranked_inputs
from togi.hosted.signature import spec_of
from togi.hosted.steps import Value
from togi.hosted.values import received
from togi.model import Model
from togi.specialization.shapes import bind_dimensions, check_names, format_shape, narrow, with_ranks
from togi.specs import TensorSpec, Variable, containers_of, type_name


class SteppedModel(Model, ABC):
    """It has `Model`'s interface and none of its engines: each native segment is a `Model` of its own."""

    _variables: tuple[Variable, ...]

    @property
    def inputs(self) -> list[TensorSpec]:
        return list(self._inputs)

    @property
    def outputs(self) -> list[TensorSpec]:
        return list(self._outputs)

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
        unranked = unranked_inputs(graph)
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

    @abstractmethod
    def _run_block(self, arguments: Sequence[Value]) -> list[Value]:
        """The variables follow the inputs, and their next values the outputs."""


def _is_optional(spec: TensorSpec) -> bool:
    return containers_of(spec)[:1] == ("optional",)
