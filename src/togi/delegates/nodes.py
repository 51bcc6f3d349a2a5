"""Helps to judge one node apart from its model."""

from collections.abc import Callable, Hashable

import onnx_ir as ir

from togi.graph import interface_type
from togi.graph.nodes import bodies_of, values_in
from togi.interchange.standard import PLAIN_INITIALIZERS
from togi.specs import MOST_DECIDING_ELEMENTS


def lone_model(node: ir.Node) -> ir.Model:
    """A model of a copy of the node. Its constant operands are initializers, which share their data."""
    assert node.graph is not None
    read = dict.fromkeys(values_in(node))
    view = ir.GraphView(
        [value for value in read if value.const_value is None],
        used_outputs(node),
        nodes=[node],
        initializers=[value for value in read if value.const_value is not None],
        opset_imports=node.graph.opset_imports,
        name="lone",
    )
    model = ir.Model(view.clone(), ir_version=PLAIN_INITIALIZERS)
    for value in model.graph.outputs:
        value.const_value = None
    return model


def used_outputs(node: ir.Node) -> list[ir.Value]:
    return [value for value in node.outputs if value.uses() or value.is_graph_output()]


def foreign_type(node: ir.Node) -> str | None:
    """A refusal, if a value that may have to leave a subgraph has a type that NumPy lacks."""
    for value in (*values_in(node), *used_outputs(node)):
        if value.dtype is None:
            return f"the type of '{value.name}' is not known"
        if value.const_value is None and interface_type(dtype := value.dtype.numpy()) != dtype:
            return f"it takes no {dtype.name} tensors"
    return None


class Refusals:
    """Asks a slow judge once for all the nodes that differ only in their lengths and weights."""

    def __init__(self, judge: Callable[[ir.Node], str | None]) -> None:
        self._judge = judge
        self._known: dict[Hashable, str | None] = {}

    def on(self, node: ir.Node) -> str | None:
        if bodies_of(node):
            return self._judge(node)
        assert node.graph is not None
        kind = (
            (node.domain, node.op_type, node.graph.opset_imports.get(node.domain)),
            tuple(
                ir.serde.serialize_attribute(each).SerializeToString() for each in node.attributes.values()
            ),
            tuple(value and _kind_of(value) for value in (*node.inputs, *node.outputs)),
        )
        if kind not in self._known:
            self._known[kind] = self._judge(node)
        return self._known[kind]


def _kind_of(value: ir.Value) -> Hashable:
    tensor = value.const_value
    decides = (
        tensor is not None and tensor.dtype == ir.DataType.INT64 and tensor.size <= MOST_DECIDING_ELEMENTS
    )
    rank = None if value.shape is None else len(value.shape)
    return value.dtype, rank, tensor is None, tensor.tobytes() if tensor is not None and decides else None
