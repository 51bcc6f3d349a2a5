"""The ways of indexing that operators share: broadcasting, views, tables and reductions."""

from collections.abc import Callable, Sequence

import numpy as np

from togi.limits import MOST_TABLE_ENTRIES
from togi.ops.functions import converted, is_integer
from togi.ops.shapes import Shape, broadcast_shape, replaced
from togi.specs import Array, DType
from togi.tensor import (
    Constant,
    Expr,
    Extent,
    Index,
    Symbolic,
    Tensor,
    cast,
    compute,
    constant,
    literal,
    lookup,
    position,
    ravel,
    reduce,
    unravel,
)
from togi.tensor.extent import product

Finish = Callable[[Expr, Sequence[Index]], Expr]
"""Makes an element of a product from its sum and its place."""


def broadcast(tensor: Tensor, indices: Sequence[Index]) -> Expr:
    """The element of `tensor` that NumPy's broadcasting puts at `indices`."""
    if isinstance(tensor, Constant) and tensor.size == 1:
        return literal(tensor.values.item(), tensor.dtype)
    return tensor[broadcast_indices(tensor.shape, indices)]


def broadcast_indices(shape: Shape, indices: Sequence[Index]) -> tuple[Index, ...]:
    trailing = indices[len(indices) - len(shape) :]
    return tuple(Index() if extent == 1 else index for index, extent in zip(trailing, shape, strict=True))


def elementwise(function: Callable[..., Expr], *tensors: Tensor) -> Tensor:
    shape = broadcast_shape(*(tensor.shape for tensor in tensors))
    return compute(shape, lambda *at: function(*(broadcast(tensor, at) for tensor in tensors)))


def as_type(tensor: Tensor, dtype: DType) -> Tensor:
    return tensor if tensor.dtype == dtype else elementwise(lambda x: converted(x, dtype), tensor)


def reshaped(tensor: Tensor, shape: Sequence[Extent]) -> Tensor:
    """The same elements in the same row-major order."""
    if tuple(shape) == tensor.shape:
        return tensor
    return compute(shape, lambda *at: tensor[unravel(ravel(at, shape), tensor.shape)])


def transposed(tensor: Tensor, permutation: Sequence[int]) -> Tensor:
    shape = [tensor.shape[dimension] for dimension in permutation]
    return compute(shape, lambda *at: tensor[replaced(at, permutation, at)])


def as_value(extent: Extent, dtype: DType) -> Expr:
    return cast(position(extent), dtype)


def counting(extent: Extent) -> Tensor:
    """The positions along a dimension, as values."""
    if isinstance(extent, Symbolic) or extent > MOST_TABLE_ENTRIES:
        return compute((extent,), position, "positions")
    return constant(np.arange(extent, dtype=np.int64), "positions")


def tabulated(table: Array, entry: Index) -> Index:
    """`table[entry]`, as arithmetic where the table is regular: strides vectorise, tables do not."""
    if table.size == 0:
        return Index()
    first, counting = int(table[0]), np.arange(table.size)
    repeats = int(np.argmax(table != first)) or table.size
    step = int(table[repeats]) - first if repeats < table.size else 0
    if np.array_equal(table, counting // repeats * step + first):
        return entry // repeats * step + first
    return lookup(constant(table.astype(np.int64), "positions"), entry)


def reduced(
    op: str,
    shape: Shape,
    dimensions: Sequence[int],
    term: Callable[[tuple[Index, ...]], Expr],
    finish: Callable[[Expr], Expr] = lambda total: total,
) -> Tensor:
    """`term` at each point of `shape`, combined along `dimensions`, which remain with an extent of 1."""
    extents = [shape[dimension] for dimension in dimensions]
    return compute(
        replaced(shape, dimensions, [1] * len(dimensions)),
        lambda *at: finish(reduce(op, extents, lambda *along: term(replaced(at, dimensions, along)))),
    )


def averaged(
    shape: Shape,
    dimensions: Sequence[int],
    term: Callable[[tuple[Index, ...]], Expr],
    finish: Callable[[Expr], Expr] = lambda mean: mean,
) -> Tensor:
    """Like `reduced`, for the mean."""
    extent = product(shape[dimension] for dimension in dimensions)

    def divide(total: Expr) -> Expr:
        count = as_value(extent, total.dtype)
        return finish(total / count if is_integer(total.dtype) else total * (1 / count))

    return reduced("add", shape, dimensions, term, divide)
