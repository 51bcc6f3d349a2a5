"""Variants of a model that show its inner values. Each is a copy, and values go by their names."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Protocol

import onnx_ir as ir

from togi import api
from togi.frontends import with_random_state
from togi.frontends.names import UniqueNames
from togi.graph import declare_with_types
from togi.graph.nodes import needed_nodes, values_in
from togi.specs import Array, Rounding, TensorSpec
from togi.tensor import Constant


class Runnable(Protocol):
    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]: ...


Compiler = Callable[[ir.Model], Runnable]


def compiler_for(
    target: str, threads: int | None, rounding: Rounding = "fast", **delegation: Any
) -> Compiler:
    """Its results stay out of the cache, since nobody will ask for a variant again."""
    return lambda model: api.compile(
        ir.to_proto(model), target=target, threads=threads, rounding=rounding, cache=False, **delegation
    )


def computed_values(model: ir.Model) -> list[ir.Value]:
    """The results of nodes on which some output depends, in the order of execution."""
    nodes = needed_nodes(model.graph)
    read = {*model.graph.outputs, *(value for node in nodes for value in values_in(node))}
    return [value for node in nodes for value in node.outputs if value in read]


def activations(model: ir.Model, values: Iterable[ir.Value], inputs: Mapping[str, Array]) -> list[TensorSpec]:
    """Those of `values` that depend on the content of the inputs, with the shapes that `inputs` give them."""
    names = [value.name or "" for value in values]
    program, dtypes = declare_with_types(
        with_random_state(with_outputs(model, names)), {name: x.shape for name, x in inputs.items()}
    )
    return [
        TensorSpec(name, tuple(n if isinstance(n, int) else str(n) for n in tensor.shape), dtype)
        for name, tensor, dtype in zip(names, program.outputs, dtypes, strict=True)
        if not isinstance(tensor, Constant)
    ]


def with_outputs(model: ir.Model, names: Iterable[str]) -> ir.Model:
    """The new outputs declare neither type nor shape, because what files record of them is often stale."""
    copy = model.clone()
    values = ir.convenience.create_value_mapping(copy.graph)
    copy.graph.outputs.clear()
    for value in (values[name] for name in names):
        if value.producer():
            value.type = value.shape = None
        copy.graph.outputs.append(value)
    return copy


def exposed(model: ir.Model, probes: Iterable[TensorSpec]) -> ir.Model:
    """The model with `probes` for its outputs."""
    dtypes = {probe.name: probe.dtype for probe in probes}
    copy = with_outputs(model, dtypes)
    for value, dtype in zip(copy.graph.outputs, dtypes.values(), strict=True):
        value.dtype = ir.DataType.from_numpy(dtype)
    return copy


class IsolatedLayers:
    """The model cut at every probe, so that no layer sees the errors of those before it."""

    def __init__(self, model: ir.Model, probes: Sequence[TensorSpec], compiler: Compiler) -> None:
        self._model, self._probes, self._compiler = model, probes, compiler
        self._first_shapes: list[tuple[int, ...]] | None = None
        self._forms: dict[bool, tuple[Runnable, dict[str, str]]] = {}

    def run(self, inputs: Mapping[str, Array], given: Mapping[str, Array]) -> dict[str, Array]:
        """Each probe as its layer computes it from `inputs` and the `given` values of the other probes."""
        # Free shapes take many times as long to compile, so they wait for a call that needs them.
        shapes = [given[probe.name].shape for probe in self._probes]
        self._first_shapes = self._first_shapes or shapes
        if (is_free := shapes != self._first_shapes) not in self._forms:
            self._forms[is_free] = self._compile([[None] * len(s) for s in shapes] if is_free else shapes)
        compiled, stand_ins = self._forms[is_free]
        return compiled.run({**inputs, **{alias: given[name] for name, alias in stand_ins.items()}})

    def _compile(self, shapes: Sequence[Sequence[int | None]]) -> tuple[Runnable, dict[str, str]]:
        """With the name of the input that stands in for each probe that is read."""
        cut, stand_ins = exposed(self._model, self._probes), {}
        names = UniqueNames(ir.convenience.create_value_mapping(cut.graph))
        for value, probe, shape in zip(cut.graph.outputs, self._probes, shapes, strict=True):
            if uses := value.uses():
                stand_ins[probe.name] = names.claim(f"{probe.name}_given")
                cut.graph.inputs.append(stand_in := ir.val(stand_ins[probe.name], value.dtype, list(shape)))
                for reader, position in uses:
                    reader.replace_input_with(position, stand_in)
        return self._compiler(cut), stand_ins
