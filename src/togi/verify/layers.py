"""Where one layer of a model ends and the next begins."""

from collections.abc import Collection
from dataclasses import dataclass

import onnx_ir as ir

from togi.graph.nodes import values_in
from togi.verify.probes import computed_values

_INCIDENTAL = frozenset({"Constant", "DequantizeLinear", "QuantizeLinear", "Transpose"})


@dataclass(frozen=True)
class Layer:
    name: str
    """Of the value that it computes, as in the file."""
    operators: tuple[str, ...]
    nodes: tuple[str, ...]


def layer_ends(model: ir.Model) -> list[ir.Value]:
    """Every computed value but the floats on the way from a DequantizeLinear to a QuantizeLinear.

    Runtimes turn such a group into integer code, which they could not do if asked for a value inside it.
    """
    values = computed_values(model)
    dequantized: set[ir.Value] = set()
    for value in values:
        node = value.producer()
        assert node is not None
        follows = node.op_type != "QuantizeLinear" and not dequantized.isdisjoint(node.inputs)
        if follows or node.op_type == "DequantizeLinear":
            dequantized.add(value)
    inner: set[ir.Value] = set()
    for value in reversed(values):
        if value in dequantized and any(
            reader.op_type == "QuantizeLinear" or not inner.isdisjoint(reader.outputs)
            for reader in value.consumers()
        ):
            inner.add(value)
    return [value for value in values if value not in inner or value.is_graph_output()]


def describe_layers(model: ir.Model, ends: Collection[str]) -> dict[str, Layer]:
    """The layer that computes each of `ends` from the others."""
    order = {node: position for position, node in enumerate(model.graph)}
    layers = {}
    for value in computed_values(model):
        if value.name is not None and value.name in ends:
            nodes = sorted(_nodes_behind(value, ends), key=order.__getitem__)
            telling = [node for node in nodes if node.op_type not in _INCIDENTAL] or nodes[-1:]
            layers[value.name] = Layer(
                value.name, tuple(n.op_type for n in telling), tuple(n.name or "" for n in telling)
            )
    return layers


def _nodes_behind(end: ir.Value, ends: Collection[str]) -> set[ir.Node]:
    nodes: set[ir.Node] = set()
    pending = [end]
    while pending:
        if (node := pending.pop().producer()) is not None and node not in nodes:
            nodes.add(node)
            pending += [value for value in values_in(node) if value.name not in ends]
    return nodes
