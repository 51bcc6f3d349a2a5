"""LiteRT's LSTM of 8-bit inputs and weights and 16-bit gates, to the bit.

A gate's sum is in units of 2**-12, or of its intermediate's scale until it is normalised. Its activation is
in units of 2**-15.
"""

import math
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from togi.frontends.tflite.builder import Operand
from togi.frontends.tflite.operators.recurrent.integers import (
    narrowed,
    product,
    saturated,
    scale_of,
    scaled,
    shifted,
    sigmoid,
    tanh,
    widened,
    word,
    zero_point_of,
)
from togi.frontends.tflite.operators.recurrent.lstm_operands import (
    CANDIDATE,
    FORGET,
    INPUT,
    OUTPUT,
    Gate,
    Layer,
    LstmCell,
)
from togi.frontends.tflite.operators.recurrent.steps import State
from togi.frontends.tflite.records import Operator, Tensor

_INTERMEDIATES = 5  # One for each gate's sum, and one for the hidden state before any projection.
_GATE_UNIT = np.float32(2**-12)


def has_integer_form(operator: Operator, layer: Layer) -> bool:
    """Any other quantised LSTM is computed in float."""
    types = [tensor.dtype for tensor in (operator.input(0), layer.hidden, layer.memory)]
    if types != [ir.DataType.INT8, ir.DataType.INT8, ir.DataType.INT16]:
        return False
    whole_bits = _whole_bits(layer.memory)
    is_fixed_point = abs(whole_bits - round(whole_bits)) < 1e-3 and 0 <= round(whole_bits) <= 6
    return is_fixed_point and len(operator.intermediates) == _INTERMEDIATES


class IntegerCell(LstmCell):
    """It carries its state as it is stored."""

    @property
    def _whole_bits(self) -> int:
        return round(_whole_bits(self.layer.memory))

    def read(self, variable: Tensor) -> ir.Value:
        return self.builder.emit("Identity", variable)

    def write(self, carried: ir.Value, tensor: Tensor) -> ir.Value:
        return carried

    def drive(self, inputs: Sequence[Tensor]) -> ir.Value:
        (x,), gates = inputs, self.layer.gates
        biases = [] if self.layer.is_normalized else [gate.bias for gate in gates]
        return saturated(self.builder, self._sums(x, x, [gate.input_weights[0] for gate in gates], biases))

    def step(self, drive: ir.Value, state: State) -> State:
        builder, emit, layer = self.builder, self.builder.emit, self.layer
        recurrence = self._sums(state[0], layer.hidden, [gate.recurrent_weights for gate in layer.gates], [])
        total = saturated(builder, emit("Add", recurrence, drive))
        gates = self.by_gate(total)
        memory = widened(builder, state[1])
        kept = self._gate(*gates[FORGET], memory)
        admitted = self._gate(*gates[INPUT], memory) if INPUT in gates else emit("Sub", word(2**15 - 1), kept)
        news = shifted(
            builder, emit("Mul", admitted, self._gate(*gates[CANDIDATE], memory)), 15 + self._whole_bits
        )
        memory = saturated(builder, emit("Add", shifted(builder, emit("Mul", kept, memory), 15), news))
        memory = self._clipped(memory, self.options.CellClip(), layer.memory)
        hidden = emit("Mul", self._gate(*gates[OUTPUT], memory), tanh(builder, memory, self._whole_bits))
        return self._output(hidden), emit("Cast", memory, to=ir.DataType.INT16)

    def _sums(self, codes: Operand, x: Tensor, weights: list[Tensor], biases: list[Tensor]) -> ir.Value:
        """Those of all the gates side by side, each in its own units."""
        builder = self.builder
        total = product(builder, codes, zero_point_of(x), weights)
        if biases:
            total = builder.emit("Add", total, builder.emit("Concat", *biases, axis=0))
        pairs = zip(weights, self.layer.gates, strict=True)
        ratios = [scale_of(matrix) * scale_of(x) / self._unit(gate) for matrix, gate in pairs]
        return scaled(builder, total, np.repeat(ratios, weights[0].extent(0) or 0))

    def _unit(self, gate: Gate) -> np.float32:
        return _GATE_UNIT if gate.norm is None else scale_of(self.operator.intermediates[gate.role])

    def _gate(self, gate: Gate, total: ir.Value, memory: ir.Value) -> ir.Value:
        builder, emit = self.builder, self.builder.emit
        if gate.peephole is not None:
            ratio = scale_of(gate.peephole) * 2.0 ** (self._whole_bits - 15) / self._unit(gate)
            seen = scaled(builder, emit("Mul", memory, self._peephole(gate.peephole)), ratio)
            total = saturated(builder, emit("Add", total, seen))
        if gate.norm is not None:
            scale = scale_of(gate.norm)
            normal = emit("togi::FixedNormalization", total, fallback=max(1, int(scale * 10000)))
            total = emit("Add", emit("Mul", normal, widened(builder, gate.norm)), gate.bias)
            total = saturated(builder, scaled(builder, shifted(builder, total, 10), scale / _GATE_UNIT))
        return tanh(builder, total) if gate.role == CANDIDATE else sigmoid(builder, total)

    def _peephole(self, weights: Tensor) -> Operand:
        """LiteRT takes the memory's rows to be as long as the output's, though a projection's are shorter."""
        hidden, memory = self.layer.hidden.recorded_shape, self.layer.memory.recorded_shape
        if weights.data is None or not 0 < math.prod(hidden) < math.prod(memory):
            return widened(self.builder, weights)
        reached = np.tile(weights.data[: hidden[-1]], hidden[0])
        return word(np.pad(reached, (0, math.prod(memory) - reached.size)).reshape(memory))

    def _output(self, hidden: ir.Value) -> ir.Value:
        builder, layer, inner = self.builder, self.layer, self.operator.intermediates[-1]
        hidden = scaled(builder, hidden, np.float32(2**-30) / scale_of(inner))
        zero_point = zero_point_of(inner).astype(np.int32)
        if layer.projection is None:
            return narrowed(builder, hidden, zero_point.astype(np.int8))
        # Before a projection, LiteRT saturates round the negative of the zero point.
        hidden = builder.emit("Clip", hidden, word(zero_point - 128), word(zero_point + 127))
        columns = builder.emit("Transpose", widened(builder, layer.projection))
        total = builder.emit("MatMul", hidden, columns)
        if layer.projection_bias is not None:
            total = builder.emit("Add", total, layer.projection_bias)
        total = scaled(builder, total, scale_of(layer.projection) * scale_of(inner) / scale_of(layer.hidden))
        codes = narrowed(builder, total, zero_point_of(layer.hidden))
        return self._clipped(codes, self.options.ProjClip(), self.operator.outputs[0], np.int8)

    def _clipped(self, codes: ir.Value, limit: float, tensor: Tensor, dtype: type = np.int32) -> ir.Value:
        """Round a code of zero, whatever the zero point. A limit of less than one step is none."""
        most = min(float(np.float32(limit) / scale_of(tensor)), np.iinfo(tensor.dtype.numpy()).max)
        if not most >= 1:
            return codes
        return self.builder.emit("Clip", codes, np.array(-int(most), dtype), np.array(int(most), dtype))


def _whole_bits(memory: Tensor) -> float:
    return 15 + math.log2(scale_of(memory))
