"""Integer index arithmetic, kept in a normal form so that equal indices compare equal.

An index is an affine sum of atoms. Division and remainder simplify with the axes' ranges, which is what lets
a chain of reshapes and transposes collapse to plain strides.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from togi.tensor.extent import (
    Extent,
    Symbol,
    Symbolic,
    as_extent,
    exact_quotient,
    larger,
    product,
    smaller,
    surely_at_most,
    symbols_of,
    typical,
)

if TYPE_CHECKING:
    from togi.tensor.expression import Constant

_serials = itertools.count()
_TILED_LENGTH = 24


class Axis:
    """A loop variable that runs over `range(extent)`."""

    __slots__ = ("extent", "name", "serial")

    def __init__(self, extent: Extent, name: str) -> None:
        self.extent = extent
        self.name = name
        self.serial = next(_serials)

    @property
    def index(self) -> Index:
        return Index(((self, 1),)) if self.extent != 1 else Index()

    @property
    def length(self) -> int:
        """The extent for cost models. A free one, such as a batch that is mostly 1, may be worth tiling."""
        return max(typical(self.extent), _TILED_LENGTH) if isinstance(self.extent, Symbolic) else self.extent

    def __repr__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Quotient:
    dividend: Index
    divisor: Extent

    def __str__(self) -> str:
        return f"(({self.dividend}) // {_factor_text(self.divisor)})"


@dataclass(frozen=True)
class Remainder:
    dividend: Index
    divisor: Extent

    def __str__(self) -> str:
        return f"(({self.dividend}) % {_factor_text(self.divisor)})"


@dataclass(frozen=True)
class Lookup:
    """An entry of a one-dimensional table of integers that is known at compile time."""

    table: Constant
    position: Index

    def __str__(self) -> str:
        return f"{self.table.name}[{self.position}]"


Atom = Axis | Quotient | Remainder | Lookup
Ranges = Mapping[Axis, tuple[Extent, Extent]]


def argument_of(atom: Quotient | Remainder | Lookup) -> Index:
    return atom.position if isinstance(atom, Lookup) else atom.dividend


@dataclass(frozen=True)
class Index:
    """`offset + sum(coefficient * atom)`. Build it with operators, which keep the terms sorted."""

    terms: tuple[tuple[Atom, Extent], ...] = ()
    offset: Extent = 0

    @staticmethod
    def of(value: IndexLike) -> Index:
        return value if isinstance(value, Index) else Index((), as_extent(value))

    def __add__(self, other: IndexLike) -> Index:
        if not isinstance(other, Index):
            return Index(self.terms, self.offset + as_extent(other))
        return weighted_sum(((self, 1), (other, 1)))

    def __sub__(self, other: IndexLike) -> Index:
        return self + other * -1

    def __rsub__(self, other: Extent) -> Index:
        return self * -1 + other

    def __mul__(self, factor: Extent) -> Index:
        if factor == 0:
            return Index()
        factor = as_extent(factor)
        return Index(tuple((atom, weight * factor) for atom, weight in self.terms), self.offset * factor)

    __radd__ = __add__
    __rmul__ = __mul__

    def __floordiv__(self, divisor: Extent) -> Index:
        return _divide(self, as_extent(divisor))[0]

    def __mod__(self, divisor: Extent) -> Index:
        return _divide(self, as_extent(divisor))[1]

    def __reduce__(self) -> tuple[type[Index], tuple[object, ...]]:
        """Without the cached hash, which holds in this process alone."""
        return Index, (self.terms, self.offset)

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

    @cached_property
    def symbols(self) -> frozenset[Symbol]:
        """Those in the formula itself, and not in the extents of its axes."""
        found = symbols_of(self.offset, *(weight for _, weight in self.terms))
        for atom, _ in self.terms:
            found |= symbols_of(atom.divisor) if isinstance(atom, Quotient | Remainder) else frozenset()
            found |= frozenset() if isinstance(atom, Axis) else argument_of(atom).symbols
        return found

    @property
    def tables(self) -> list[Constant]:
        """The table of every lookup, however deeply it is nested."""
        found: list[Constant] = []
        for atom, _ in self.terms:
            found += [atom.table] if isinstance(atom, Lookup) else []
            found += [] if isinstance(atom, Axis) else argument_of(atom).tables
        return found

    def stride(self, axis: Axis) -> Extent | None:
        """How far one step along `axis` moves the index, or None where that varies."""
        stride: Extent = 0
        for atom, weight in self.terms:
            if atom is axis:
                stride = weight
            elif not isinstance(atom, Axis) and axis in argument_of(atom).axes:
                return None
        return stride

    def bounds(self, ranges: Ranges | None = None) -> tuple[Extent, Extent]:
        """Inclusive limits of the value. `ranges` narrows some axes to inclusive limits of their own."""
        low = high = self.offset
        for atom, weight in self.terms:
            least, most = _atom_bounds(atom, ranges or {})[:: 1 if _is_forward(weight) else -1]
            low, high = low + least * weight, high + most * weight
        return low, high

    def substitute(self, values: Mapping[Axis, Index]) -> Index:
        if self.axes.isdisjoint(values):
            return self
        return weighted_sum(((_substitute(atom, values), weight) for atom, weight in self.terms), self.offset)

    def with_extents(self, value: Callable[[Extent], Extent], axes: Mapping[Axis, Index]) -> Index:
        """With `value` applied to every extent in the formula, and `axes` substituted."""
        parts = []
        for atom, weight in self.terms:
            if isinstance(atom, Axis):
                part = axes.get(atom, atom.index)
            elif isinstance(atom, Lookup):
                part = lookup(atom.table, atom.position.with_extents(value, axes))
            else:
                both = _divide(atom.dividend.with_extents(value, axes), value(atom.divisor) or 1)
                part = both[isinstance(atom, Remainder)]
            parts.append((part, value(weight)))
        return weighted_sum(parts, value(self.offset))

    def __str__(self) -> str:
        parts = [
            f"{atom}" if weight == 1 else f"{_factor_text(weight)}*{atom}" for atom, weight in self.terms
        ]
        if self.offset or not parts:
            parts.append(str(self.offset))
        return " + ".join(parts).replace("+ -", "- ")


IndexLike = Index | Extent


def weighted_sum(parts: Iterable[tuple[Index, Extent]], offset: Extent = 0) -> Index:
    total = _collect(parts, offset)
    return total if total.is_affine else _recombine(total)


def lookup(table: Constant, position: IndexLike) -> Index:
    """`table[position]` as an index."""
    position = Index.of(position)
    if not position.terms and not isinstance(position.offset, Symbolic):
        return Index((), int(table.values[min(max(position.offset, 0), table.size - 1)]))
    return Index(((Lookup(table, position), 1),))


def row_major_strides(shape: Sequence[Extent]) -> tuple[Extent, ...]:
    return tuple(product(shape[dimension + 1 :]) for dimension in range(len(shape)))


def ravel(indices: Sequence[Index], shape: Sequence[Extent]) -> Index:
    """The row-major position of an element."""
    return weighted_sum(zip(indices, row_major_strides(shape), strict=True))


def unravel(position: Index, shape: Sequence[Extent]) -> tuple[Index, ...]:
    """The indices of the element at a row-major position."""
    return tuple(
        position // (stride or 1) % (extent or 1)
        for stride, extent in zip(row_major_strides(shape), shape, strict=True)
    )


def _collect(parts: Iterable[tuple[Index, Extent]], offset: Extent) -> Index:
    weights: dict[Atom, Extent] = {}
    for index, factor in parts:
        offset += index.offset * factor
        for atom, weight in index.terms:
            weights[atom] = weights.get(atom, 0) + weight * factor
    return Index(tuple(sorted(((a, w) for a, w in weights.items() if w), key=_term_order)), offset)


def _term_order(term: tuple[Atom, Extent]) -> tuple[int, str]:
    atom = term[0]
    if isinstance(atom, Axis):
        return atom.serial, ""
    return min((axis.serial for axis in argument_of(atom).axes), default=-1), str(atom)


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


def _factor_text(extent: Extent) -> str:
    return f"({extent})" if isinstance(extent, Symbolic) else str(extent)


def _is_forward(weight: Extent) -> bool:
    return surely_at_most(0, weight) or (not surely_at_most(weight, 0) and weight >= 0)


def _divide(index: Index, divisor: Extent) -> tuple[Index, Index]:
    """Floor quotient and remainder, with as little left under the division as the ranges allow."""
    whole, rest = _partition(index, divisor)
    low, high = rest.bounds()
    if (passed := _same_multiple(low, high, divisor)) is not None:
        return whole + passed, rest - passed * divisor
    if not rest.terms:
        return whole + rest.offset // divisor, Index.of(rest.offset % divisor)
    factors = {_common_factor(weight, divisor) for _, weight in rest.terms} - {1}
    for factor in sorted(factors, key=lambda factor: (typical(factor), str(factor)), reverse=True):
        coarse, fine = _partition(rest, factor)
        if _same_multiple(*fine.bounds(), factor) == 0:
            quotient, remainder = _divide(coarse, divisor // factor)
            return whole + quotient, remainder * factor + fine
    quotient, remainder = (Index(((kind(rest, divisor), 1),)) for kind in (Quotient, Remainder))
    for inner, weight in rest.terms:
        alone = Index(((inner, 1),))
        if isinstance(inner, Quotient) and weight == 1:
            # A quotient needs one spelling, or it would not be recognised beside its remainder.
            quotient = ((rest - alone) * inner.divisor + inner.dividend) // (inner.divisor * divisor)
            break
        if (
            isinstance(inner, Remainder)
            and rest == alone
            and (times := exact_quotient(inner.divisor, divisor))
        ):
            quotient = inner.dividend // divisor % times
            remainder = inner.dividend % divisor
    return whole + quotient, remainder


def _same_multiple(low: Extent, high: Extent, divisor: Extent) -> Extent | None:
    """The quotient of everything from `low` to `high`, if they all have the same."""
    if isinstance(divisor, Symbolic):
        return 0 if surely_at_most(0, low) and surely_at_most(high + 1, divisor) else None
    passed = low // divisor
    return passed if surely_at_most(high + 1, (passed + 1) * divisor) else None


def _common_factor(weight: Extent, divisor: Extent) -> Extent:
    if not isinstance(weight, Symbolic) and not isinstance(divisor, Symbolic):
        return math.gcd(weight, divisor)
    if _is_forward(weight) and exact_quotient(divisor, weight) is not None:
        return weight
    sums = [e.terms if isinstance(e, Symbolic) else [((), e)] for e in (weight, divisor)]
    return math.gcd(*(coefficient for terms in sums for _, coefficient in terms))


def _partition(index: Index, factor: Extent) -> tuple[Index, Index]:
    """`whole` and `rest` with `index == whole * factor + rest`."""
    shares = [(atom, weight, exact_quotient(weight, factor)) for atom, weight in index.terms]
    whole = tuple((atom, share) for atom, _, share in shares if share is not None)
    rest = tuple((atom, weight) for atom, weight, share in shares if share is None)
    passed = (
        exact_quotient(index.offset, factor) or 0 if isinstance(factor, Symbolic) else index.offset // factor
    )
    return Index(whole, passed), Index(rest, index.offset - passed * factor)


def _atom_bounds(atom: Atom, ranges: Ranges) -> tuple[Extent, Extent]:
    if isinstance(atom, Axis):
        return ranges.get(atom) or (0, (atom.extent or 1) - 1)
    if isinstance(atom, Lookup):
        return int(atom.table.values.min()), int(atom.table.values.max())
    low, high = atom.dividend.bounds(ranges)
    if isinstance(atom, Remainder):
        passed = _same_multiple(low, high, atom.divisor)
        return (
            (0, atom.divisor - 1)
            if passed is None
            else (low - passed * atom.divisor, high - passed * atom.divisor)
        )
    if not isinstance(atom.divisor, Symbolic):
        return low // atom.divisor, high // atom.divisor
    multiples = exact_quotient(high + 1, atom.divisor)
    return smaller(low, 0), larger(high, 0) if multiples is None else multiples - 1


def _substitute(atom: Atom, values: Mapping[Axis, Index]) -> Index:
    if isinstance(atom, Axis):
        return values[atom] if atom in values else Index(((atom, 1),))
    if isinstance(atom, Lookup):
        return lookup(atom.table, atom.position.substitute(values))
    quotient, remainder = _divide(atom.dividend.substitute(values), atom.divisor)
    return quotient if isinstance(atom, Quotient) else remainder
