"""Integer index arithmetic, kept in a normal form so that equal indices compare equal.

An index is an affine sum of atoms. Division and remainder simplify with the axes' ranges, which is what lets
a chain of reshapes and transposes collapse to plain strides.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from togi.tensor.expression import Constant

_serials = itertools.count()


class Axis:
    """A loop variable that runs over `range(extent)`."""

    __slots__ = ("extent", "name", "serial")

    def __init__(self, extent: int, name: str) -> None:
        self.extent = extent
        self.name = name
        self.serial = next(_serials)

    @property
    def index(self) -> Index:
        return Index(((self, 1),)) if self.extent != 1 else Index()

    def __repr__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Quotient:
    dividend: Index
    divisor: int

    def __str__(self) -> str:
        return f"(({self.dividend}) // {self.divisor})"


@dataclass(frozen=True)
class Remainder:
    dividend: Index
    divisor: int

    def __str__(self) -> str:
        return f"(({self.dividend}) % {self.divisor})"


@dataclass(frozen=True)
class Lookup:
    """An entry of a one-dimensional table of integers that is known at compile time."""

    table: Constant
    position: Index

    def __str__(self) -> str:
        return f"{self.table.name}[{self.position}]"


Atom = Axis | Quotient | Remainder | Lookup
Ranges = Mapping[Axis, tuple[int, int]]


def argument_of(atom: Quotient | Remainder | Lookup) -> Index:
    return atom.position if isinstance(atom, Lookup) else atom.dividend


@dataclass(frozen=True)
class Index:
    """`offset + sum(coefficient * atom)`. Build it with operators, which keep the terms sorted."""

    terms: tuple[tuple[Atom, int], ...] = ()
    offset: int = 0

    @staticmethod
    def of(value: IndexLike) -> Index:
        return value if isinstance(value, Index) else Index((), int(value))

    def __add__(self, other: IndexLike) -> Index:
        if not isinstance(other, Index):
            return Index(self.terms, self.offset + int(other))
        return weighted_sum(((self, 1), (other, 1)))

    def __sub__(self, other: IndexLike) -> Index:
        return self + other * -1

    def __rsub__(self, other: int) -> Index:
        return self * -1 + other

    def __mul__(self, factor: int) -> Index:
        if factor == 0:
            return Index()
        factor = int(factor)
        return Index(tuple((atom, weight * factor) for atom, weight in self.terms), self.offset * factor)

    __radd__ = __add__
    __rmul__ = __mul__

    def __floordiv__(self, divisor: int) -> Index:
        return _divide(self, int(divisor))[0]

    def __mod__(self, divisor: int) -> Index:
        return _divide(self, int(divisor))[1]

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash((self.terms, self.offset))

    @property
    def is_affine(self) -> bool:
        return all(isinstance(atom, Axis) for atom, _ in self.terms)

    @cached_property
    def axes(self) -> frozenset[Axis]:
        found: set[Axis] = set()
        for atom, _ in self.terms:
            found |= {atom} if isinstance(atom, Axis) else argument_of(atom).axes
        return frozenset(found)

    @property
    def tables(self) -> list[Constant]:
        """The table of every lookup, however deeply it is nested."""
        found: list[Constant] = []
        for atom, _ in self.terms:
            found += [atom.table] if isinstance(atom, Lookup) else []
            found += [] if isinstance(atom, Axis) else argument_of(atom).tables
        return found

    def stride(self, axis: Axis) -> int | None:
        """How far one step along `axis` moves the index, or None where that varies."""
        stride = 0
        for atom, weight in self.terms:
            if atom is axis:
                stride = weight
            elif not isinstance(atom, Axis) and axis in argument_of(atom).axes:
                return None
        return stride

    def bounds(self, ranges: Ranges | None = None) -> tuple[int, int]:
        """Inclusive limits of the value. `ranges` narrows some axes to inclusive limits of their own."""
        low = high = self.offset
        for atom, weight in self.terms:
            ends = [end * weight for end in _atom_bounds(atom, ranges or {})]
            low, high = low + min(ends), high + max(ends)
        return low, high

    def substitute(self, values: Mapping[Axis, Index]) -> Index:
        if self.axes.isdisjoint(values):
            return self
        return weighted_sum(((_substitute(atom, values), weight) for atom, weight in self.terms), self.offset)

    def __str__(self) -> str:
        parts = [f"{atom}" if weight == 1 else f"{weight}*{atom}" for atom, weight in self.terms]
        if self.offset or not parts:
            parts.append(str(self.offset))
        return " + ".join(parts).replace("+ -", "- ")


IndexLike = Index | int


def weighted_sum(parts: Iterable[tuple[Index, int]], offset: int = 0) -> Index:
    total = _collect(parts, offset)
    return total if total.is_affine else _recombine(total)


def lookup(table: Constant, position: IndexLike) -> Index:
    """`table[position]` as an index."""
    position = Index.of(position)
    if not position.terms:
        return Index((), int(table.values[min(max(position.offset, 0), table.size - 1)]))
    return Index(((Lookup(table, position), 1),))


def row_major_strides(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(shape[dimension + 1 :]) for dimension in range(len(shape)))


def ravel(indices: Sequence[Index], shape: Sequence[int]) -> Index:
    """The row-major position of an element."""
    return weighted_sum(zip(indices, row_major_strides(shape), strict=True))


def unravel(position: Index, shape: Sequence[int]) -> tuple[Index, ...]:
    """The indices of the element at a row-major position."""
    return tuple(
        position // max(stride, 1) % max(extent, 1)
        for stride, extent in zip(row_major_strides(shape), shape, strict=True)
    )


def _collect(parts: Iterable[tuple[Index, int]], offset: int) -> Index:
    weights: dict[Atom, int] = {}
    for index, factor in parts:
        offset += index.offset * factor
        for atom, weight in index.terms:
            weights[atom] = weights.get(atom, 0) + weight * factor
    return Index(tuple(sorted(((a, w) for a, w in weights.items() if w), key=_term_order)), offset)


def _term_order(term: tuple[Atom, int]) -> tuple[int, str]:
    atom = term[0]
    if isinstance(atom, Axis):
        return atom.serial, ""
    return min(axis.serial for axis in argument_of(atom).axes), str(atom)


def _recombine(index: Index) -> Index:
    """Turns `d * (x // d) + x % d` back into `x`."""
    for atom, weight in index.terms:
        if isinstance(atom, Remainder):
            whole = atom.dividend
            quotient = whole // atom.divisor
            parts = (
                (index, 1),
                (Index(((atom, 1),)), -weight),
                (quotient, -weight * atom.divisor),
                (whole, weight),
            )
            candidate = _collect(parts, 0)
            if _divisions(candidate) < _divisions(index) - 1:
                return _recombine(candidate)
    return index


def _divisions(index: Index) -> int:
    return sum(1 + _divisions(argument_of(atom)) for atom, _ in index.terms if not isinstance(atom, Axis))


def _divide(index: Index, divisor: int) -> tuple[Index, Index]:
    """Floor quotient and remainder, with as little left under the division as the ranges allow."""
    whole, rest = _partition(index, divisor)
    low, high = rest.bounds()
    if low // divisor == high // divisor:
        return whole + low // divisor, rest - low // divisor * divisor
    for factor in sorted({math.gcd(weight, divisor) for _, weight in rest.terms} - {1}, reverse=True):
        coarse, fine = _partition(rest, factor)
        low, high = fine.bounds()
        if low >= 0 and high < factor:
            quotient, remainder = _divide(coarse, divisor // factor)
            return whole + quotient, remainder * factor + fine
    quotient, remainder = (Index(((kind(rest, divisor), 1),)) for kind in (Quotient, Remainder))
    for inner, weight in rest.terms:
        alone = Index(((inner, 1),))
        if isinstance(inner, Quotient) and weight == 1:
            # A quotient needs one spelling, or it would not be recognised beside its remainder.
            quotient = ((rest - alone) * inner.divisor + inner.dividend) // (inner.divisor * divisor)
            break
        if isinstance(inner, Remainder) and rest == alone and inner.divisor % divisor == 0:
            quotient = inner.dividend // divisor % (inner.divisor // divisor)
            remainder = inner.dividend % divisor
    return whole + quotient, remainder


def _partition(index: Index, factor: int) -> tuple[Index, Index]:
    """`whole` and `rest` with `index == whole * factor + rest`."""
    whole = tuple((atom, weight // factor) for atom, weight in index.terms if weight % factor == 0)
    rest = tuple((atom, weight) for atom, weight in index.terms if weight % factor)
    return Index(whole, index.offset // factor), Index(rest, index.offset % factor)


def _atom_bounds(atom: Atom, ranges: Ranges) -> tuple[int, int]:
    if isinstance(atom, Axis):
        return ranges.get(atom) or (0, max(atom.extent - 1, 0))
    if isinstance(atom, Lookup):
        return int(atom.table.values.min()), int(atom.table.values.max())
    low, high = atom.dividend.bounds(ranges)
    if isinstance(atom, Quotient):
        return low // atom.divisor, high // atom.divisor
    if low // atom.divisor == high // atom.divisor:
        return low % atom.divisor, high % atom.divisor
    return 0, atom.divisor - 1


def _substitute(atom: Atom, values: Mapping[Axis, Index]) -> Index:
    if isinstance(atom, Axis):
        return values[atom] if atom in values else Index(((atom, 1),))
    if isinstance(atom, Lookup):
        return lookup(atom.table, atom.position.substitute(values))
    quotient, remainder = _divide(atom.dividend.substitute(values), atom.divisor)
    return quotient if isinstance(atom, Quotient) else remainder
