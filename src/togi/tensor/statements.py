"""The imperative language in which routines are written.

An expression is evaluated when the statement that holds it runs. A read outside an array gives zero and a
write outside one does nothing, so no data can lead a routine astray in memory.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from togi.specs import DType
from togi.tensor.expression import Expr


class Slot(NamedTuple):
    """One of a routine's operands or results."""

    is_result: bool
    position: int

    def __str__(self) -> str:
        return f"{'result' if self.is_result else 'operand'}{self.position}"


@dataclass(frozen=True, eq=False)
class Variable(Expr):
    name: str
    dtype: DType


@dataclass(frozen=True, eq=False)
class Element(Expr):
    """The element at a row-major position, which is an int64."""

    slot: Slot
    position: Expr
    dtype: DType

    @property
    def children(self) -> tuple[Expr, ...]:
        return (self.position,)


@dataclass(frozen=True)
class Assign:
    place: Variable | Element
    value: Expr


@dataclass(frozen=True)
class For:
    """`counter` rises from `begin` to just below `end`. Both are evaluated once."""

    counter: Variable
    begin: Expr
    end: Expr
    body: Block


@dataclass(frozen=True)
class While:
    condition: Expr
    body: Block


@dataclass(frozen=True)
class If:
    condition: Expr
    body: Block
    otherwise: Block = ()


Statement = Assign | For | While | If
Block = tuple[Statement, ...]


def expressions_in(block: Block) -> Iterator[Expr]:
    for statement in block:
        match statement:
            case Assign(place, value):
                yield from (place, value)
            case For(_, begin, end, body):
                yield from (begin, end, *expressions_in(body))
            case While(condition, body):
                yield from (condition, *expressions_in(body))
            case If(condition, body, otherwise):
                yield from (condition, *expressions_in(body + otherwise))
