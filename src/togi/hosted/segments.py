"""Writes some nodes of a model as a model of their own."""

from collections.abc import Sequence

import onnx
import onnx_ir as ir

from togi.errors import UnsupportedError
from togi.interchange.standard import PLAIN_INITIALIZERS


def segment_model(
    whole: ir.Model,
    nodes: Sequence[ir.Node],
    inputs: Sequence[ir.Value],
    weights: Sequence[ir.Value],
    outputs: Sequence[ir.Value],
    shaped: bool = False,
) -> onnx.ModelProto:
    """Only the model's own inputs keep their shapes, unless the caller has `shaped` all values itself.

    What a file says of the others need not hold for every item of a sequence, or in every turn of a loop.
    """
    inner = [value for node in nodes for value in node.outputs if value.type and value not in outputs]
    graph = onnx.helper.make_graph(
        [ir.serde.serialize_node(node) for node in nodes],
        "segment",
        [_port(value, shaped or (value.graph is whole.graph and value.is_graph_input())) for value in inputs],
        [_port(value, shaped) for value in outputs],
        [_initializer(value) for value in weights],
        value_info=[_port(value, shaped) for value in inner if value.name] if shaped else [],
    )
    opsets = [onnx.helper.make_opsetid(domain, version) for domain, version in whole.opset_imports.items()]
    version = max(onnx.helper.find_min_ir_version_for(opsets, ignore_unknown=True), PLAIN_INITIALIZERS)
    return onnx.helper.make_model(graph, opset_imports=opsets, ir_version=version)


def _port(value: ir.Value, with_shape: bool) -> onnx.ValueInfoProto:
    if value.dtype in (None, ir.DataType.UNDEFINED):
        raise UnsupportedError(
            f"'{value.name}' enters or leaves generated code, but ONNX cannot infer its type. "
            "Declare it in the graph's value_info."
        )
    port = ir.Value(name=value.name, type=value.type, shape=value.shape if with_shape else None)
    return ir.serde.serialize_value(port)


def _initializer(value: ir.Value) -> onnx.TensorProto:
    assert value.const_value is not None
    proto = ir.serde.serialize_tensor(value.const_value)
    proto.name = value.name or ""
    return proto
