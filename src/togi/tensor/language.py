"""The words in which operators are declared."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from togi.tensor.expression import (
    Apply,
    Choice,
    Computed,
    Concatenation,
    Constant,
    Expr,
    ExprLike,
    Guarded,
    Load,
    Placeholder,
    Reduce,
    Take,
    Tensor,
    Within,
    apply,
    literal,
)
from togi.tensor.extent import Extent, reserved
from togi.tensor.index import Axis, Index, IndexLike, row_major_strides, unravel
from togi.tensor.primitives import identity


def placeholder(
    name: str,
    extents: Sequence[Extent],
    dtype: DTypeLike = np.float32,
    dimensions: Mapping[str, int] | None = None,
) -> Placeholder:
    """An input, with `dimensions` giving the values of its free extents."""
    shape = tuple(reserved(extent, dimensions or {}) for extent in extents)
    return Placeholder(name, shape, np.dtype(dtype), tuple(extents))


def constant(values: ArrayLike, name: str = "constant") -> Constant:
    array = np.asarray(values)
    return Constant(name, array.shape, array.dtype, array)


def compute(shape: Sequence[int], element: Callable[..., Expr], name: str = "compute") -> Computed:
    """The tensor whose element at `(i, j, ...)` is `element(i, j, ...)`."""
    axes = tuple(Axis(int(extent), f"i{number}") for number, extent in enumerate(shape))
    body = element(*(axis.index for axis in axes))
    return Computed(name, tuple(axis.extent for axis in axes), body.dtype, axes, body)


def concatenate(parts: Sequence[Tensor], dimension: int, name: str = "concatenate") -> Tensor:
    shapes = {(part.dtype, part.shape[:dimension], part.shape[dimension + 1 :]) for part in parts}
    if len(shapes) != 1 or any(part.rank <= dimension for part in parts):
        raise ValueError(f"cannot join {list(parts)} along dimension {dimension}")
    dtype, before, after = shapes.pop()
    filled = tuple(part for part in parts if part.size)
    if len(filled) == 1:
        return filled[0]
    shape = (*before, sum(part.shape[dimension] for part in parts), *after)
    return Concatenation(name, shape, dtype, filled, dimension)


def reduce(op: str, extents: Sequence[int], term: Callable[..., Expr]) -> Expr:
    """`term(k, l, ...)` combined over all `k < extents[0]`, `l < extents[1]`, ... by add, mul, max or min.

    A tensor's element holds one reduction at most; declare a tensor for each of several.
    """
    axes = tuple(Axis(int(extent), f"k{number}") for number, extent in enumerate(extents))
    body = term(*(axis.index for axis in axes))
    if 0 in extents:
        return literal(identity(op, body.dtype), body.dtype)
    axes = tuple(axis for axis in axes if axis.extent > 1)
    return Reduce(op, body, axes, body.dtype) if axes else body


def sum_over(extents: Sequence[int], term: Callable[..., Expr]) -> Expr:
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


def reinterpret(value: Expr, dtype: DTypeLike) -> Expr:
    return apply("reinterpret", value, dtype=np.dtype(dtype))


def quantize(real: Expr, zero_point: int, low: int, high: int, dtype: DTypeLike) -> Expr:
    """The nearest whole number, ties to even, plus `zero_point`, held within `low` and `high`. NaN is `low`.

    The limits have at most 16 bits.
    """
    return apply("quantize", real, zero_point, low, high, dtype=np.dtype(dtype))


def choose(selector: Index, options: Sequence[Expr]) -> Expr:
    """`selector` is an axis, or an axis modulo the number of options."""
    return Choice(selector, tuple(options), options[0].dtype) if selector.terms else options[selector.offset]


def gather(tensor: Tensor, indices: Sequence[IndexLike | Expr]) -> Expr:
    """`tensor[indices]`, where an index may be an integer computed from data. Those are clamped to range.

    Each call stores a flat copy of the tensor, unless it is a constant or has one dimension.
    """
    flat = tensor
    if tensor.rank != 1:
        flat = compute((tensor.size,), lambda at: tensor[unravel(at, tensor.shape)], f"{tensor.name}/flat")
    if isinstance(tensor, Constant):
        flat = constant(tensor.values.reshape(-1), tensor.name)
    start, offsets = Index(), []
    for index, extent, stride in zip(indices, tensor.shape, row_major_strides(tensor.shape), strict=True):
        if isinstance(index, Expr):
            narrow = index.dtype.itemsize < 4 and tensor.rank == 1
            offset = clamp(cast(index, np.int32 if narrow else np.int64), 0, extent - 1)
            offsets.append(offset if stride == 1 else offset * stride)
        else:
            start += index * stride
    load = Load(flat, (start,), flat.dtype)
    return Take(load, sum(offsets[1:], offsets[0]), flat.dtype) if offsets else load


def take(table: Constant, position: Expr) -> Expr:
    """The entry of a one-dimensional table, with the position clamped to it."""
    return gather(table, [position])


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
