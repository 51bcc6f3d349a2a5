"""Operators whose result marks some places and is uniform elsewhere."""

import numpy as np

from togi.ops.functions import equal
from togi.ops.node import Node, require
from togi.ops.normalization import softmax_dimensions
from togi.ops.patterns import broadcast, counting, reduced, reshaped
from togi.ops.registry import operator
from togi.ops.shapes import checked_shape, dimension_of
from togi.tensor import Expr, Index, Tensor, cast, compute, constant, select


@operator("OneHot")
def one_hot(node: Node) -> Tensor:
    indices, values = node.input(0), node.input(2)
    require(values.shape == (2,), f"it needs an off and an on value, not {list(values.shape)}")
    require(np.isfinite(node.known_scalar(1)), "the depth must be finite")
    depth, dimension = int(node.known_scalar(1)), dimension_of(node.integer("axis", -1), indices.rank + 1)
    shape = checked_shape((*indices.shape[:dimension], depth, *indices.shape[dimension:]))
    positions = counting(depth)

    def element(*at: Index) -> Expr:
        index = cast(indices[(*at[:dimension], *at[dimension + 1 :])], np.int64)
        if node.opset >= 11:
            index = select(index < 0, index + depth, index)
        return select(equal(index, positions[at[dimension]]), values[1], values[0])

    return compute(shape, element)


@operator("Hardmax")
def hardmax(node: Node) -> Tensor:
    x, dimensions = node.input(0), softmax_dimensions(node)
    extents = [x.shape[d] if d in dimensions else 1 for d in range(x.rank)]
    positions = reshaped(counting(int(np.prod(extents))), extents)
    peaks = reduced("max", x.shape, dimensions, lambda at: x[at])
    firsts = reduced(
        "min",
        x.shape,
        dimensions,
        lambda at: select(equal(x[at], broadcast(peaks, at)), broadcast(positions, at), positions.size),
    )
    return compute(x.shape, lambda *at: cast(equal(broadcast(positions, at), broadcast(firsts, at)), x.dtype))


@operator("EyeLike")
def eye_like(node: Node) -> Tensor:
    x = node.input(0)
    require(x.rank == 2, f"its input must have rank 2, not {x.rank}")
    rows, columns = x.shape
    return constant(
        np.eye(rows, columns, node.integer("k", 0), node.element_type("dtype", node.input_type(0)))
    )
