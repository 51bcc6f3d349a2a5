"""The plain recurrent layers, for one step, a sequence, or a sequence in both directions."""

from collections.abc import Sequence
from dataclasses import dataclass

import onnx_ir as ir
import tflite

from togi.frontends.tflite.builder import Builder, Converter, verbatim
from togi.frontends.tflite.operators.activation import fused_activation
from togi.frontends.tflite.operators.recurrent.reals import plus, product, real
from togi.frontends.tflite.operators.recurrent.steps import Cell, State, Sweep, run, run_both_ways
from togi.frontends.tflite.records import Operator, Tensor

_WEIGHTS, _RECURRENT_WEIGHTS, _BIAS, _STATE, _AUXILIARY = 1, 2, 3, 4, 9


@dataclass(frozen=True)
class _PlainCell(Cell):
    way: int = 0
    """Each direction has four inputs, and then perhaps weights for an auxiliary input."""

    @property
    def variables(self) -> Sequence[Tensor]:
        return [self._own(_STATE)]

    def drive(self, inputs: Sequence[Tensor]) -> ir.Value:
        builder, (x, *others) = self.builder, inputs
        total = plus(builder, product(builder, real(builder, x), [self._own(_WEIGHTS)]), self._own(_BIAS))
        for x in others:
            weights = self.operator.input(_AUXILIARY + 1 + self.way)
            total = builder.emit("Add", total, product(builder, real(builder, x), [weights]))
        return total

    def step(self, drive: ir.Value, state: State) -> State:
        recurrence = product(self.builder, state[0], [self._own(_RECURRENT_WEIGHTS)])
        total = self.builder.emit("Add", recurrence, drive)
        return [fused_activation(self.builder, self.operator, self.options, total)]

    def _own(self, position: int) -> Tensor:
        return self.operator.input(position + 4 * self.way)


@verbatim
def rnn(builder: Builder, operator: Operator) -> ir.Value:
    cell = _PlainCell(builder, operator, operator.options(tflite.RNNOptions))
    return run(cell, [operator.input(0)], operator.outputs[0])


@verbatim
def unidirectional_sequence_rnn(builder: Builder, operator: Operator) -> ir.Value:
    options = operator.options(tflite.SequenceRNNOptions)
    cell = _PlainCell(builder, operator, options)
    return run(cell, [operator.input(0)], operator.outputs[0], Sweep.of(options))


@verbatim
def bidirectional_sequence_rnn(builder: Builder, operator: Operator) -> Sequence[ir.Value]:
    options = operator.options(tflite.BidirectionalSequenceRNNOptions)
    cells = [_PlainCell(builder, operator, options, way) for way in (0, 1)]
    weighs = operator.optional_input(_AUXILIARY + 1) is not None
    return run_both_ways(cells, operator.optional_input(_AUXILIARY), weighs)


CONVERTERS: dict[str, Converter] = {
    "BIDIRECTIONAL_SEQUENCE_RNN": bidirectional_sequence_rnn,
    "RNN": rnn,
    "UNIDIRECTIONAL_SEQUENCE_RNN": unidirectional_sequence_rnn,
}
