"""Which nodes may be computed ahead or left out, and the edits that follow from that."""

import onnx
import onnx_ir as ir
from onnx_ir.passes.common import LiftConstantsToInitializersPass

from togi.frontends import may_draw
from togi.graph.nodes import bodies_of, nested_nodes, values_in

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
    LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)


def remove_unused(graph: ir.Graph) -> None:
    """Removes the nodes and initializers on which no output depends, in branches and bodies too."""
    wanted = set(graph.outputs)
    for node in reversed(graph):
        if wanted.isdisjoint(node.outputs):
            for reader in (node, *nested_nodes(node)):
                for position in range(len(reader.inputs)):
                    reader.replace_input_with(position, None)
            graph.remove(node)
            continue
        for subgraph in bodies_of(node):
            remove_unused(subgraph)
        wanted.update(values_in(node))
    for name, value in list(graph.initializers.items()):
        if value not in wanted:
            del graph.initializers[name]


def _is_legacy_training(node: ir.Node, model: ir.Model) -> bool:
    return (
        node.op_type == "Dropout"
        and model.opset_imports[""] < _FIRST_OPSET_WITHOUT_IS_TEST
        and not node.attributes.get_int("is_test", 0)
    )
