"""The one type for the length of a dimension."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass

_ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "*": operator.mul,
    "//": operator.floordiv,
}


class Symbolic:
    """An extent that is not known when the model is read."""

    def __add__(self, other: Extent) -> Extent:
        return self if other == 0 else Derived("+", self, other)

    def __mul__(self, other: Extent) -> Extent:
        return self if other == 1 else Derived("*", self, other)

    def __floordiv__(self, divisor: int) -> Extent:
        return self if divisor == 1 else Derived("//", self, divisor)

    __radd__ = __add__
    __rmul__ = __mul__


@dataclass(frozen=True)
class Dimension(Symbolic):
    """A free dimension of the model, or with a `bound` a count that is found at run time."""

    name: str
    bound: int | None = None

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Derived(Symbolic):
    """Arithmetic on extents. Each operator grows with its symbolic operands, so bounds carry through."""

    operator: str
    left: Extent
    right: Extent

    def __str__(self) -> str:
        return f"({self.left} {self.operator} {self.right})"


Extent = int | Symbolic


def reserved(extent: Extent, dimensions: Mapping[str, int]) -> int:
    """The number of elements to plan for, given the values of the free dimensions."""
    if not isinstance(extent, Symbolic):
        return int(extent)
    if isinstance(extent, Dimension):
        return dimensions[extent.name] if extent.bound is None else extent.bound
    assert isinstance(extent, Derived)
    return _ARITHMETIC[extent.operator](reserved(extent.left, dimensions), reserved(extent.right, dimensions))
