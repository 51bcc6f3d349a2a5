"""Spells in tensor operators what a graph reads from a sequence whose items follow from the graph itself.

PyTorch exports `unbind`, `chunk`, `split` and lists of tensors as sequences. Without them, such a model is
generated code throughout. A sequence that something else reads, or that depends on data, stays as it is.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir

from togi.frontends.names import UniqueNames
from togi.frontends.onnx.inference import inferred_types
from togi.limits import check_nodes

_MAKERS = frozenset(
    {"SequenceEmpty", "SequenceConstruct", "SplitToSequence", "SequenceInsert", "SequenceErase", "Identity"}
)
_FIRST_OPSET_WITH_AXES_AS_INPUT = 13


@dataclass(frozen=True)
class _Split:
    """The parts of `whole`. Without `lengths` there is one for each position along `axis`."""

    whole: ir.Value
    axis: int
    lengths: ir.Value | None
    keeps_axis: bool


# An item is spelled only when it is read, and in the graph that reads it.
_Item = Callable[[], ir.Value]
_Sequence = list[_Item] | _Split


def expand_static_sequences(model: ir.Model) -> None:
    nodes = [node for node in model.graph.all_nodes() if node.domain == ""]
    if not any("Sequence" in node.op_type for node in nodes):
        return
    expansion = _Expansion(model)
    for node in nodes:
        expansion.visit(node)
    for node in reversed(nodes):
        if node.graph and node.op_type in _MAKERS and expansion.has_replaced(node):
            node.graph.remove(node, safe=True)


class _Expansion:
    def __init__(self, model: ir.Model) -> None:
        self._model = model
        self._sequences: dict[ir.Value | None, _Sequence] = {}
        self._static: set[ir.Value] = set()
        self._spelled: list[ir.Node] = []
        self._reader = ""
        values = (value for graph in model.graphs() for value in ir.convenience.create_value_mapping(graph))
        self._names = UniqueNames(values)
        self._shapes = {
            value: ir.serde.deserialize_type_proto_for_shape(proto)
            for value, proto in inferred_types(model).items()
            if proto.HasField("tensor_type")
        }

    def visit(self, node: ir.Node) -> None:
        if self._follows_from_shapes(node):
            self._static.update(node.outputs)
        if len(node.outputs) != 1 or None in node.inputs[:1]:
            return
        if node.op_type in _MAKERS:
            if (made := self._made_by(node)) is not None:
                self._sequences[node.outputs[0]] = made
        elif node.inputs and (sequence := self._sequences.get(node.inputs[0])) is not None:
            self._reader, self._spelled = node.outputs[0].name or node.op_type, []
            if result := self._read_by(node, sequence):
                self._replace(node, result)

    def has_replaced(self, maker: ir.Node) -> bool:
        return any(
            made in self._sequences and not made.uses() and not made.is_graph_output()
            for made in maker.outputs
        )

    def _made_by(self, node: ir.Node) -> _Sequence | None:
        match node.op_type, node.inputs:
            case "SequenceEmpty" | "SequenceConstruct", tensors if all(tensors):
                return [_given(tensor) for tensor in tensors if tensor]
            case "Identity", [source]:
                return self._sequences.get(source)
            case "SplitToSequence", [ir.Value() as whole, *rest]:
                lengths, option = next(iter(rest), None), node.attributes.get_int
                if lengths is None or (self._is_static(lengths) and self._rank(lengths) in (0, 1)):
                    return _Split(whole, option("axis", 0), lengths, bool(option("keepdims", 1)))
            case "SequenceInsert", [source, ir.Value() as tensor, *rest]:
                items = self._items(self._sequences.get(source))
                if items is not None and (at := _position(rest, len(items), len(items))) is not None:
                    return [*items[:at], _given(tensor), *items[at:]]
            case "SequenceErase", [source, *rest]:
                items = self._items(self._sequences.get(source))
                if items and (at := _position(rest, len(items), len(items) - 1)) is not None:
                    return items[:at] + items[at + 1 :]
        return None

    def _read_by(self, node: ir.Node, sequence: _Sequence) -> ir.Value | None:
        items = self._items(sequence)
        match node.op_type, node.inputs[1:], sequence:
            case "SequenceLength", _, _ if items is not None:
                return self._constant(len(items))
            case "SequenceLength", _, _Split() as split:
                return self._spell("Size", self._bounds(split)[0])
            case "SequenceAt", [ir.Value() as position], _Split() as split:
                # A part of a length that depends on data has no static shape.
                if split.lengths is None or self._is_static(position):
                    return self._part(split, position)
            case "SequenceAt", [ir.Value()] as position, _ if items:
                if (at := _position(position, len(items), len(items) - 1)) is not None:
                    return items[at]()
            case "ConcatFromSequence", _, _ if (
                items and (axis := node.attributes.get_int("axis")) is not None
            ):
                tensors = [item() for item in items]
                if node.attributes.get_int("new_axis", 0):
                    tensors = [self._unsqueezed(tensor, axis) for tensor in tensors]
                return self._spell("Concat", *tensors, axis=axis)
        return None

    def _items(self, sequence: _Sequence | None) -> list[_Item] | None:
        """None where their number is not known."""
        if not isinstance(sequence, _Split):
            return sequence
        if (count := self._count(sequence)) is None:
            return None
        check_nodes(count)
        return [lambda at=at: self._part(sequence, self._constant(at)) for at in range(count)]  # type: ignore[misc]

    def _count(self, split: _Split) -> int | None:
        if split.lengths is not None and self._rank(split.lengths) == 1:
            return self._extent(split.lengths, 0)
        extent = self._extent(split.whole, split.axis)
        step = 1 if split.lengths is None else _known_integer(split.lengths)
        return None if extent is None or step is None or step < 1 else -(-extent // step)

    def _part(self, split: _Split, position: ir.Value) -> ir.Value:
        """Through Gather, which counts a negative position from the end and refuses one out of range."""
        if split.lengths is None and not split.keeps_axis:
            scalar = self._spell("Reshape", position, self._constant([]))
            return self._spell("Gather", split.whole, scalar, axis=split.axis)
        vector = self._spell("Reshape", position, self._constant([1]))
        if split.lengths is None:
            return self._spell("Gather", split.whole, vector, axis=split.axis)
        start, end = (self._spell("Gather", bounds, vector) for bounds in self._bounds(split))
        return self._spell("Slice", split.whole, start, end, self._constant([split.axis]))

    def _bounds(self, split: _Split) -> tuple[ir.Value, ir.Value]:
        """Where each part starts and ends."""
        zero, lengths = self._constant(0), self._constant(1)
        if split.lengths is not None:
            lengths = self._spell("Cast", split.lengths, to=ir.DataType.INT64)
            if self._rank(split.lengths) == 1:
                ends = self._spell("CumSum", lengths, zero)
                return self._spell("Sub", ends, lengths), ends
        extent = self._spell("Gather", self._spell("Shape", split.whole), self._constant(split.axis))
        starts = self._spell("Range", zero, extent, lengths)
        return starts, self._spell("Add", starts, lengths)

    def _unsqueezed(self, tensor: ir.Value, axis: int) -> ir.Value:
        if self._model.opset_imports[""] < _FIRST_OPSET_WITH_AXES_AS_INPUT:
            return self._spell("Unsqueeze", tensor, axes=[axis])
        return self._spell("Unsqueeze", tensor, self._constant([axis]))

    def _constant(self, values: int | list[int]) -> ir.Value:
        return self._spell("Constant", value=ir.tensor(np.array(values, np.int64)))

    def _spell(self, operator: str, *inputs: ir.Value, **attributes: Any) -> ir.Value:
        name = self._names.claim(f"{self._reader}/{operator}")
        self._spelled.append(ir.node(operator, inputs, attributes, name=name, outputs=[ir.Value(name=name)]))
        return self._spelled[-1].outputs[0]

    def _replace(self, reader: ir.Node, result: ir.Value) -> None:
        """The reader becomes an Identity, so that its output keeps its name and its place."""
        reader.prepend(self._spelled)
        reader.op_type = "Identity"
        reader.attributes.clear()
        reader.resize_inputs(1)
        reader.replace_input_with(0, result)
        for node in (*self._spelled, reader):
            if self._follows_from_shapes(node):
                self._static.update(node.outputs)

    def _follows_from_shapes(self, node: ir.Node) -> bool:
        if node.op_type in ("Constant", "Shape", "Size"):
            return True
        has_body = any(attribute.type == ir.AttributeType.GRAPH for attribute in node.attributes.values())
        return bool(node.inputs) and not has_body and all(self._is_static(x) for x in node.inputs if x)

    def _is_static(self, value: ir.Value) -> bool:
        return value.const_value is not None or value in self._static

    def _shape(self, value: ir.Value) -> ir.Shape | None:
        return self._shapes.get(value, value.shape)

    def _rank(self, value: ir.Value) -> int | None:
        return None if (shape := self._shape(value)) is None else len(shape)

    def _extent(self, value: ir.Value, axis: int) -> int | None:
        shape = self._shape(value)
        extent = shape[axis] if shape is not None and -len(shape) <= axis < len(shape) else None
        return extent if isinstance(extent, int) and extent >= 0 else None


def _given(tensor: ir.Value) -> _Item:
    return lambda: tensor


def _position(inputs: Sequence[ir.Value | None], length: int, last: int) -> int | None:
    """From the front, and `last` if there is no input. None if it is unknown or out of range."""
    if not inputs or inputs[0] is None:
        return last
    position = _known_integer(inputs[0])
    if position is None or not -length <= position <= last:
        return None
    return position + length if position < 0 else position


def _known_integer(value: ir.Value) -> int | None:
    while (producer := value.producer()) and producer.op_type == "Identity" and any(producer.inputs[:1]):
        value = producer.inputs[0] or value
    tensor = ir.convenience.get_const_tensor(value)
    is_integer = tensor is not None and tensor.size == 1 and tensor.dtype.is_integer()
    return int(tensor.numpy().item()) if tensor is not None and is_integer else None
