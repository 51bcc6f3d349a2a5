"""The LSTMs, for one step, a sequence, or a sequence in both directions.

ONNX's own LSTM cannot clip its memory, project or normalise, and nearly every converted file does the first.
"""

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
import onnx_ir as ir
import tflite

from togi.frontends.tflite.builder import Builder, Converter, verbatim
from togi.frontends.tflite.operators.activation import fused_activation
from togi.frontends.tflite.operators.recurrent.basic_lstm import basic_lstm
from togi.frontends.tflite.operators.recurrent.integer_lstm import IntegerCell, has_integer_form
from togi.frontends.tflite.operators.recurrent.lstm_operands import (
    CANDIDATE,
    FORGET,
    INPUT,
    OUTPUT,
    Gate,
    LstmCell,
    layer_at,
)
from togi.frontends.tflite.operators.recurrent.reals import clipped, plus, product, real, weights
from togi.frontends.tflite.operators.recurrent.steps import Cell, State, Sweep, run, run_both_ways
from togi.frontends.tflite.records import Operator, Tensor

_VARIANCE_FLOOR = 1e-8


class _RealCell(LstmCell):
    def drive(self, inputs: Sequence[Tensor]) -> ir.Value:
        builder, gates = self.builder, self.layer.gates
        terms = [
            product(builder, real(builder, x), [gate.input_weights[n] for gate in gates])
            for n, x in enumerate(inputs)
        ]
        if not self.layer.is_normalized:
            terms.append(builder.emit("Concat", *(real(builder, gate.bias) for gate in gates), axis=0))
        return reduce(partial(builder.emit, "Add"), terms)

    def step(self, drive: ir.Value, state: State) -> State:
        builder, emit, layer, (hidden, memory) = self.builder, self.builder.emit, self.layer, state
        total = emit("Add", product(builder, hidden, [gate.recurrent_weights for gate in layer.gates]), drive)
        gates = self.by_gate(total)
        kept = self._gate(*gates[FORGET], memory)
        admitted = (
            self._gate(*gates[INPUT], memory)
            if INPUT in gates
            else emit("Sub", np.array(1, np.float32), kept)
        )
        memory = emit(
            "Add", emit("Mul", kept, memory), emit("Mul", admitted, self._gate(*gates[CANDIDATE], memory))
        )
        memory = clipped(builder, memory, self.options.CellClip())
        hidden = emit("Mul", self._gate(*gates[OUTPUT], memory), self._activation(memory))
        if layer.projection is not None:
            hidden = plus(builder, product(builder, hidden, [layer.projection]), layer.projection_bias)
            hidden = clipped(builder, hidden, self.options.ProjClip())
        return hidden, memory

    def _gate(self, gate: Gate, total: ir.Value, memory: ir.Value) -> ir.Value:
        builder, emit = self.builder, self.builder.emit
        if gate.peephole is not None:
            total = emit("Add", total, emit("Mul", memory, weights(builder, gate.peephole)))
        if gate.norm is not None:
            parameters = real(builder, gate.norm), real(builder, gate.bias)
            total = emit("LayerNormalization", total, *parameters, epsilon=_VARIANCE_FLOOR)
        return self._activation(total) if gate.role == CANDIDATE else emit("Sigmoid", total)

    def _activation(self, value: ir.Value) -> ir.Value:
        if self.operator.input(0).is_quantized:  # LiteRT then takes no notice of the options.
            return self.builder.emit("Tanh", value)
        return fused_activation(self.builder, self.operator, self.options, value)


@verbatim
def lstm(builder: Builder, operator: Operator) -> ir.Value | Sequence[ir.Value]:
    options = operator.options(tflite.LSTMOptions)
    if options.KernelType() == tflite.LSTMKernelType.BASIC:
        return basic_lstm(builder, operator)
    return _one_way(builder, operator, options, None)


@verbatim
def unidirectional_sequence_lstm(builder: Builder, operator: Operator) -> ir.Value:
    options = operator.options(tflite.UnidirectionalSequenceLSTMOptions)
    return _one_way(builder, operator, options, Sweep.of(options))


@verbatim
def bidirectional_sequence_lstm(builder: Builder, operator: Operator) -> Sequence[ir.Value]:
    options = operator.options(tflite.BidirectionalSequenceLSTMOptions)
    weighs = operator.optional_input(40 + FORGET) is not None

    def cell(way: int) -> Cell:
        layer = layer_at(operator, 1 + 17 * way, 35 + 2 * way, auxiliary=40 + 4 * way if weighs else None)
        return _RealCell(builder, operator, options, layer)

    return run_both_ways([cell(0), cell(1)], operator.optional_input(39), weighs)


def _one_way(builder: Builder, operator: Operator, options: Any, sweep: Sweep | None) -> ir.Value:
    layer = layer_at(operator, weights=1, state=18, norms=20)
    is_integer = has_integer_form(operator, layer) and not builder.is_standard
    cell = (IntegerCell if is_integer else _RealCell)(builder, operator, options, layer)
    return run(cell, [operator.input(0)], operator.outputs[0], sweep)


CONVERTERS: dict[str, Converter] = {
    "BIDIRECTIONAL_SEQUENCE_LSTM": bidirectional_sequence_lstm,
    "LSTM": lstm,
    "UNIDIRECTIONAL_SEQUENCE_LSTM": unidirectional_sequence_lstm,
}
