"""Loops and branches. Their bodies are programs of their own, which are planned like any other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from togi.specs import Array
from togi.tensor.evaluator import evaluate
from togi.tensor.extent import Extent, Symbol, evaluated, symbols_of
from togi.tensor.procedure import Procedure, Signature
from togi.tensor.program import Program
from togi.tensor.traversal import topological_order

ENDLESS = 2**62
"""The limit of a loop that only its condition ends."""


@dataclass(frozen=True, eq=False)
class Repetition(Procedure):
    """Runs `body` with `step` at 0, 1, ... for as long as a flag is true, and at most `limit` times.

        operands:       the first flag, the first values of what is carried, whatever else the body reads
        body's inputs:  what is carried, whatever else it reads
        body's outputs: the next flag, the next values of what is carried, what it yields
        results:        the number of steps run, the last values of what is carried, the yields stacked

    Shapes are the same at every step. A stack has `limit` entries, with garbage for steps not run.
    """

    body: Program
    step: Symbol
    limit: Extent
    carried: int

    # A loop over constants may be long or endless, which is no business of the compiler's.
    is_foldable = False

    @property
    def signatures(self) -> Sequence[Signature]:
        kept, yielded = self.operands[1 : 1 + self.carried], self.body.outputs[1 + self.carried :]
        return [
            ((), np.dtype(np.int64)),
            *((tensor.shape, tensor.dtype) for tensor in kept),
            *(((self.limit, *tensor.shape), tensor.dtype) for tensor in yielded),
        ]

    @property
    def inner_symbols(self) -> frozenset[Symbol]:
        return _free_symbols(self.body) - {self.step} | symbols_of(self.limit)

    def evaluate(self, operands: Sequence[Array], symbols: Mapping[Symbol, int]) -> list[Array]:
        flag, *state = operands[: 1 + self.carried]
        stacks = [
            np.zeros([evaluated(extent, symbols) for extent in shape], dtype)
            for shape, dtype in self.signatures[1 + self.carried :]
        ]
        step, limit = 0, evaluated(self.limit, symbols)
        while flag and step < limit:
            inputs = [*state, *operands[1 + self.carried :]]
            flag, *outputs = _run(self.body, inputs, {**symbols, self.step: step})
            state = outputs[: self.carried]
            for stack, entry in zip(stacks, outputs[self.carried :], strict=True):
                stack[step] = entry
            step += 1
        return [np.array(step, np.int64), *state, *stacks]


@dataclass(frozen=True, eq=False)
class Branch(Procedure):
    """The outputs of one of two programs. The first operand chooses; the others are the inputs of both."""

    if_true: Program
    if_false: Program

    @property
    def signatures(self) -> Sequence[Signature]:
        return [(tensor.shape, tensor.dtype) for tensor in self.if_true.outputs]

    @property
    def inner_symbols(self) -> frozenset[Symbol]:
        return _free_symbols(self.if_true) | _free_symbols(self.if_false)

    def evaluate(self, operands: Sequence[Array], symbols: Mapping[Symbol, int]) -> list[Array]:
        return _run(self.if_true if operands[0] else self.if_false, operands[1:], symbols)


def _run(body: Program, inputs: Sequence[Array], symbols: Mapping[Symbol, int]) -> list[Array]:
    return evaluate(body.outputs, dict(zip(body.inputs, inputs, strict=True)), symbols, body.counts)


def _free_symbols(body: Program) -> frozenset[Symbol]:
    assert not body.checks, "a body reports a failed check through its outputs"
    used = (tensor.symbols for tensor in topological_order(body.outputs, body.counts))
    return frozenset[Symbol]().union(*used).difference(body.counts)
