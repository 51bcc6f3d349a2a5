"""Runs a routine's statements on NumPy scalars. It folds constants, and is the oracle for generated code."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from togi.specs import Array
from togi.tensor.expression import Apply, Expr, Literal, Position
from togi.tensor.extent import Symbol, evaluated
from togi.tensor.primitives import perform
from togi.tensor.statements import Assign, Block, Element, For, If, Slot, Variable, While

# On NumPy's scalars these mean what the primitives do, in a fraction of the time.
_OPERATORS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "less": operator.lt,
    "less_equal": operator.le,
    "equal": operator.eq,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "select": lambda condition, if_true, if_false: if_true if condition else if_false,
}


class Interpreter:
    def __init__(
        self, operands: Sequence[Array], results: Sequence[Array], symbols: Mapping[Symbol, int]
    ) -> None:
        """It writes into `results`, which must be contiguous."""
        self._arrays = {
            Slot(is_result, position): array.reshape(-1)
            for is_result, arrays in ((False, operands), (True, results))
            for position, array in enumerate(arrays)
        }
        self._symbols = symbols
        self._leaves: dict[Expr, Any] = {}

    def loop(self, counter: Variable, begin: int, end: int, body: Block) -> None:
        with np.errstate(all="ignore"):
            for value in range(begin, end):
                self._leaves[counter] = np.int64(value)
                self._run(body)

    def _run(self, block: Block) -> None:
        for statement in block:
            match statement:
                case Assign(Element(slot, position), value):
                    array, at = self._arrays[slot], self._value(position, {})
                    if 0 <= at < array.size:
                        array[at] = self._value(value, {})
                case Assign(variable, value):
                    self._leaves[variable] = self._value(value, {})
                case For(counter, begin, end, body):
                    self.loop(counter, self._value(begin, {}), self._value(end, {}), body)
                case While(condition, body):
                    while self._value(condition, {}):
                        self._run(body)
                case If(condition, body, otherwise):
                    self._run(body if self._value(condition, {}) else otherwise)

    def _value(self, expr: Expr, known: dict[Expr, Any]) -> Any:
        """`known` holds what this statement has already computed."""
        if not isinstance(expr, Apply | Element):
            if expr not in self._leaves:
                self._leaves[expr] = self._constant(expr)
            return self._leaves[expr]
        if expr not in known:
            known[expr] = self._compute(expr, [self._value(child, known) for child in expr.children])
        return known[expr]

    def _compute(self, expr: Apply | Element, children: list[Any]) -> Any:
        if isinstance(expr, Element):
            array, at = self._arrays[expr.slot], children[0]
            return array[at] if 0 <= at < array.size else expr.dtype.type(0)
        if expr.op in _OPERATORS:
            return _OPERATORS[expr.op](*children)
        return perform(expr.op, expr.dtype, *children)[()]

    def _constant(self, expr: Expr) -> Any:
        if isinstance(expr, Position):
            return np.int64(evaluated(expr.index.offset, self._symbols))
        assert isinstance(expr, Literal), f"{expr} has no value here"
        return expr.dtype.type(expr.value)
