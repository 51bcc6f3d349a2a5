"""Which nodes may be computed ahead or left out, and the edits that follow from that."""

import numpy as np
import onnx
import onnx_ir as ir
from onnx_ir.passes.common import LiftConstantsToInitializersPass

from togi.frontends import may_draw
from togi.graph.editing import remove_unneeded_nodes, turn_into
from togi.graph.nodes import nested_nodes, operator_name, values_in

_FIRST_OPSET_WITHOUT_IS_TEST = 7


def is_repeatable(node: ir.Node, model: ir.Model) -> bool:
    """Whether equal inputs give equal outputs. An operator without a schema may do anything."""
    return all(
        onnx.defs.has(each.op_type, each.domain)
        and not may_draw(each)
        and not _is_legacy_training(each, model)
        for each in (node, *nested_nodes(node))
    )


def stored_value(name: str | None, tensor: ir.TensorProtocol) -> ir.Value:
    """A value that is ready to be an initializer."""
    shape = ir.Shape(tensor.shape.numpy())
    return ir.Value(name=name, type=ir.TensorType(tensor.dtype), shape=shape, const_value=tensor)


def lift_constants(model: ir.Model) -> None:
    """Turns Constant nodes into initializers, so that a stored value has one spelling."""
    for node in model.graph.all_nodes():
        encode_strings(node)
    LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)


def encode_strings(node: ir.Node) -> None:
    """Gives a Constant node its strings as a tensor of UTF-8, where onnx_ir would encode them as ASCII."""
    if operator_name(node) != "Constant" or len(node.attributes) != 1:
        return
    (attribute,) = node.attributes.values()
    if attribute.type in (ir.AttributeType.STRING, ir.AttributeType.STRINGS):
        strings = np.array(attribute.value, object)
        encoded = np.array([x.encode() if isinstance(x, str) else x for x in strings.flat], np.bytes_)
        turn_into(node, "Constant", [], {"value": ir.StringTensor(encoded.reshape(strings.shape))})


def remove_unused(graph: ir.Graph) -> None:
    """Removes the nodes and initializers on which no output depends, in branches and bodies too."""
    remove_unneeded_nodes(graph)
    for each in (graph, *graph.subgraphs()):
        wanted = {*each.outputs, *(value for node in each for value in values_in(node))}
        for name, value in list(each.initializers.items()):
            if value not in wanted:
                del each.initializers[name]


def _is_legacy_training(node: ir.Node, model: ir.Model) -> bool:
    return (
        node.op_type == "Dropout"
        and model.opset_imports[""] < _FIRST_OPSET_WITHOUT_IS_TEST
        and not node.attributes.get_int("is_test", 0)
    )
