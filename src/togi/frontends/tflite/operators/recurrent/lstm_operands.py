"""Which of an LSTM's many inputs is which."""

from collections.abc import Sequence
from dataclasses import dataclass

import onnx_ir as ir

from togi.frontends.source import DamageError
from togi.frontends.tflite.operators.recurrent.steps import Cell
from togi.frontends.tflite.records import Operator, Tensor

INPUT, FORGET, CANDIDATE, OUTPUT = range(4)
_PEEPHOLES = {INPUT: 8, FORGET: 9, OUTPUT: 10}


@dataclass(frozen=True)
class Gate:
    role: int
    input_weights: tuple[Tensor, ...]
    """For the input, and then for any auxiliary input."""
    recurrent_weights: Tensor
    peephole: Tensor | None
    bias: Tensor
    norm: Tensor | None
    """The factors of a layer normalisation, which the bias then follows."""


@dataclass(frozen=True)
class Layer:
    gates: Sequence[Gate]
    """Without an input gate, a cell admits as much as it forgets."""
    projection: Tensor | None
    projection_bias: Tensor | None
    hidden: Tensor
    memory: Tensor

    @property
    def is_normalized(self) -> bool:
        return self.gates[0].norm is not None


@dataclass(frozen=True)
class LstmCell(Cell):
    layer: Layer

    @property
    def variables(self) -> Sequence[Tensor]:
        return self.layer.hidden, self.layer.memory

    def by_gate(self, total: ir.Value) -> dict[int, tuple[Gate, ir.Value]]:
        """Each role's gate, and its part of sums that lie side by side."""
        gates = self.layer.gates
        parts = self.builder.emit_many("Split", len(gates), total, axis=1, num_outputs=len(gates))
        return {gate.role: (gate, part) for gate, part in zip(gates, parts, strict=True)}


def layer_at(
    operator: Operator, weights: int, state: int, norms: int | None = None, auxiliary: int | None = None
) -> Layer:
    """Each argument is the position of the first input of a group."""
    required, optional = operator.input, operator.optional_input
    sources = [weights] if auxiliary is None else [weights, auxiliary]
    gates = [
        Gate(
            role,
            tuple(required(first + role) for first in sources),
            required(weights + 4 + role),
            optional(weights + _PEEPHOLES[role]) if role in _PEEPHOLES else None,
            required(weights + 11 + role),
            None if norms is None or optional(norms + FORGET) is None else required(norms + role),
        )
        for role in range(INPUT if optional(weights) else FORGET, OUTPUT + 1)
    ]
    if (
        len({gate.bias.shape for gate in gates}) > 1
        or len({gate.input_weights[0].shape for gate in gates}) > 1
    ):
        raise DamageError("its gates differ in size")
    return Layer(gates, optional(weights + 15), optional(weights + 16), required(state), required(state + 1))
