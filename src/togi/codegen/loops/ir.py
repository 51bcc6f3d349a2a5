"""The loop IR's data. Values are assigned once; what changes lives in a `variable`.

An instruction is one of the scalar primitives of `togi.tensor`, applied lane by lane, or one of these:

    fma a b c              a * b + c, rounded once where the target can
    rem a b                the remainder of `div`
    nearest x              the nearest integer, ties to even; the target says what becomes of the rest
    splat x                a scalar in every lane
    extract v              lane `detail`
    insert v x             v with lane `detail` replaced
    shuffle a b            the lanes `detail` of a followed by b
    offset p n             the pointer n * `detail` bytes after p, or n words with no `detail`
    load p, store p v      the first `detail` lanes, or all of them; a load gives zero in the others
                           (a load whose `detail` is "unaligned" may be at any address)
    load p m, store p v m  the lanes in which the mask m is true
    table                  a pointer to the words `detail`
    stack                  a pointer to `detail` bytes of the function's frame
    prefetch p
    finish v ...           the vectors are computed before any later load, which keeps a tile in registers
    variable, get x, set x v
    atomic_load p, atomic_store p v, atomic_add p v
    call ...               the function or LLVM intrinsic named `detail`; with none, the first operand
    call_c ...             the function named `detail` that is linked in from outside the module
    leave_if c             leaves the innermost `Repeat`
    return ...
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from togi.specs import DType


class Type(NamedTuple):
    dtype: DType
    lanes: int = 1
    pointer_sized: bool = False
    """Whether it is narrower than `dtype` on a target whose pointers are."""

    @property
    def scalar(self) -> Type:
        return self._replace(lanes=1)

    def __str__(self) -> str:
        name = "word" if self.pointer_sized else "pointer" if self.dtype.kind == "O" else str(self.dtype)
        return name if self.lanes == 1 else f"{name}x{self.lanes}"


BOOL = Type(np.dtype(bool))
INT64 = Type(np.dtype(np.int64))
WORD = Type(np.dtype(np.int64), pointer_sized=True)
"""Counters and offsets. A tensor's int64 is `INT64`, and needs a cast."""
POINTER = Type(np.dtype(object))


@dataclass(frozen=True, eq=False, slots=True)
class Register:
    number: int
    type: Type
    depth: int
    """How many statements enclose its definition."""

    def __str__(self) -> str:
        return f"%v{self.number}"


@dataclass(frozen=True, slots=True)
class Immediate:
    """A constant: one value for all lanes, or one for each."""

    value: float | tuple[float, ...]
    type: Type
    depth: int = 0

    def __eq__(self, other: object) -> bool:
        """By spelling, since 0.0 equals -0.0 and they are different constants."""
        return (
            isinstance(other, Immediate) and self.type == other.type and repr(self.value) == repr(other.value)
        )

    def __hash__(self) -> int:
        return hash(self.value)

    def __str__(self) -> str:
        return str(self.value)


Value = Register | Immediate
Detail = int | str | tuple[int, ...] | None


def word(value: int) -> Immediate:
    return Immediate(value, WORD)


@dataclass(slots=True)
class Instruction:
    result: Register | None
    op: str
    operands: tuple[Value, ...]
    detail: Detail = None


@dataclass(slots=True)
class For:
    counter: Register
    begin: Value
    end: Value
    step: int
    body: list[Statement]


@dataclass(slots=True)
class Repeat:
    body: list[Statement]


@dataclass(slots=True)
class If:
    condition: Value
    body: list[Statement]
    otherwise: list[Statement] = field(default_factory=list)


@dataclass(slots=True)
class Switch:
    """Runs `cases[selector]`."""

    selector: Value
    cases: list[list[Statement]]


Statement = Instruction | For | Repeat | If | Switch


@dataclass
class Function:
    name: str
    parameters: tuple[Register, ...]
    body: list[Statement]
    result: Type | None = None
    exported: bool = False
    disjoint_pointers: bool = False
    """Whether no memory is reached through two of its parameters."""
