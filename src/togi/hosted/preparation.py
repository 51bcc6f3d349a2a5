"""Readies a model to be cut: each value gets a type and a name of its own."""

import onnx_ir as ir

from togi.errors import ModelError
from togi.frontends import inferred_types, map_type, random_state_of, set_type
from togi.frontends.names import UniqueNames
from togi.graph.nodes import defined_in
from togi.hosted.operators.custom import presume_types
from togi.hosted.separation import separate_strings
from togi.interchange.dataflow import encode_strings, remove_unused


def prepare(model: ir.Model) -> None:
    remove_unused(model.graph)
    if state := random_state_of(model.graph):  # Each segment that draws gets its own.
        model.graph.inputs.remove(state)
    names = _make_names_unique(model)
    separate_strings(model, names)
    _infer_types(model)
    while presume_types(model):
        _infer_types(model)
    for node in list(model.graph.all_nodes()):
        if node.op_type == "Constant" and node.domain == "":
            _store_constant(node)


def _infer_types(model: ir.Model) -> None:
    for value, inferred in inferred_types(model).items():
        if value.type is None and not map_type(value):
            try:
                set_type(value, inferred)
            except ir.serde.SerdeError:
                raise ModelError(f"'{value.name}' has a type that ONNX does not define.") from None


def _make_names_unique(model: ir.Model) -> UniqueNames:
    """Graphs may reuse each other's names, but steps of all of them share one table of values."""
    values = [value for graph in model.graphs() for value in defined_in(graph) if value.name]
    names, seen = UniqueNames(value.name or "" for value in values), set()
    for value in dict.fromkeys(values):
        if value.name in seen:
            value.name = names.claim(value.name or "")
        seen.add(value.name)
    return names


def _store_constant(node: ir.Node) -> None:
    """Gives a Constant node's output the form of a weight. Its readers then need no step to produce it."""
    if len(node.outputs) == len(node.attributes) == 1:
        encode_strings(node)
        value = node.outputs[0]
        try:
            value.const_value = ir.convenience.get_const_tensor(value, propagate_shape_type=True)
        except (ValueError, TypeError):
            (name,) = node.attributes
            raise ModelError(f"Constant node '{node.name}': its attribute '{name}' is not a value.") from None
