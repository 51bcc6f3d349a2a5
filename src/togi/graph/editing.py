"""The edits that the rewrites of a graph share."""

from collections.abc import Mapping, Sequence
from typing import Any

import onnx_ir as ir

from togi.graph.nodes import bodies_of, nested_nodes, values_in


def turn_into(
    node: ir.Node, operator: str, inputs: Sequence[ir.Value | None], attributes: Mapping[str, Any]
) -> None:
    """The node keeps its name, its outputs and its place. `operator` is as `operator_name` spells it."""
    node.domain, _, node.op_type = operator.rpartition(".")
    node.resize_inputs(len(inputs))
    for position, value in enumerate(inputs):
        node.replace_input_with(position, value)
    node.attributes.clear()
    node.attributes.update((each.name, each) for each in ir.convenience.convert_attributes(attributes))


def remove_unneeded_nodes(graph: ir.Graph) -> None:
    """Those on which no output depends, in branches and bodies too."""
    wanted = set(graph.outputs)
    for node in reversed(graph):
        if wanted.isdisjoint(node.outputs):
            for reader in (node, *nested_nodes(node)):
                reader.resize_inputs(0)  # or it would still count as a reader of the values around it
            graph.remove(node)
            continue
        for body in bodies_of(node):
            remove_unneeded_nodes(body)
        wanted.update(values_in(node))
