"""The types and shapes that ONNX can derive, without a change to the model."""

from collections.abc import Iterator
from contextlib import suppress

import onnx
import onnx_ir as ir

from togi.frontends.onnx.maps import map_type

# Inference reads the values of shapes and axes alone, so anything longer need not be serialised for it.
_MOST_ELEMENTS_READ = 256


def inferred_types(model: ir.Model) -> dict[ir.Value, onnx.TypeProto]:
    """For the values of every graph. It passes over operators that ONNX does not know."""
    outline = model.clone()
    for name, value in list(outline.graph.initializers.items()):
        if value.const_value is not None and value.const_value.size > _MOST_ELEMENTS_READ:
            del outline.graph.initializers[name]
            value.const_value = None
            outline.graph.inputs.append(value)
    proto = ir.to_proto(outline)
    proto.ir_version = onnx.IR_VERSION  # Early versions ignore a weight that is not an input too.
    for value, info in zip(model.graph.inputs, proto.graph.input, strict=False):
        if declared := map_type(value):
            info.type.CopyFrom(declared)
    # On a failure, what the model declares remains, and the node at fault is named when it is compiled.
    with suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
        proto = onnx.shape_inference.infer_shapes(proto, data_prop=True)
    return dict(_types_in(model.graph, proto.graph))


def _types_in(graph: ir.Graph, proto: onnx.GraphProto) -> Iterator[tuple[ir.Value, onnx.TypeProto]]:
    infos = (*proto.value_info, *proto.input, *proto.output)
    types = {info.name: info.type for info in infos if info.type.WhichOneof("value")}
    for value in (*graph.inputs, *(value for node in graph for value in node.outputs)):
        if value.name in types:
            yield value, types[value.name]
    for node, node_proto in zip(graph, proto.node, strict=True):
        for attribute in node_proto.attribute:
            if attribute.HasField("g"):
                yield from _types_in(node.attributes[attribute.name].as_graph(), attribute.g)
