"""Operators whose result marks some places and is uniform elsewhere."""

import numpy as np

from togi.ops.functions import equal, is_integer
from togi.ops.narrow import rounded
from togi.ops.node import Node, Typed, require
from togi.ops.normalization import softmax_dimensions
from togi.ops.patterns import broadcast, counting, reduced, reshaped
from togi.ops.registry import operator
from togi.ops.shapes import checked_shape, dimension_of, same_shape
from togi.tensor import Expr, Index, Tensor, cast, compute, position, select
from togi.tensor.extent import product


@operator("OneHot")
def one_hot(node: Node) -> Tensor:
    indices, values = node.input(0), node.input(2)
    require(same_shape(values.shape, [2]), f"it needs an off and an on value, not {list(values.shape)}")
    require(is_integer(node.input(1).dtype) or np.isfinite(node.known_scalar(1)), "the depth must be finite")
    depth, dimension = node.known_extent(1), dimension_of(node.integer("axis", -1), indices.rank + 1)
    shape = checked_shape((*indices.shape[:dimension], depth, *indices.shape[dimension:]))
    positions = counting(depth)

    def element(*at: Index) -> Expr:
        index = cast(indices[(*at[:dimension], *at[dimension + 1 :])], np.int64)
        if node.opset >= 11:
            index = select(index < 0, index + position(depth), index)
        return select(equal(index, positions[at[dimension]]), values[1], values[0])

    return compute(shape, element)


@operator("Hardmax")
def hardmax(node: Node) -> Tensor:
    x, dimensions = node.input(0), softmax_dimensions(node)
    extents = [x.shape[d] if d in dimensions else 1 for d in range(x.rank)]
    positions = reshaped(counting(product(extents)), extents)
    peaks = reduced("max", x.shape, dimensions, lambda at: x[at])
    firsts = reduced(
        "min",
        x.shape,
        dimensions,
        lambda at: select(
            equal(x[at], broadcast(peaks, at)), broadcast(positions, at), position(positions.size)
        ),
    )
    return compute(x.shape, lambda *at: cast(equal(broadcast(positions, at), broadcast(firsts, at)), x.dtype))


@operator("EyeLike")
def eye_like(node: Node) -> Typed:
    x = node.input(0)
    require(x.rank == 2, f"its input must have rank 2, not {x.rank}")
    diagonal, dtype = node.integer("k", 0), node.element_type("dtype", node.input_type(0))

    def element(row: Index, column: Index) -> Expr:
        return rounded(cast(equal(position(column - row), diagonal), np.float32), dtype)

    return Typed(compute(x.shape, element), dtype)
