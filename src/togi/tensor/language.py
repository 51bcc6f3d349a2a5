"""The words in which operators are declared."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from togi.specs import Array
from togi.tensor.expression import (
    Apply,
    Choice,
    Computed,
    Concatenation,
    Constant,
    Expr,
    ExprLike,
    Guarded,
    Lengths,
    Load,
    Placeholder,
    Position,
    Reduce,
    Take,
    Tensor,
    Within,
    apply,
    literal,
)
from togi.tensor.extent import Extent, Symbolic, agree, as_extent
from togi.tensor.index import Axis, Index, IndexLike, ravel, row_major_strides, unravel
from togi.tensor.primitives import identity


def placeholder(name: str, shape: Sequence[Extent], dtype: DTypeLike = np.float32) -> Placeholder:
    return Placeholder(name, tuple(map(as_extent, shape)), np.dtype(dtype))


def constant(values: ArrayLike, name: str = "constant") -> Constant:
    array = np.asarray(values)
    return Constant(name, array.shape, array.dtype, array)


def compute(shape: Sequence[Extent], element: Callable[..., Expr], name: str = "compute") -> Computed:
    """The tensor whose element at `(i, j, ...)` is `element(i, j, ...)`."""
    axes = tuple(Axis(as_extent(extent), f"i{number}") for number, extent in enumerate(shape))
    body = element(*(axis.index for axis in axes))
    return Computed(name, tuple(axis.extent for axis in axes), body.dtype, axes, body)


def position(index: IndexLike) -> Expr:
    """An index or an extent as a value, of type int64."""
    index = Index.of(index)
    known = not index.terms and not isinstance(index.offset, Symbolic)
    return literal(int(index.offset), np.dtype(np.int64)) if known else Position(index)


def lengths(values: Sequence[Extent] | Array, dtype: DTypeLike = np.int64, name: str = "lengths") -> Tensor:
    """A small tensor of extents. It is a `Constant` if they are all numbers."""
    array = np.array(values, object)
    if not any(isinstance(value, Symbolic) for value in array.flat):
        return constant(array.astype(dtype), name)

    def element(*at: Index) -> Expr:
        which, result = position(ravel(at, array.shape)), position(array.flat[0])
        for number, value in enumerate(array.flat[1:], 1):
            result = select(apply("equal", which, number), position(value), result)
        return cast(result, dtype)

    tensor = compute(array.shape, element, name)
    return Lengths(name, tensor.shape, tensor.dtype, tensor.axes, tensor.body, array)


def concatenate(parts: Sequence[Tensor], dimension: int, name: str = "concatenate") -> Tensor:
    """The parts' other extents must have equal values, though they may be different formulas."""
    first = parts[0]
    dtype, before, after = first.dtype, first.shape[:dimension], first.shape[dimension + 1 :]
    if dimension >= first.rank or not all(
        (part.dtype, part.rank) == (dtype, first.rank)
        and all(map(agree, part.shape[:dimension] + part.shape[dimension + 1 :], before + after))
        for part in parts
    ):
        raise ValueError(f"cannot join {list(parts)} along dimension {dimension}")
    filled = tuple(part for part in parts if part.size)
    if len(filled) == 1:
        return filled[0]
    shape = (*before, sum(part.shape[dimension] for part in parts), *after)
    return Concatenation(name, shape, dtype, filled, dimension)


def reduce(op: str, extents: Sequence[Extent], term: Callable[..., Expr]) -> Expr:
    """`term(k, l, ...)` combined over all `k < extents[0]`, `l < extents[1]`, ... by add, mul, max or min.

    A tensor's element holds one reduction at most; declare a tensor for each of several.
    """
    axes = tuple(Axis(as_extent(extent), f"k{number}") for number, extent in enumerate(extents))
    body = term(*(axis.index for axis in axes))
    if 0 in extents:
        return literal(identity(op, body.dtype), body.dtype)
    axes = tuple(axis for axis in axes if axis.extent != 1)
    return Reduce(op, body, axes, body.dtype) if axes else body


def sum_over(extents: Sequence[Extent], term: Callable[..., Expr]) -> Expr:
    return reduce("add", extents, term)


def guarded(conditions: Iterable[Within], value: Expr, fill: float) -> Expr:
    """`value` where every condition holds, else `fill`."""
    verdicts = {condition: condition.holds() for condition in conditions}
    otherwise = literal(fill, value.dtype)
    if False in verdicts.values():
        return otherwise
    undecided = tuple(condition for condition, verdict in verdicts.items() if verdict is None)
    return Guarded(undecided, value, otherwise, value.dtype) if undecided else value


def padded(tensor: Tensor, indices: Sequence[IndexLike], fill: float) -> Expr:
    """An element of `tensor`, or `fill` where `indices` lie outside it."""
    conditions = (Within(Index.of(i), extent) for i, extent in zip(indices, tensor.shape, strict=True))
    return guarded(conditions, tensor[tuple(indices)], fill)


def cast(value: Expr, dtype: DTypeLike) -> Expr:
    """Converts as C does: floats round toward zero and integers wrap."""
    if value.dtype == dtype:
        return value
    widens = np.can_cast(value.dtype, dtype) and np.dtype(dtype).itemsize <= 4
    if isinstance(value, Apply) and value.op == "quantize" and widens:
        return apply("quantize", *value.operands, dtype=np.dtype(dtype))
    return apply("cast", value, dtype=np.dtype(dtype))


def truncate(real: Expr, dtype: DTypeLike) -> Expr:
    """A `cast` to an integer that has one result on every target, even for a float that is out of range.

    NaN, and what does not fit an int32 (an int64 for the widest types), becomes the least such integer.
    """
    return apply("truncate", real, dtype=np.dtype(dtype))


def reinterpret(value: Expr, dtype: DTypeLike) -> Expr:
    return apply("reinterpret", value, dtype=np.dtype(dtype))


def quantize(real: Expr, zero_point: int, low: int, high: int, dtype: DTypeLike) -> Expr:
    """The nearest whole number, ties to even, plus `zero_point`, held within `low` and `high`. NaN is `low`.

    The limits have at most 16 bits.
    """
    return apply("quantize", real, zero_point, low, high, dtype=np.dtype(dtype))


def choose(selector: Index, options: Sequence[Expr]) -> Expr:
    """`selector` is an axis, or an axis modulo the number of options."""
    return (
        Choice(selector, tuple(options), options[0].dtype)
        if selector.terms
        else options[int(selector.offset)]
    )


def gather(tensor: Tensor, indices: Sequence[IndexLike | Expr]) -> Expr:
    """`tensor[indices]`, where an index may be an integer computed from data. Those are clamped to range.

    Each call stores a flat copy of the tensor, unless it is a constant or has one dimension.
    """
    flat = tensor
    if tensor.rank != 1:
        flat = compute((tensor.size,), lambda at: tensor[unravel(at, tensor.shape)], f"{tensor.name}/flat")
    if isinstance(tensor, Constant):
        flat = constant(tensor.values.reshape(-1), tensor.name)
    start, offsets, filled = Index(), [], []
    for index, extent, stride in zip(indices, tensor.shape, row_major_strides(tensor.shape), strict=True):
        if isinstance(index, Expr):
            narrow = index.dtype.itemsize < 4 and tensor.rank == 1
            wide = cast(index, np.int32 if narrow and not isinstance(extent, Symbolic) else np.int64)
            offset = clamp(wide, 0, cast(position(extent - 1), wide.dtype))
            offsets.append(offset if stride == 1 else offset * position(stride))
            filled.append(Within(Index(), extent))
        else:
            start += index * stride
    load = Load(flat, (start,), flat.dtype)
    return guarded(filled, Take(load, sum(offsets[1:], offsets[0]), flat.dtype), 0) if offsets else load


def take(table: Constant, entry: Expr) -> Expr:
    """The entry of a one-dimensional table, with its number clamped to it."""
    return gather(table, [entry])


def select(condition: Expr, if_true: ExprLike, if_false: ExprLike) -> Expr:
    return apply("select", condition, if_true, if_false)


def maximum(value: Expr, other: ExprLike) -> Expr:
    """NaN where `value` is NaN; a NaN in `other` is ignored."""
    return apply("max", value, other)


def minimum(value: Expr, other: ExprLike) -> Expr:
    """NaN where `value` is NaN; a NaN in `other` is ignored."""
    return apply("min", value, other)


def clamp(value: Expr, low: ExprLike, high: ExprLike) -> Expr:
    return minimum(maximum(value, low), high)
