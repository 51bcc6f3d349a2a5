"""Follows a model's arithmetic on shapes symbolically, so that a Reshape or a Slice can use the result."""

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from togi.specs import Array
from togi.tensor.expression import (
    Apply,
    Computed,
    Concatenation,
    Constant,
    Expr,
    Guarded,
    Lengths,
    Literal,
    Load,
    Position,
    Reduce,
    Take,
    Tensor,
)
from togi.tensor.extent import DataDependentError, Extent, Symbolic, agree, larger, smaller, symbols_of
from togi.tensor.index import Axis, Index
from togi.tensor.language import compute, lengths, padded
from togi.tensor.primitives import perform
from togi.tensor.ratio import Ratio
from togi.tensor.traversal import operands_of

# Shapes, pads and axes are short. Anything longer is data.
_MOST_ELEMENTS = 64


class _NotFollowed(Exception):
    """The arithmetic is left for generated code."""


@dataclass(frozen=True, eq=False, repr=False)
class Ratios(Computed):
    """A few floats that follow from extents. Exporters take this detour to halve or double a size."""

    values: Array
    """An array of `Ratio` objects and floats."""


_Known = Constant | Lengths | Ratios


def followed(tensor: Tensor) -> Tensor:
    """`tensor` as `Lengths`, `Ratios` or a `Constant`, if it is a few numbers that follow from extents."""
    operands = operands_of(tensor)
    if (
        isinstance(tensor, Lengths | Ratios)
        or tensor.dtype.kind not in "bif"
        or symbols_of(*tensor.shape)
        or tensor.size > _MOST_ELEMENTS
        or not all(isinstance(operand, _Known) for operand in operands)
    ):
        return tensor
    if isinstance(tensor, Concatenation):
        parts = [part.values.astype(object) for part in operands if isinstance(part, _Known)]
        return _holding(np.concatenate(parts, tensor.dimension), tensor)
    if not isinstance(tensor, Computed):
        return tensor
    values = np.empty(tensor.shape, object)
    try:
        for place in np.ndindex(values.shape):
            values[place] = _value(tensor.body, dict(zip(tensor.axes, map(Index.of, place), strict=True)))
    except _NotFollowed:
        return tensor
    return _holding(values, tensor)


def whole_number(tensor: Tensor) -> Extent | None:
    """The value of a single float, if it is known to be whole."""
    ratio = (
        Ratio.of(tensor.values.item()) if isinstance(tensor, Constant | Ratios) and tensor.size == 1 else None
    )
    if ratio is None or ratio.denominator != 1:
        return None
    return ratio.truncated()


def _holding(values: Array, tensor: Tensor) -> Tensor:
    if not any(isinstance(value, Ratio) for value in values.flat):
        return lengths(values, tensor.dtype, tensor.name)
    if isinstance(tensor, Concatenation):
        tensor = _as_computed(tensor)
    assert isinstance(tensor, Computed)
    return Ratios(tensor.name, tensor.shape, tensor.dtype, tensor.axes, tensor.body, values)


def _as_computed(joined: Concatenation) -> Computed:
    def element(*at: Index) -> Expr:
        place, terms = list(at), []
        for part in joined.parts:
            terms.append(padded(part, place, -0.0))  # Adding it changes no float, not even a zero.
            place[joined.dimension] -= part.shape[joined.dimension]
        return functools.reduce(operator.add, terms)

    return compute(joined.shape, element, joined.name)


def _value(expr: Expr, at: Mapping[Axis, Index]) -> Any:
    """A Python number, a `Symbolic` or a `Ratio`."""
    match expr:
        case Literal():
            return expr.value
        case Position():
            return _number(expr.index, at)
        case Load(Constant() | Lengths() | Ratios() as tensor, indices):
            return _entry(tensor, [_number(index, at) for index in indices])
        case Take(Load(Constant() | Lengths() as tensor, (start,)), offset):
            return _entry(tensor, [_number(start, at) + _value(offset, at)])
        case Guarded():
            inside = all(_is_within(_number(c.index, at), c.extent) for c in expr.conditions)
            return _value(expr.value if inside else expr.fill, at)
        case Reduce() if not symbols_of(*(axis.extent for axis in expr.axes)):
            places = list(np.ndindex(*(int(axis.extent) for axis in expr.axes)))
            terms = [
                _value(expr.term, {**at, **dict(zip(expr.axes, map(Index.of, p), strict=True))})
                for p in places
            ]
            return functools.reduce(lambda a, b: _apply(expr.op, expr, [expr.term] * 2, [a, b]), terms)
        case Apply() if (real := _floored(expr)) is not None:
            value = _value(real, at)
            return value.floor() if isinstance(value, Ratio) else float(np.floor(value))
        case Apply("select", (condition, if_true, if_false)):
            return _value(if_true if _value(condition, at) else if_false, at)
        case Apply():
            return _apply(expr.op, expr, expr.operands, [_value(operand, at) for operand in expr.operands])
    raise _NotFollowed


def _floored(expr: Expr) -> Expr | None:
    """`x`, if the expression is its floor: the nearest whole number, less one if that is above it."""
    match expr:
        case Apply("select", (Apply("less", (x, nearest)), Apply("sub", (above, Literal(1))), below)):
            is_nearest = isinstance(nearest, Apply) and (nearest.op, nearest.operands) == ("round", (x,))
            return x if is_nearest and above is nearest is below else None
    return None


def _number(index: Index, at: Mapping[Axis, Index]) -> Extent:
    known = index.substitute(at)
    if known.terms:
        raise _NotFollowed
    return known.offset


def _entry(tensor: _Known, place: list[Extent]) -> Any:
    if symbols_of(*place):
        raise _NotFollowed
    return tensor.values.item(*map(int, place))


def _is_within(index: Extent, extent: Extent) -> bool:
    return _decided(operator.le, 0, index) and _decided(operator.lt, index, extent)


def _decided(comparison: Callable[[Extent, Extent], bool], left: Extent, right: Extent) -> bool:
    try:
        return comparison(left, right)
    except DataDependentError:
        raise _NotFollowed from None


def _apply(op: str, result: Expr, operands: Sequence[Expr], values: list[Any]) -> Any:
    if any(isinstance(value, Ratio) for value in values):
        return _apply_to_ratios(op, result, values)
    if not any(isinstance(value, Symbolic) for value in values):
        arrays = (np.array(value, x.dtype) for value, x in zip(values, operands, strict=True))
        return perform(op, result.dtype, *arrays).item()
    if op in _COMPARISONS:
        return _decided(_COMPARISONS[op], *values)
    if op == "cast" and result.dtype.kind == "b":
        return not _decided(agree, values[0], 0)
    if op == "cast" and result.dtype.kind == "f":
        return Ratio(values[0])
    if op == "div" and _decided(operator.gt, values[1], 0):
        dividend, divisor = values
        return dividend // divisor if _decided(operator.ge, dividend, 0) else -(-dividend // divisor)
    if op not in _ARITHMETIC or result.dtype not in (np.int32, np.int64):
        raise _NotFollowed
    return _ARITHMETIC[op](*values)


def _apply_to_ratios(op: str, result: Expr, values: list[Any]) -> Ratio | Extent:
    found: Ratio | Extent | None = None
    match op, [Ratio.of(value) for value in values]:
        case "neg", [Ratio() as x]:
            found = -x
        case "truncate" | "cast", [Ratio() as x] if result.dtype in (np.int32, np.int64):
            found = x.truncated()
        case "cast", [Ratio() as x] if result.dtype.kind == "f":
            found = x
        case _, [Ratio() as x, Ratio() as y]:
            found = x.combined(op, y)
    if found is None:
        raise _NotFollowed
    return found


_COMPARISONS: dict[str, Callable[[Extent, Extent], bool]] = {
    "less": operator.lt,
    "less_equal": operator.le,
    "equal": agree,
}
_ARITHMETIC: dict[str, Callable[..., Extent]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "neg": operator.neg,
    "min": smaller,
    "max": larger,
    "abs": lambda value: larger(value, -value),
    "cast": lambda value: value,
}
