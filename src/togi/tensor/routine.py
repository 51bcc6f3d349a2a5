"""Procedures that are written as statements: sorting, searching, scattering, scanning."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from togi.specs import Array
from togi.tensor.extent import Extent, Symbol, evaluated, symbols_of
from togi.tensor.interpreter import Interpreter
from togi.tensor.procedure import Procedure, Signature
from togi.tensor.statements import Block, Variable, expressions_in


@dataclass(frozen=True, eq=False)
class Routine(Procedure):
    """Runs `body` for each `step` below `steps`, in any order and on any threads.

    No step may touch an element that another one writes. Results start as garbage, and a working array is a
    result that nobody reads.
    """

    result_signatures: tuple[Signature, ...]
    step: Variable
    steps: Extent
    body: Block
    operations: Extent
    """A rough count over all steps, for the cost model."""

    @property
    def signatures(self) -> Sequence[Signature]:
        return self.result_signatures

    @property
    def inner_symbols(self) -> frozenset[Symbol]:
        used = (expr.symbols for expr in expressions_in(self.body))
        return symbols_of(self.steps, self.operations).union(*used)

    def evaluate(self, operands: Sequence[Array], symbols: Mapping[Symbol, int]) -> list[Array]:
        # Not zeros, which would hide a routine that reads what it has not written.
        results = [
            np.full([evaluated(extent, symbols) for extent in shape], 85, dtype)
            for shape, dtype in self.signatures
        ]
        Interpreter(operands, results, symbols).loop(self.step, 0, evaluated(self.steps, symbols), self.body)
        return results
