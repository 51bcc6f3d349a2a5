"""Puts QuantizeLinear and DequantizeLinear round the groups that compute in 8 bits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

import togi
from togi.errors import ModelError
from togi.interchange.dataflow import remove_unused
from togi.quantize.editing import Editor, absorb, constant_of, take_over
from togi.quantize.parameters import PerChannel, parameters_for, quantize_weights, to_int8
from togi.quantize.placement import Group
from togi.quantize.weights import set_weights, weights_of
from togi.specs import Array, Quantization


@dataclass(frozen=True)
class Stored:
    """The int8 tensor that holds an activation."""

    name: str
    parameters: Quantization


@dataclass(frozen=True)
class QdqModel:
    model: ir.Model
    groups: Sequence[Group]
    stored: Mapping[str, Stored]
    """By the activation's name in the float model."""


def insert_qdq(source: ir.Model, groups: Sequence[Group], calibrated: Mapping[str, Quantization]) -> QdqModel:
    model = source.clone()
    model.producer_name, model.producer_version = "togi", togi.__version__
    writer = _Writer(model.graph, calibrated)
    for group in groups:
        writer.write(group)
    remove_unused(model.graph)
    return QdqModel(model, groups, writer.stored)


class _Writer:
    def __init__(self, graph: ir.Graph, calibrated: Mapping[str, Quantization]) -> None:
        self.stored: dict[str, Stored] = {}
        self._graph, self._editor, self._calibrated = graph, Editor(graph), calibrated
        self._nodes = {node.name: node for node in graph}
        self._dequantized: dict[str, ir.Value] = {}

    def write(self, group: Group) -> None:
        node = self._nodes[group.node]
        for position, name in group.operands.items():
            node.replace_input_with(position, self._operand(node, position, name))
        if group.has_weights:
            self._quantize_weights(node, self.stored[group.operands[0]].parameters.scale)
        if group.clamp is not None:
            absorb(node, self._nodes[group.clamp])
        for value in node.outputs:
            if (name := value.name or "") in group.results:
                shared = self.stored[group.operands[0]].parameters if group.only_moves else None
                self._quantize_result(node, value, name, shared or self._calibrated[name])

    def _operand(self, reader: ir.Node, position: int, name: str) -> ir.Value:
        """Readers outside any group go on reading the float, where there is one."""
        value = reader.inputs[position]
        assert value is not None
        if (array := constant_of(value)) is not None:
            return self._per_tensor(reader, array, name)
        if name not in self._dequantized:
            self._graph.insert_before(reader, self._round_trip(value, name, self._calibrated[name]))
        return self._dequantized[name]

    def _quantize_result(
        self, producer: ir.Node, value: ir.Value, name: str, parameters: Quantization
    ) -> None:
        quantize, dequantize = self._round_trip(value, name, parameters)
        self._graph.insert_after(producer, [quantize, dequantize])
        # The name, which may be that of an output, passes to the value that everything now reads.
        take_over(value, dequantize.outputs[0])
        value.name = self._editor.names.claim(f"{name}_unrounded")
        quantize.replace_input_with(0, value)

    def _round_trip(self, value: ir.Value, name: str, parameters: Quantization) -> list[ir.Node]:
        constants = self._constants_for(parameters, name)
        quantize = self._editor.node("QuantizeLinear", [value, *constants], f"{name}_quantized")
        dequantize = self._editor.node(
            "DequantizeLinear", [*quantize.outputs, *constants], f"{name}_dequantized"
        )
        self.stored[name] = Stored(quantize.outputs[0].name or "", parameters)
        self._dequantized[name] = dequantize.outputs[0]
        return [quantize, dequantize]

    def _constants_for(self, parameters: Quantization, name: str) -> list[ir.Value]:
        return [
            self._editor.constant(f"{name}_scale", np.array(parameters.scale, np.float32)),
            self._editor.constant(f"{name}_zero_point", np.array(parameters.zero_point, np.int8)),
        ]

    def _quantize_weights(self, node: ir.Node, input_scale: float) -> None:
        weights = weights_of(node)
        assert weights is not None
        if not all(np.isfinite(array).all() for array in (weights.values, weights.bias) if array is not None):
            raise ModelError(f"The weights of the node '{node.name}' hold NaN or infinity.")
        values, bias = quantize_weights(weights, input_scale)
        set_weights(
            node,
            node.inputs[0],
            self._per_channel(node, values, f"{node.name}_weights"),
            None if bias is None else self._per_channel(node, bias, f"{node.name}_bias"),
        )

    def _per_tensor(self, reader: ir.Node, array: Array, name: str) -> ir.Value:
        """Each reader gets a copy, because ONNX Runtime fails to convert a shared one to uint8."""
        parameters = parameters_for(float(array.min()), float(array.max()))
        integers = self._editor.constant(f"{name}_quantized", to_int8(array, parameters))
        inputs = [integers, *self._constants_for(parameters, name)]
        node = self._editor.node("DequantizeLinear", inputs, f"{name}_dequantized")
        self._graph.insert_before(reader, node)
        return node.outputs[0]

    def _per_channel(self, reader: ir.Node, tensor: PerChannel, name: str) -> ir.Value:
        inputs = [
            self._editor.constant(f"{name}_quantized", tensor.integers),
            self._editor.constant(f"{name}_scale", tensor.scales),
            self._editor.constant(f"{name}_zero_point", np.zeros(len(tensor.scales), tensor.integers.dtype)),
        ]
        node = self._editor.node("DequantizeLinear", inputs, f"{name}_dequantized", {"axis": tensor.axis})
        self._graph.insert_before(reader, node)
        return node.outputs[0]
