"""The words in which routines are written.

code = RoutineBuilder("running_sums", steps=rows)
terms, sums = code.operand(x), code.result(x.shape, x.dtype)
total = code.variable(0, x.dtype)
with code.loop(columns) as column:
    code.set(total, total + terms[code.step, column])
    sums[code.step, column] = total
(result,) = code.finish(operations=x.size).results
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import DTypeLike

from togi.specs import DType
from togi.tensor.expression import Expr, ExprLike, Tensor, literal
from togi.tensor.extent import Extent, Symbolic, as_extent
from togi.tensor.index import row_major_strides
from togi.tensor.language import cast, position
from togi.tensor.procedure import Signature
from togi.tensor.routine import Routine
from togi.tensor.statements import Assign, Element, For, If, Slot, Statement, Variable, While

_WORD = np.dtype(np.int64)
_BOOL = np.dtype(bool)

Word = Expr | Extent
"""An int64, or an extent that stands for one."""


@dataclass(frozen=True)
class Cells:
    """An operand or a result. It takes an index for each dimension, or a single row-major position."""

    code: RoutineBuilder
    slot: Slot
    shape: tuple[Extent, ...]
    dtype: DType

    def __getitem__(self, key: Word | tuple[Word, ...]) -> Element:
        """It is read by each statement that uses it. Put it in a variable to keep its present value."""
        indices, shape = (key, self.shape) if isinstance(key, tuple) else ((key,), (1,))
        terms = [
            _typed(index, _WORD) if stride == 1 else _typed(index, _WORD) * position(stride)
            for index, stride in zip(indices, row_major_strides(shape), strict=True)
        ]
        return Element(self.slot, sum(terms[1:], terms[0]) if terms else position(0), self.dtype)

    def __setitem__(self, key: Word | tuple[Word, ...], value: ExprLike | Extent) -> None:
        self.code.set(self[key], value)


class RoutineBuilder:
    """Collects the statements of one step, whose number is `step`."""

    def __init__(self, name: str, steps: Extent = 1) -> None:
        self.step = Variable("step", _WORD)
        self._name = name
        self._steps = as_extent(steps)
        self._operands: list[Tensor] = []
        self._results: list[Signature] = []
        self._blocks: list[list[Statement]] = [[]]
        self._numbers = itertools.count()

    def operand(self, tensor: Tensor) -> Cells:
        if tensor not in self._operands:
            self._operands.append(tensor)
        return Cells(self, Slot(False, self._operands.index(tensor)), tensor.shape, tensor.dtype)

    def result(self, shape: Sequence[Extent], dtype: DTypeLike = np.int64) -> Cells:
        self._results.append((tuple(map(as_extent, shape)), np.dtype(dtype)))
        return Cells(self, Slot(True, len(self._results) - 1), *self._results[-1])

    def variable(self, initial: ExprLike | Extent, dtype: DTypeLike = np.int64) -> Variable:
        """`dtype` is for a plain number. An expression has its own."""
        kind = initial.dtype if isinstance(initial, Expr) else np.dtype(dtype)
        variable = Variable(f"v{next(self._numbers)}", kind)
        self.set(variable, initial)
        return variable

    def set(self, place: Variable | Element, value: ExprLike | Extent) -> None:
        if isinstance(place, Element) and not place.slot.is_result:
            raise TypeError(f"{place.slot} cannot be written")
        self._blocks[-1].append(Assign(place, _typed(value, place.dtype)))

    @contextmanager
    def loop(self, *bounds: Word) -> Iterator[Expr]:
        """Counts as `range(end)` or `range(begin, end)` does."""
        begin, end = bounds if len(bounds) == 2 else (0, *bounds)
        counter = Variable(f"i{next(self._numbers)}", _WORD)
        with self._nested() as body:
            yield counter
        self._blocks[-1].append(For(counter, _typed(begin, _WORD), _typed(end, _WORD), tuple(body)))

    @contextmanager
    def as_long_as(self, condition: Expr) -> Iterator[None]:
        with self._nested() as body:
            yield
        self._blocks[-1].append(While(_typed(condition, _BOOL), tuple(body)))

    @contextmanager
    def when(self, condition: Expr) -> Iterator[None]:
        with self._nested() as body:
            yield
        self._blocks[-1].append(If(_typed(condition, _BOOL), tuple(body)))

    @contextmanager
    def otherwise(self) -> Iterator[None]:
        """The other arm of the `when` that has just ended."""
        branch = self._blocks[-1].pop()
        assert isinstance(branch, If)
        with self._nested() as body:
            yield
        self._blocks[-1].append(replace(branch, otherwise=tuple(body)))

    def finish(self, operations: Extent) -> Routine:
        (body,) = self._blocks
        operands, results = tuple(self._operands), tuple(self._results)
        return Routine(self._name, operands, results, self.step, self._steps, tuple(body), operations)

    @contextmanager
    def _nested(self) -> Iterator[list[Statement]]:
        self._blocks.append([])
        yield self._blocks[-1]
        self._blocks.pop()


def _typed(value: ExprLike | Extent, dtype: DType) -> Expr:
    if isinstance(value, Symbolic):
        return cast(position(value), dtype)
    if not isinstance(value, Expr):
        return literal(value, dtype)
    if value.dtype != dtype:
        raise TypeError(f"a value of {dtype} is needed, not of {value.dtype}")
    return value
