"""Decides which nodes compute in 8 bits, and so which activations are stored in 8 bits.

Layers with weights start a stretch of 8-bit tensors. Other operators join it only where that saves a round
trip through float: all their inputs are 8-bit already, and a layer with weights lies ahead. What follows the
last weights, such as a softmax or the decoding of boxes, stays in float, where it is cheap and exact.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from togi.quantize.editing import constant_of, operand, sole_reader
from togi.quantize.weights import weights_of

# These give values from their first input's range, and so share its parameters.
_MOVING = frozenset(
    {
        "DepthToSpace",
        "Dropout",
        "Flatten",
        "Gather",
        "GlobalMaxPool",
        "Identity",
        "MaxPool",
        "Pad",
        "Reshape",
        "Resize",
        "Slice",
        "SpaceToDepth",
        "Split",
        "Squeeze",
        "Transpose",
        "Unsqueeze",
    }
)
_COMPUTING_ON_FIRST = frozenset(
    {
        "AveragePool",
        "Clip",
        "GlobalAveragePool",
        "HardSigmoid",
        "HardSwish",
        "LeakyRelu",
        "ReduceMean",
        "Relu",
        "Sigmoid",
        "Tanh",
    }
)
_COMPUTING_ON_ALL = frozenset({"Add", "Concat", "Mul", "Sub"})


@dataclass(frozen=True)
class Group:
    """A node that computes in 8 bits. Everything goes by name, so that it holds for copies of the graph."""

    node: str
    operator: str
    has_weights: bool
    operands: Mapping[int, str]
    """The inputs that are quantised as activations are, by position."""
    results: Sequence[str]
    clamp: str | None
    """The Relu or Clip after it, whose work the range of the result does."""
    only_moves: bool


def place_groups(graph: ir.Graph, floats: Collection[str], kept: Collection[str] = ()) -> list[Group]:
    """`floats` names the float activations, and `kept` the nodes with weights that stay in float."""
    weighted = {
        node
        for node in graph
        if node.name not in kept and _name(operand(node, 0)) in floats and weights_of(node) is not None
    }
    ahead_of_weights: set[ir.Node] = set()
    for node in reversed(graph):
        if node in weighted or not ahead_of_weights.isdisjoint(node.successors()):
            ahead_of_weights.add(node)

    stored = {_name(node.inputs[0]) for node in weighted}
    groups: list[Group] = []
    absorbed: set[str | None] = set()
    for node in graph:
        if node in weighted or (
            node in ahead_of_weights and node.name not in absorbed and _joins(node, stored)
        ):
            groups.append(group := _group(node, node in weighted))
            stored.update(group.results)
            absorbed.add(group.clamp)
    return groups


def _group(node: ir.Node, has_weights: bool) -> Group:
    only_moves = _only_moves(node)
    reader = None if only_moves else sole_reader(node.outputs[0])
    clamp = reader if reader is not None and _is_implied_by_range(reader) else None
    outputs = node.outputs if node.op_type == "Split" else (node if clamp is None else clamp).outputs[:1]
    return Group(
        node=node.name or "",
        operator=node.op_type,
        has_weights=has_weights,
        operands={position: _name(value) for position, value in enumerate(_operands(node))},
        results=[_name(value) for value in outputs if value.uses() or value.is_graph_output()],
        clamp=None if clamp is None else clamp.name,
        only_moves=only_moves,
    )


def _joins(node: ir.Node, stored: Collection[str]) -> bool:
    if not (_only_moves(node) or node.op_type in _COMPUTING_ON_FIRST | _COMPUTING_ON_ALL):
        return False
    operands = _operands(node)
    variables = [value for value in operands if not _is_finite_constant(value)]
    return bool(variables) and all(_name(value) in stored for value in variables)


def _operands(node: ir.Node) -> Sequence[ir.Value | None]:
    return node.inputs if node.op_type in _COMPUTING_ON_ALL else node.inputs[:1]


def _only_moves(node: ir.Node) -> bool:
    if node.op_type == "Pad" and (fill := operand(node, 2)) is not None:
        array = constant_of(fill)
        return array is not None and not array.any()  # zero is the one value that every range holds
    if node.op_type == "Resize":
        overshoots = node.attributes.get_string("mode") == "cubic"
        return not overshoots and node.attributes.get_float("extrapolation_value", 0.0) == 0
    return node.op_type in _MOVING


def _is_implied_by_range(node: ir.Node) -> bool:
    """A range always holds 0, and is 0 to 1 for a tensor that was never anything but 0."""
    if node.op_type != "Clip":
        return node.op_type == "Relu"
    low, high = (
        np.array(default) if (bound := operand(node, position)) is None else constant_of(bound)
        for position, default in ((1, -np.inf), (2, np.inf))
    )
    return low is not None and high is not None and low.item() <= 0 and high.item() >= 1


def _is_finite_constant(value: ir.Value | None) -> bool:
    array = constant_of(value)
    return array is not None and array.size > 0 and bool(np.isfinite(array).all())


def _name(value: ir.Value | None) -> str:
    return "" if value is None else value.name or ""
