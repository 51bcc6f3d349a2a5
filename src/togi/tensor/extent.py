"""The one type for a length, a stride or an offset: an integer, or a polynomial in symbols.

A symbol is a free dimension of the model, a count that is found at run time, or the step of a loop.

`==` asks whether two extents are the same formula. `<` and its kin, `agree` and `int` ask about values. Where
the formulas do not settle those, the shapes for which the model is being compiled do, and the answer is kept
as an assumption that every later call is checked against. Code that was written for integers is therefore
right for symbols too, and at worst serves fewer shapes than it could.
"""

from __future__ import annotations

import itertools
import math
import numbers
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from togi.errors import UnsupportedError

LONGEST = 2**40
"""A bound on a free dimension: far beyond any memory, and far below the integers that mean "to the end"."""

_serials = itertools.count()


@dataclass(eq=False)
class Assumptions:
    """What a compile has taken for granted about the free dimensions."""

    margins: dict[Symbolic, str] = field(default_factory=dict)
    """Formulas that must not be negative, each with the condition that it stands for."""
    pinned: set[Symbol] = field(default_factory=set)
    """The dimensions whose very values were used."""


@dataclass(frozen=True, eq=False)
class Symbol:
    """An integer from `least` to `most`, which is never negative."""

    name: str
    least: int
    most: Extent
    typical: int
    """What cost models take it to be."""
    example: int | None = None
    """A free dimension's value in the call that is being compiled. Other symbols have none."""
    assumptions: Assumptions | None = None
    serial: int = field(default_factory=_serials.__next__)

    @property
    def extent(self) -> Symbolic:
        return Symbolic((((self,), 1),))

    @property
    def order(self) -> tuple[int, str]:
        return self.serial, ""

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Floor:
    """`dividend // divisor`, which is never negative. Where the divisor is 0 it counts as 1."""

    dividend: Extent
    divisor: Extent

    @cached_property
    def order(self) -> tuple[int, str]:
        return _order_after(self, self.dividend, self.divisor)

    def __str__(self) -> str:
        return f"({_operand(self.dividend)} // {_operand(self.divisor)})"


@dataclass(frozen=True)
class Excess:
    """`max(value, 0)`."""

    value: Extent

    @cached_property
    def order(self) -> tuple[int, str]:
        return _order_after(self, self.value)

    def __str__(self) -> str:
        return f"max({self.value}, 0)"


Factor = Symbol | Floor | Excess
Monomial = tuple[Factor, ...]


@dataclass(frozen=True, repr=False)
class Symbolic:
    """A sum of products of factors, in a normal form. One that has no factor left is an `int` instead."""

    terms: tuple[tuple[Monomial, int], ...]
    __array_ufunc__ = None  # makes `numpy_integer * extent` use the reflected operators below

    def __reduce__(self) -> tuple[type[Symbolic], tuple[object, ...]]:
        """Without the cached hash, which holds in this process alone."""
        return Symbolic, (self.terms,)

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash(self.terms)

    @cached_property
    def symbols(self) -> frozenset[Symbol]:
        return frozenset[Symbol]().union(*(_symbols_of(f) for monomial, _ in self.terms for f in monomial))

    def __add__(self, other: Extent) -> Extent:
        return _sum(self, other) if _is_extent(other) else NotImplemented

    def __mul__(self, other: Extent) -> Extent:
        return _product(self, other) if _is_extent(other) else NotImplemented

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Extent:
        return self * -1

    def __sub__(self, other: Extent) -> Extent:
        return self + other * -1

    def __rsub__(self, other: int) -> Extent:
        return -self + other

    def __floordiv__(self, divisor: Extent) -> Extent:
        return _floor(self, divisor)

    def __rfloordiv__(self, dividend: int) -> Extent:
        return _floor(dividend, self)

    def __mod__(self, divisor: Extent) -> Extent:
        return self - self // divisor * divisor

    def __rmod__(self, dividend: int) -> Extent:
        return dividend - dividend // self * self

    def __divmod__(self, divisor: Extent) -> tuple[Extent, Extent]:
        return self // divisor, self % divisor

    def __le__(self, other: Extent) -> bool:
        return _decide(other - self, f"{self} <= {other}", f"{self} > {other}")

    def __ge__(self, other: Extent) -> bool:
        return _decide(self - other, f"{self} >= {other}", f"{self} < {other}")

    def __lt__(self, other: Extent) -> bool:
        return not self >= other

    def __gt__(self, other: Extent) -> bool:
        return not self <= other

    def __abs__(self) -> Extent:
        return self if self >= 0 else -self

    def __index__(self) -> int:
        value = _example(self, "its value")
        pin(self.symbols)
        return value

    def __repr__(self) -> str:
        parts = ["*".join([str(n)] * (n != 1 or not m) + [*map(str, m)]) for m, n in self.terms]
        return " + ".join(parts).replace("-1*", "-").replace("+ -", "- ")


Extent = int | Symbolic
_EXTENT_TYPES = int, Symbolic, numbers.Integral


def count(name: str, most: Extent, least: int = 0) -> Symbol:
    """A symbol whose value is not known until the model runs."""
    return Symbol(name, least, most, max(typical(most), least))


def as_extent(value: Extent) -> Extent:
    """Makes NumPy's integers Python's."""
    return value if isinstance(value, Symbolic) else int(value)


def symbols_of(*extents: Extent) -> frozenset[Symbol]:
    return frozenset[Symbol]().union(*(e.symbols for e in extents if isinstance(e, Symbolic)))


def product(extents: Iterable[Extent]) -> Extent:
    return math.prod(extents)


def value_of(extent: Extent, value: Callable[[Symbol], Extent]) -> Extent:
    """The formula with a value, or another formula, in the place of each symbol."""
    if not isinstance(extent, Symbolic):
        return extent

    def factor_value(factor: Factor) -> Extent:
        if isinstance(factor, Floor):
            return value_of(factor.dividend, value) // (value_of(factor.divisor, value) or 1)
        return _excess(value_of(factor.value, value)) if isinstance(factor, Excess) else value(factor)

    return sum(product(map(factor_value, monomial)) * weight for monomial, weight in extent.terms)


def evaluated(extent: Extent, values: Mapping[Symbol, int]) -> int:
    return int(value_of(extent, values.__getitem__))


def typical(extent: Extent) -> int:
    """For cost models, which steer choices and assume nothing."""
    return int(value_of(extent, lambda symbol: symbol.typical)) if isinstance(extent, Symbolic) else extent


def surely_at_most(low: Extent, high: Extent) -> bool:
    """Whether the formulas alone show that `low <= high`."""
    margin = high - low
    return _never_negative(margin) if isinstance(margin, Symbolic) else margin >= 0


def exact_quotient(dividend: Extent, divisor: Extent) -> Extent | None:
    """`dividend / divisor`, if the formulas alone show that it is whole."""
    if not isinstance(dividend, Symbolic) and not isinstance(divisor, Symbolic):
        return None if dividend % divisor else dividend // divisor
    quotient, rest = _long_division(dividend, divisor)
    return quotient if rest == 0 else None


def agree(left: Extent, right: Extent) -> bool:
    """Whether the values are equal, even if the formulas are not."""
    gap = left - right
    if not isinstance(gap, Symbolic):
        return gap == 0
    if surely_at_most(1, gap) or surely_at_most(gap, -1):
        return False
    equal = _example(gap, f"whether {left} = {right}") == 0
    if equal and _is_solved_by_one_value(gap):
        pin(gap.symbols)  # It serves the same calls as the assumption would, with simpler code.
    margin = -gap * gap if equal else gap * gap - 1
    assert isinstance(margin, Symbolic)
    _assumptions(gap).margins.setdefault(margin, f"{left} {'=' if equal else '!='} {right}")
    return equal


def assume_at_most(low: Extent, high: Extent) -> bool:
    """Whether `low <= high` can be relied on. Unlike `<=`, it assumes nothing where the answer is no.

    It chooses between a simple declaration and one that is right in any case.
    """
    if surely_at_most(low, high):
        return True
    return has_example(high - low) and _example(high - low, "its sign") >= 0 and low <= high


def assume_equal(left: Extent, right: Extent) -> bool:
    """As `agree`, but it assumes nothing where the answer is no."""
    return has_example(left - right) and _example(left - right, "its value") == 0 and agree(left, right)


def pin(symbols: Iterable[Symbol]) -> None:
    """Asks for the model to be declared again, with numbers for the free dimensions among `symbols`."""
    for symbol in symbols:
        if symbol.assumptions:
            symbol.assumptions.pinned.add(symbol)


def has_example(extent: Extent) -> bool:
    """Whether the inputs' shapes alone decide it."""
    return all(symbol.example is not None for symbol in symbols_of(extent))


def smaller(left: Extent, right: Extent) -> Extent:
    """`min`, as a formula that assumes nothing."""
    return left - _excess(left - right)


def larger(left: Extent, right: Extent) -> Extent:
    """`max`, as a formula that assumes nothing."""
    return right + _excess(left - right)


def reserved(extent: Extent) -> Extent:
    """A bound that follows from the inputs' shapes alone: what to set aside for a count."""
    return _limit(extent, upper=True)


def _limit(extent: Extent, upper: bool) -> Extent:
    if not isinstance(extent, Symbolic) or has_example(extent):
        return extent

    def limit(factor: Factor, upward: bool) -> Extent:
        if isinstance(factor, Floor):
            return _limit(factor.dividend, upward) // larger(_limit(factor.divisor, not upward), 1)
        if isinstance(factor, Excess):
            return _excess(_limit(factor.value, upward))
        if factor.example is not None:
            return factor.extent
        return reserved(factor.most) if upward else factor.least

    return sum(product(limit(f, upper == (n > 0)) for f in monomial) * n for monomial, n in extent.terms)


def _is_solved_by_one_value(gap: Symbolic) -> bool:
    factors = [factor for monomial, _ in gap.terms for factor in monomial]
    return len(factors) == 1 and isinstance(factors[0], Symbol)


def _is_extent(value: object) -> bool:
    return isinstance(value, _EXTENT_TYPES)


def _terms(extent: Extent) -> tuple[tuple[Monomial, int], ...]:
    return extent.terms if isinstance(extent, Symbolic) else (((), int(extent)),)


def _polynomial(terms: Iterable[tuple[Monomial, int]]) -> Extent:
    """Terms of higher degree come first, as long division needs."""
    weights: dict[Monomial, int] = {}
    for monomial, weight in terms:
        weights[monomial] = weights.get(monomial, 0) + weight
    kept = [(monomial, weight) for monomial, weight in weights.items() if weight]
    if not any(monomial for monomial, _ in kept):
        return weights.get((), 0)
    return Symbolic(tuple(sorted(kept, key=lambda term: (-len(term[0]), [f.order for f in term[0]]))))


@lru_cache(1 << 14)
def _sum(left: Symbolic, right: Extent) -> Extent:
    return _polynomial([*left.terms, *_terms(right)])


@lru_cache(1 << 14)
def _product(left: Symbolic, right: Extent) -> Extent:
    return _polynomial(
        (tuple(sorted(first + second, key=lambda factor: factor.order)), a * b)
        for first, a in left.terms
        for second, b in _terms(right)
    )


def _alone(factor: Factor) -> Symbolic:
    return Symbolic((((factor,), 1),))


def _symbols_of(factor: Factor) -> frozenset[Symbol]:
    if isinstance(factor, Floor):
        return symbols_of(factor.dividend, factor.divisor)
    return symbols_of(factor.value) if isinstance(factor, Excess) else frozenset({factor})


def _order_after(factor: Factor, *arguments: Extent) -> tuple[int, str]:
    """A factor sorts after every factor within it, since its text is longer."""
    return max(symbol.serial for symbol in symbols_of(*arguments)), f"{len(str(factor)):08}{factor}"


def _operand(extent: Extent) -> str:
    return f"({extent})" if " " in str(extent) or "*" in str(extent) else str(extent)


def _excess(value: Extent) -> Extent:
    if surely_at_most(0, value):
        return value
    return 0 if surely_at_most(value, 0) else _alone(Excess(value))


def _long_division(dividend: Extent, divisor: Extent) -> tuple[Extent, Extent]:
    leading, weight = _terms(divisor)[0]
    quotient: Extent = 0
    while True:
        for monomial, n in _terms(dividend):
            if n and n % weight == 0 and not Counter(leading) - Counter(monomial):
                part = _polynomial([(tuple((Counter(monomial) - Counter(leading)).elements()), n // weight)])
                quotient, dividend = quotient + part, dividend - part * divisor
                break
        else:
            return quotient, dividend


def _floor(dividend: Extent, divisor: Extent) -> Extent:
    if not isinstance(divisor, Symbolic):
        return _floor_by_integer(dividend, int(divisor))
    quotient, rest = _long_division(dividend, divisor)
    if rest == 0 or (surely_at_most(0, rest) and surely_at_most(rest + 1, divisor)):
        return quotient
    if divisor < 0:
        return _floor(-dividend, -divisor)
    if rest == -1:
        return quotient - 1
    if dividend < 0:
        return -_floor(divisor - 1 - dividend, divisor)
    return _alone(Floor(dividend, divisor))


def _floor_by_integer(dividend: Extent, divisor: int) -> Extent:
    if divisor < 0:
        return _floor_by_integer(-dividend, -divisor)
    whole = _polynomial((monomial, weight // divisor) for monomial, weight in _terms(dividend))
    rest = dividend - whole * divisor
    if not isinstance(rest, Symbolic) or surely_at_most(rest, divisor - 1):
        return whole
    common = math.gcd(divisor, *(weight for monomial, weight in rest.terms if monomial))
    if common > 1:
        return whole + rest // common // (divisor // common)
    for term in rest.terms:
        match term:
            case (Floor(inner, int(first)) as nested,), 1:
                return whole + ((rest - _alone(nested)) * first + inner) // (first * divisor)
    return whole + _alone(Floor(rest, divisor))


@lru_cache(1 << 14)
def _never_negative(extent: Symbolic) -> bool:
    """Replaces the latest factor by whichever of its limits is the worse, until a number is left."""
    if all(weight > 0 for _, weight in extent.terms):
        return True
    factor = max((f for monomial, _ in extent.terms for f in monomial), key=lambda f: f.order)
    slope, rest = _long_division(extent, _alone(factor))

    def holds_at(value: Extent, scale: int = 1) -> bool:
        return surely_at_most(1 - scale, slope * value + rest * scale)

    rising = surely_at_most(0, slope)
    if not rising and not surely_at_most(slope, 0):
        return False
    if isinstance(factor, Symbol):
        return holds_at(factor.least if rising else factor.most)
    if isinstance(factor, Excess):
        return (any if rising else all)(map(holds_at, (0, factor.value)))
    if isinstance(factor.divisor, Symbolic):
        return holds_at(0 if rising else factor.dividend)
    if rising:
        return holds_at(0) or holds_at(factor.dividend - factor.divisor + 1, factor.divisor)
    return holds_at(factor.dividend, factor.divisor)


def _decide(margin: Extent, claim: str, opposite: str) -> bool:
    """Whether `margin` is zero or more."""
    if surely_at_most(0, margin) or surely_at_most(margin, -1):
        return surely_at_most(0, margin)
    holds = _example(margin, f"whether {claim}") >= 0
    kept = margin if holds else -1 - margin
    assert isinstance(kept, Symbolic)
    _assumptions(kept).margins.setdefault(kept, claim if holds else opposite)
    return holds


def _example(extent: Extent, question: str) -> int:
    if not has_example(extent):
        raise DataDependentError(f"{question} is needed to compile it, but {extent} depends on the data")
    return int(value_of(extent, lambda symbol: symbol.example or 0))


def _assumptions(extent: Symbolic) -> Assumptions:
    assumptions = next(iter(extent.symbols)).assumptions
    assert assumptions is not None, "a symbol with an example is a free dimension"
    return assumptions


class DataDependentError(UnsupportedError):
    """A decision at compile time needs a count that is not known until the model runs."""
