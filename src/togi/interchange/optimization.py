"""Folds constants, and removes what has no effect. The result holds no operator that the model did not."""

import numpy as np
import onnx_ir as ir
from onnx_ir.passes.common import IdentityEliminationPass

from togi.errors import UnsupportedError
from togi.graph import evaluate_model
from togi.graph.editing import turn_into
from togi.graph.nodes import bodies_of, optional_input, values_in
from togi.interchange.dataflow import is_repeatable, lift_constants, remove_unused, stored_value
from togi.interchange.standard import infer_shapes

_READ_ONLY_THE_SHAPE = frozenset({"Shape", "Size"})

_Operands = dict[ir.Value, ir.TensorProtocol]


def optimize(model: ir.Model) -> None:
    lift_constants(model)
    remove_unused(model.graph)
    _bypass_idle_dropouts(model)
    IdentityEliminationPass()(model)
    _forget_inner_shapes(model.graph)
    while True:  # A folded value can settle a shape, which lets a later Shape node fold.
        infer_shapes(model)
        folded = [node for node in model.graph if _fold(node, model)]
        if not folded:
            break
    remove_unused(model.graph)


def _bypass_idle_dropouts(model: ir.Model) -> None:
    """Not one that may be training, or whose mask is read."""
    for node in model.graph.all_nodes():
        if (node.domain, node.op_type) != ("", "Dropout") or not is_repeatable(node, model):
            continue
        if not any(mask.uses() or mask.is_graph_output() for mask in node.outputs[1:]):
            turn_into(node, "Identity", [optional_input(node, 0)], {})
            node.resize_outputs(1)


def _forget_inner_shapes(graph: ir.Graph) -> None:
    """A file whose inputs were freed by hand still lists the old shapes, which must not become constants."""
    for node in graph.all_nodes():
        for value in node.outputs:
            if value not in graph.outputs:
                value.shape = None


def _fold(node: ir.Node, model: ir.Model) -> bool:
    """Replaces the node with initializers, if togi can evaluate it now."""
    # A DequantizeLinear of weights is how a file says that a layer is quantised.
    if node.op_type == "DequantizeLinear" or not is_repeatable(node, model):
        return False
    if (operands := _known_operands(node)) is None:
        return False
    try:
        results = evaluate_model(_alone(node, operands, model), {})
    except UnsupportedError:
        return False
    for value in node.outputs:
        if value.name:
            tensor = ir.Tensor(results[value.name], name=value.name)
            stored = stored_value(value.name, tensor)
            value.replace_all_uses_with(stored, replace_graph_outputs=True)
            model.graph.register_initializer(stored)
    model.graph.remove(node, safe=True)
    return True


def _known_operands(node: ir.Node) -> _Operands | None:
    if bodies_of(node):
        return None  # A branch or a body is tied to the graph around it.
    operands: _Operands = {}
    for value in values_in(node):
        if value.const_value is not None:
            operands[value] = value.const_value
        elif node.op_type in _READ_ONLY_THE_SHAPE and value.shape is not None and value.shape.is_static():
            operands[value] = ir.Tensor(np.broadcast_to(np.float32(0), value.shape.numpy()))
        else:
            return None
    return operands


def _alone(node: ir.Node, operands: _Operands, model: ir.Model) -> ir.Model:
    """A model of just this node, with its operands as initializers."""
    copies = {value: stored_value(value.name, content) for value, content in operands.items()}
    copy = ir.Node(
        node.domain,
        node.op_type,
        [None if value is None else copies[value] for value in node.inputs],
        node.attributes.values(),
        outputs=[ir.Value(name=value.name) for value in node.outputs],
        name=node.name,
        metadata_props=dict(node.metadata_props),
    )
    graph = ir.Graph(
        [],
        [value for value in copy.outputs if value.name],
        nodes=[copy],
        initializers=list(copies.values()),
        opset_imports=dict(model.opset_imports),
    )
    return ir.Model(graph, ir_version=model.ir_version)
