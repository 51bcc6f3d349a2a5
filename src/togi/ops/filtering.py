"""Operators that keep what is not zero."""

import numpy as np

from togi.ops.functions import converted
from togi.ops.node import Node, require
from togi.ops.patterns import reshaped, tabulated
from togi.ops.registry import operator
from togi.ops.shapes import dimension_of, replaced
from togi.tensor import (
    Constant,
    Expr,
    Extent,
    Index,
    RoutineBuilder,
    Tensor,
    cast,
    compute,
    constant,
    gather,
    lengths,
)
from togi.tensor.extent import smaller
from togi.tensor.index import row_major_strides


@operator("NonZero")
def non_zero(node: Node) -> Tensor:
    x = node.input(0)
    places = _nonzero_places(node, x, x.size)
    if x.rank <= 1:
        return compute((x.rank, places.size), lambda _, n: places[n])
    strides, extents = lengths(row_major_strides(x.shape)), lengths(x.shape)

    def coordinate(dimension: Index, n: Index) -> Expr:
        passed = places[n] / strides[dimension]
        return passed - passed / extents[dimension] * extents[dimension]

    return compute((x.rank, places.size), coordinate)


@operator("Compress")
def compress(node: Node) -> Tensor:
    """Conditions beyond the end of the data are ignored, as ONNX Runtime does."""
    x, condition = node.all_inputs()
    require(condition.rank == 1, "the condition must be a vector")
    if "axis" not in node.attributes:
        x = reshaped(x, (x.size,))
    dimension = dimension_of(node.integer("axis", 0), x.rank)
    places = _nonzero_places(node, condition, smaller(condition.size, x.shape[dimension]))

    def element(*at: Index) -> Expr:
        n = at[dimension]
        source = tabulated(places.values, n) if isinstance(places, Constant) else places[n]
        return gather(x, (*at[:dimension], source, *at[dimension + 1 :]))

    return compute(replaced(x.shape, [dimension], [places.size]), element)


def _nonzero_places(node: Node, x: Tensor, searched: Extent) -> Tensor:
    """The row-major positions below `searched` at which `x` is not zero."""
    if isinstance(x, Constant) and isinstance(searched, int):
        return constant(np.flatnonzero(x.values.reshape(-1)[:searched]).astype(np.int64), "places")
    code = RoutineBuilder("non_zero")
    elements, places, found = code.operand(x), code.result((searched,)), code.variable(0)
    with code.loop(searched) as at:
        # Every position is written and only some are kept, since a branch would be hard to predict.
        places[found] = at
        code.set(found, found + cast(converted(elements[at], np.dtype(bool)), np.int64))
    code.result(())[()] = found
    padded, total = code.finish(operations=4 * searched).results
    return compute((node.count(total, searched),), padded.__getitem__)
