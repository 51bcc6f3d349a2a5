"""Questions about nodes: which a model needs, what they are called, and what they read."""

from collections.abc import Iterable
from typing import Any

import onnx_ir as ir

# Parts of the names of the operators that make or take quantised tensors, in any domain.
_QUANTIZED_MARKS = ("Quantize", "Dequantize", "QLinear", "QGemm", "Integer")


def needed_nodes(graph: ir.Graph, outputs: Iterable[ir.Value] | None = None) -> list[ir.Node]:
    """The nodes on which `outputs` depend, by default all, in the graph's own order, which is topological."""
    wanted: set[ir.Value | None] = set(graph.outputs if outputs is None else outputs)
    needed = []
    for node in reversed(graph):
        if not wanted.isdisjoint(node.outputs):
            needed.append(node)
            # A branch or a loop's body reads outer values without listing them as inputs.
            for reader in (node, *nested_nodes(node)):
                wanted.update(reader.inputs)
    return needed[::-1]


def is_quantized(model: ir.Model, stored_weights: bool = True) -> bool:
    """With `stored_weights`, weights that are only stored as integers count too."""
    return any(
        node.domain == "togi" or any(mark in node.op_type for mark in _QUANTIZED_MARKS)
        for node in needed_nodes(model.graph)
        if stored_weights or not all(value is None or value.is_initializer() for value in node.inputs)
    )


def operator_name(node: ir.Node) -> str:
    return f"{node.domain}.{node.op_type}" if node.domain else node.op_type


def optional_input(node: ir.Node, position: int) -> ir.Value | None:
    return node.inputs[position] if position < len(node.inputs) else None


def setting(node: ir.Node, name: str, default: object) -> Any:
    """The value of an attribute. One of the wrong kind is left for the node's declaration to report."""
    return node.attributes[name].value if name in node.attributes else default


def named_bodies(node: ir.Node) -> dict[str, ir.Graph]:
    """The attributes that are one graph each, as those of ONNX's own operators are."""
    return {name: x.as_graph() for name, x in node.attributes.items() if x.type == ir.AttributeType.GRAPH}


def bodies_of(node: ir.Node) -> list[ir.Graph]:
    bodies = []
    for attribute in node.attributes.values():
        if attribute.type == ir.AttributeType.GRAPH:
            bodies.append(attribute.as_graph())
        elif attribute.type == ir.AttributeType.GRAPHS:
            bodies += attribute.as_graphs()
    return bodies


def nested_nodes(node: ir.Node) -> list[ir.Node]:
    return [inner for body in bodies_of(node) for inner in body.all_nodes()]


def values_in(node: ir.Node) -> list[ir.Value]:
    """Its inputs, and the values from any graph around it that its bodies read without listing them."""
    read = [value for value in node.inputs if value is not None]
    for body in bodies_of(node):
        read += [value for inner in body for value in values_in(inner) if value.graph is not body]
    return read


def defined_in(graph: ir.Graph) -> list[ir.Value]:
    """Not the values of its nodes' bodies."""
    return [*graph.inputs, *graph.initializers.values(), *(value for node in graph for value in node.outputs)]


def names_of(items: Iterable[ir.Value | ir.Node]) -> tuple[str, ...]:
    return tuple(item.name or "" for item in items)
