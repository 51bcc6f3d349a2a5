"""The few edits of a graph that the rewrites share."""

from collections.abc import Mapping, Sequence
from typing import Any

import onnx_ir as ir

from togi.frontends.names import UniqueNames
from togi.specs import Array


class Editor:
    """Adds nodes and constants under names that the graph does not use yet."""

    def __init__(self, graph: ir.Graph) -> None:
        self.graph = graph
        taken = [*ir.convenience.create_value_mapping(graph), *(node.name or "" for node in graph)]
        self.names = UniqueNames(taken)

    def constant(self, name: str, array: Array) -> ir.Value:
        name = self.names.claim(name)
        value = ir.val(name, const_value=ir.tensor(array, name=name))
        self.graph.register_initializer(value)
        return value

    def node(
        self, operator: str, inputs: Sequence[ir.Value], name: str, attributes: Mapping[str, Any] = {}
    ) -> ir.Node:
        """A node with one output, both called `name`. It has no place in the graph yet."""
        name = self.names.claim(name)
        return ir.node(operator, inputs, attributes, outputs=[ir.Value(name=name)], name=name)


def operand(node: ir.Node, position: int) -> ir.Value | None:
    return node.inputs[position] if position < len(node.inputs) else None


def constant_of(value: ir.Value | None) -> Array | None:
    return None if value is None or value.const_value is None else value.const_value.numpy()


def sole_reader(value: ir.Value) -> ir.Node | None:
    """None also where the caller of the model reads the value."""
    uses = list(value.uses())
    return uses[0].node if len(uses) == 1 and not value.is_graph_output() else None


def set_inputs(node: ir.Node, inputs: Sequence[ir.Value | None]) -> None:
    node.resize_inputs(len(inputs))
    for position, value in enumerate(inputs):
        node.replace_input_with(position, value)


def take_over(old: ir.Value, new: ir.Value) -> None:
    """`new` gets the readers of `old`, its place among the outputs and its name. `old` takes the other."""
    old.replace_all_uses_with(new, replace_graph_outputs=True)
    old.name, new.name = new.name, old.name
    new.type, new.shape = old.type, old.shape
    old.type = old.shape = None


def absorb(producer: ir.Node, reader: ir.Node) -> None:
    """Removes `reader`, whose work `producer` now does."""
    assert reader.graph is not None
    take_over(reader.outputs[0], producer.outputs[0])
    reader.graph.remove(reader, safe=True)
