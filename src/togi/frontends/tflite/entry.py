"""Converts the subgraph by which a model is entered, with its inputs, outputs and variables."""

from dataclasses import replace

import onnx_ir as ir

from togi.errors import InputError, UnsupportedError
from togi.frontends.names import UniqueNames
from togi.frontends.signature import QUANTIZATION, RECORDED_SHAPE
from togi.frontends.source import DamageError
from togi.frontends.state import add_variable
from togi.frontends.tflite.builder import Builder
from togi.frontends.tflite.records import File, Signature, Subgraph, Tensor
from togi.frontends.tflite.variables import recorded_bytes
from togi.limits import Allowance
from togi.specs import Entry, Quantization, Variable


def entered_subgraph(file: File, entry: Entry) -> Subgraph:
    if entry.signature is None:
        subgraph = file.subgraphs[entry.subgraph]
    elif entry.signature in file.signatures:
        subgraph = _renamed(file.signatures[entry.signature])
    else:
        keys = ", ".join(map(repr, file.signatures))
        advice = f"Its signatures are: {keys}." if keys else "It has none, so leave `signature` out."
        raise InputError(f"The model has no signature {entry.signature!r}. {advice}")
    subgraph = replace(subgraph, outputs=(*subgraph.outputs, *(subgraph.tensors[n] for n in entry.exposed)))
    return subgraph if entry.resized is None else subgraph.resized(entry.resized)


def _renamed(signature: Signature) -> Subgraph:
    subgraph = signature.subgraph
    if sorted(map(id, signature.inputs.values())) != sorted(map(id, subgraph.inputs)):
        raise DamageError("a signature does not name each input of its subgraph once")
    names = UniqueNames(signature.inputs)
    # Values go by their names, so that of an output gets a suffix if an input has it too.
    output_names = tuple(map(names.claim, signature.outputs))
    given = {tensor: name for name, tensor in signature.inputs.items()}
    for name, tensor in zip(output_names, signature.outputs.values(), strict=True):
        given.setdefault(tensor, name)
    ported = replace(
        subgraph,
        inputs=tuple(signature.inputs.values()),
        outputs=tuple(signature.outputs.values()),
        output_names=output_names,
    )
    return ported.with_tensors(
        {t: replace(t, name=given.get(t) or names.claim(t.name)) for t in subgraph.tensors}
    )


def declare_inputs(builder: Builder, subgraph: Subgraph) -> None:
    for tensor in subgraph.inputs:
        builder.graph.inputs.append(_declared(ir.Value(name=tensor.name), tensor))
        builder.bind(tensor, builder.graph.inputs[-1])


def declare_outputs(builder: Builder, subgraph: Subgraph) -> None:
    for tensor in (*subgraph.inputs, *subgraph.outputs):
        if tensor.unsupported_kind not in (None, "STRING"):
            raise UnsupportedError(f"'{tensor.name}' is a {tensor.unsupported_kind} tensor.")
    for position, tensor in enumerate(subgraph.outputs):
        value = builder.result(tensor)
        name = subgraph.output_names[position] if position < len(subgraph.output_names) else tensor.name
        if value.is_graph_output() or value.name != name:  # Results are told apart by name.
            is_free = name != value.name and name not in (other.name for other in builder.graph.outputs)
            value = builder.emit("Identity", value)
            value.name = name if is_free else value.name
        builder.graph.outputs.append(_declared(value, tensor))


def declare_variables(builder: Builder, are_shared: bool, allowance: Allowance) -> None:
    """A resource that this entry alone uses is no state if it is never written, or always before a read."""
    scope, store = builder.variables, builder.conversion.store
    names = {**scope.entering, **scope.written}
    allowance.spend(sum(recorded_bytes(store.tensors[name]) for name in names))
    for name in names:
        is_state = are_shared or store.tensors[name].is_variable
        if is_state or (name in scope.entering and name in scope.written):
            after = builder.emit("Identity", scope.read(name))
            before = scope.entering.get(name, ir.Value())
            add_variable(builder.graph, Variable(name, store.first_value(name)), before, after)
        elif name in scope.entering:
            scope.entering[name].replace_all_uses_with(builder.initializer(name, store.first_value(name)))


def _declared(value: ir.Value, tensor: Tensor) -> ir.Value:
    """Gives an input or output of the graph the type, shape and quantisation that the file declares."""
    value.dtype = tensor.dtype
    value.shape = None if tensor.shape is None else ir.Shape(tensor.shape)
    value.meta[RECORDED_SHAPE] = tensor.recorded_shape
    if (quantization := tensor.quantization) and quantization.axis is None:
        value.meta[QUANTIZATION] = Quantization(quantization.scale.item(), quantization.zero_point.item())
    return value
