"""What every recurrent layer shares: a cell run over time, in one direction or in both."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import onnx_ir as ir

from togi.frontends.source import DamageError
from togi.frontends.tflite.builder import Builder
from togi.frontends.tflite.operators.recurrent.reals import stored
from togi.frontends.tflite.records import Operator, Tensor

State = Sequence[ir.Value]
"""What a cell carries from step to step. The first value is also the step's output."""


@dataclass(frozen=True)
class Cell(ABC):
    builder: Builder
    operator: Operator
    options: Any

    @property
    @abstractmethod
    def variables(self) -> Sequence[Tensor]:
        """Where the state lies between inferences."""

    @abstractmethod
    def drive(self, inputs: Sequence[Tensor]) -> ir.Value:
        """All that does not depend on the state, for every step at once."""

    @abstractmethod
    def step(self, drive: ir.Value, state: State) -> State: ...

    def read(self, variable: Tensor) -> ir.Value:
        """A variable in the form in which the steps carry it."""
        return self.builder.dequantized(variable, variable)

    def write(self, carried: ir.Value, tensor: Tensor) -> ir.Value:
        """The reverse, for a variable or an output."""
        return stored(self.builder, carried, tensor)


@dataclass(frozen=True)
class Sweep:
    """How the steps run through the inputs."""

    axis: int
    backward: bool = False

    @staticmethod
    def of(options: Any, backward: bool = False) -> "Sweep":
        return Sweep(0 if options.TimeMajor() else 1, backward)


def run(cell: Cell, inputs: Sequence[Tensor], output: Tensor, sweep: Sweep | None = None) -> ir.Value:
    """The output of every step, or of the only one. The variables are left holding the last state."""
    rank = 3 if sweep else 2
    if any(tensor.rank not in (None, rank) for tensor in inputs):
        raise DamageError(f"its input must have {rank} dimensions")
    first, drive = [cell.read(variable) for variable in cell.variables], cell.drive(inputs)
    if sweep is None:
        last = cell.step(drive, first)
        history = last[0]
    else:
        *last, history = _scan(cell, drive, first, sweep)
    for variable, carried in zip(cell.variables, last, strict=True):
        cell.builder.assign(variable, cell.write(carried, variable))
    return cell.write(history, output)


def run_both_ways(
    cells: Sequence[Cell], auxiliary: Tensor | None, weighs_auxiliary: bool
) -> Sequence[ir.Value]:
    """An auxiliary input that has no weights is the backward direction's only input."""
    builder, operator, options = cells[0].builder, cells[0].operator, cells[0].options
    inputs = [[operator.input(0)], [operator.input(0)]]
    if auxiliary is not None:
        inputs = [[*each, auxiliary] for each in inputs] if weighs_auxiliary else [inputs[0], [auxiliary]]
    outputs = [
        run(cells[way], inputs[way], operator.outputs[-way], Sweep.of(options, bool(way))) for way in (0, 1)
    ]
    return [builder.emit("Concat", *outputs, axis=2)] if options.MergeOutputs() else outputs


def _scan(cell: Cell, drive: ir.Value, first: State, sweep: Sweep) -> Sequence[ir.Value]:
    builder = cell.builder
    entry, *state = (ir.Value(name=f"{value.name}/at_step") for value in (drive, *first))

    def step() -> Sequence[ir.Value]:
        following = cell.step(entry, state)
        return [*following, builder.emit("Identity", following[0])]

    return builder.emit_many(
        "Scan",
        len(first) + 1,
        *first,
        drive,
        body=ir.AttrGraph("body", builder.body([*state, entry], step)),
        num_scan_inputs=1,
        scan_input_axes=[sweep.axis],
        scan_output_axes=[sweep.axis],
        scan_input_directions=[int(sweep.backward)],
        scan_output_directions=[int(sweep.backward)],
    )
