"""Tensors and the scalar expressions that define their elements.

Nodes are immutable and compare by identity, so a value that is used twice is one node.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from togi.specs import Array, DType
from togi.tensor.extent import Extent, Symbol, product, surely_at_most, symbols_of
from togi.tensor.index import Axis, Index, IndexLike, Ranges
from togi.tensor.primitives import COMPARISONS, perform


class Expr:
    """A scalar. Arithmetic with a Python number converts the number to the expression's type."""

    dtype: DType
    __array_ufunc__ = None  # makes `numpy_scalar * expr` use the reflected operators below

    @property
    def children(self) -> tuple[Expr, ...]:
        return ()

    @property
    def indices_used(self) -> tuple[Index, ...]:
        return ()

    @cached_property
    def free_axes(self) -> frozenset[Axis]:
        """The axes on which the value depends."""
        parts = [child.free_axes for child in self.children] + [index.axes for index in self.indices_used]
        bound = self.axes if isinstance(self, Reduce) else ()
        return frozenset[Axis]().union(*parts).difference(bound)

    @cached_property
    def symbols(self) -> frozenset[Symbol]:
        parts = [child.symbols for child in self.children] + [index.symbols for index in self.indices_used]
        extents = [axis.extent for axis in self.axes] if isinstance(self, Reduce) else []
        extents += [condition.extent for condition in self.conditions] if isinstance(self, Guarded) else []
        return symbols_of(*extents).union(*parts)

    def __add__(self, other: ExprLike) -> Expr:
        return apply("add", self, other)

    def __radd__(self, other: float) -> Expr:
        return apply("add", self, other)

    def __sub__(self, other: ExprLike) -> Expr:
        return apply("sub", self, other)

    def __rsub__(self, other: float) -> Expr:
        return apply("sub", other, self)

    def __mul__(self, other: ExprLike) -> Expr:
        return apply("mul", self, other)

    def __rmul__(self, other: float) -> Expr:
        return apply("mul", self, other)

    def __truediv__(self, other: ExprLike) -> Expr:
        return apply("div", self, other)

    def __rtruediv__(self, other: float) -> Expr:
        return apply("div", other, self)

    def __neg__(self) -> Expr:
        return apply("neg", self)

    def __lt__(self, other: ExprLike) -> Expr:
        return apply("less", self, other)

    def __le__(self, other: ExprLike) -> Expr:
        return apply("less_equal", self, other)

    def __gt__(self, other: ExprLike) -> Expr:
        return apply("less", other, self)

    def __ge__(self, other: ExprLike) -> Expr:
        return apply("less_equal", other, self)

    def __and__(self, other: ExprLike) -> Expr:
        return apply("and", self, other)

    def __or__(self, other: ExprLike) -> Expr:
        return apply("or", self, other)

    def __xor__(self, other: ExprLike) -> Expr:
        return apply("xor", self, other)

    def __lshift__(self, other: ExprLike) -> Expr:
        return apply("shift_left", self, other)

    def __rshift__(self, other: ExprLike) -> Expr:
        return apply("shift_right", self, other)


ExprLike = Expr | float


@dataclass(frozen=True, eq=False)
class Literal(Expr):
    value: float
    dtype: DType


@dataclass(frozen=True, eq=False)
class Load(Expr):
    tensor: Tensor
    indices: tuple[Index, ...]
    dtype: DType

    @property
    def indices_used(self) -> tuple[Index, ...]:
        return self.indices


@dataclass(frozen=True, eq=False)
class Position(Expr):
    """The value of an index, as an int64."""

    index: Index
    dtype: DType = field(default=np.dtype(np.int64))

    @property
    def indices_used(self) -> tuple[Index, ...]:
        return (self.index,)


@dataclass(frozen=True, eq=False)
class Apply(Expr):
    """One of the operations in `primitives`."""

    op: str
    operands: tuple[Expr, ...]
    dtype: DType

    @property
    def children(self) -> tuple[Expr, ...]:
        return self.operands

    def __bool__(self) -> bool:
        if self.op in COMPARISONS:
            raise TypeError("a comparison has no truth value until it runs; use select()")
        return True


@dataclass(frozen=True, eq=False)
class Take(Expr):
    """The element `offset` after `start` in a one-dimensional tensor. The offset comes from data."""

    start: Load
    offset: Expr
    dtype: DType

    @property
    def children(self) -> tuple[Expr, ...]:
        return self.start, self.offset


@dataclass(frozen=True, eq=False)
class Choice(Expr):
    """`options[selector]`. A schedule unrolls the selector, so that nothing is chosen at run time."""

    selector: Index
    options: tuple[Expr, ...]
    dtype: DType

    @property
    def children(self) -> tuple[Expr, ...]:
        return self.options

    @property
    def indices_used(self) -> tuple[Index, ...]:
        return (self.selector,)


@dataclass(frozen=True)
class Within:
    """The condition `0 <= index < extent`."""

    index: Index
    extent: Extent

    def holds(self, ranges: Ranges | None = None) -> bool | None:
        """Whether it holds over all of `ranges`, or over none; None where that varies."""
        low, high = self.index.bounds(ranges)
        if surely_at_most(0, low) and surely_at_most(high + 1, self.extent):
            return True
        outside = (
            surely_at_most(high, -1) or surely_at_most(self.extent, low) or surely_at_most(self.extent, 0)
        )
        return False if outside else None


@dataclass(frozen=True, eq=False)
class Guarded(Expr):
    """`value` where every condition holds, else `fill`. Elsewhere `value` reads no memory."""

    conditions: tuple[Within, ...]
    value: Expr
    fill: Literal
    dtype: DType

    @property
    def children(self) -> tuple[Expr, ...]:
        return (self.value,)

    @property
    def indices_used(self) -> tuple[Index, ...]:
        return tuple(condition.index for condition in self.conditions)


@dataclass(frozen=True, eq=False)
class Reduce(Expr):
    """`term` combined by `op` over every point of `axes`."""

    op: str
    term: Expr
    axes: tuple[Axis, ...]
    dtype: DType

    @property
    def children(self) -> tuple[Expr, ...]:
        return (self.term,)


@dataclass(frozen=True, eq=False, repr=False)
class Tensor:
    name: str
    shape: tuple[Extent, ...]
    dtype: DType

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Extent:
        return product(self.shape)

    @cached_property
    def symbols(self) -> frozenset[Symbol]:
        """Those whose values it takes to compute this tensor from its operands."""
        return symbols_of(*self.shape)

    def __getitem__(self, key: IndexLike | tuple[IndexLike, ...]) -> Expr:
        indices = tuple(map(Index.of, key if isinstance(key, tuple) else (key,)))
        if len(indices) != self.rank:
            raise IndexError(f"{self!r} takes {self.rank} indices, not {len(indices)}")
        return Load(self, indices, self.dtype)

    def __repr__(self) -> str:
        return f"{self.name}: {self.dtype}{list(self.shape)}"


@dataclass(frozen=True, eq=False, repr=False)
class Placeholder(Tensor):
    """Values that arrive at run time."""


@dataclass(frozen=True, eq=False, repr=False)
class Constant(Tensor):
    shape: tuple[int, ...]
    values: Array
    recipe: Computed | None = None
    """How the values follow from constants of far fewer bytes, if they do: quantised weights, above all."""

    @property
    def size(self) -> int:
        return self.values.size


@dataclass(frozen=True, eq=False, repr=False)
class Computed(Tensor):
    """The element at `axes` is `body`."""

    axes: tuple[Axis, ...]
    body: Expr

    @cached_property
    def symbols(self) -> frozenset[Symbol]:
        return symbols_of(*self.shape) | self.body.symbols


@dataclass(frozen=True, eq=False, repr=False)
class Lengths(Computed):
    """A few integers that are formulas in symbols, such as the shape of an input with free dimensions."""

    values: Array
    """An array of `Extent` objects."""


@dataclass(frozen=True, eq=False, repr=False)
class Concatenation(Tensor):
    """Tensors laid end to end. It is a kind of its own so that each part can be computed in place."""

    parts: tuple[Tensor, ...]
    dimension: int


def literal(value: float, dtype: DType) -> Literal:
    with np.errstate(over="ignore"):
        return Literal(np.array(value, dtype).item(), dtype)


def apply(op: str, *operands: ExprLike, dtype: DType | None = None) -> Expr:
    """Applies a primitive to operands of one type. Only conversions name their result's `dtype`."""
    typed = operands[1:] if op == "select" else operands
    dtypes = {operand.dtype for operand in typed if isinstance(operand, Expr)}
    if len(dtypes) != 1:
        raise TypeError(f"{op} needs operands of one type, not {' and '.join(sorted(map(str, dtypes)))}")
    common = dtypes.pop()
    if dtype is None:
        dtype = np.dtype(bool) if op in COMPARISONS else common
    children = tuple(x if isinstance(x, Expr) else literal(x, common) for x in operands)
    values = [np.array(child.value, child.dtype) for child in children if isinstance(child, Literal)]
    if len(values) == len(children):
        return Literal(perform(op, dtype, *values).item(), dtype)
    return Apply(op, children, dtype)
