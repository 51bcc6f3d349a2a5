"""Ways of indexing that several of the domain's operators share."""

import numpy as np

from togi.ops.node import Node, require
from togi.ops.patterns import elementwise
from togi.ops.shapes import require_rank, require_shape
from togi.tensor import Expr, Extent, Tensor, cast, compute, gather, position


def columns(x: Tensor, first: Extent, count: Extent) -> Tensor:
    """A range of the last dimension."""
    return compute((*x.shape[:-1], count), lambda *at: x[(*at[:-1], at[-1] + first)])


def biased(x: Tensor, bias: Tensor | None) -> Tensor:
    """With one number added for each position of the last dimension."""
    if bias is None:
        return x
    require_shape(bias, x.shape[-1:])
    return elementwise(Expr.__add__, x, bias)


def split_heads(x: Tensor, heads: int) -> Tensor:
    """[batch, sequence, heads × size] as [batch, heads, sequence, size]."""
    require_rank(x, 3)
    batch, length, width = x.shape[0], x.shape[1], int(x.shape[2])
    require(0 < heads <= width and width % heads == 0, f"{heads} heads do not divide a width of {width}")
    size = width // heads
    return compute((batch, heads, length, size), lambda b, head, s, c: x[b, s, head * size + c])


def merge_heads(x: Tensor) -> Tensor:
    """The inverse of `split_heads`."""
    batch, heads, length, size = x.shape
    return compute((batch, length, heads * size), lambda b, s, c: x[b, c // size, s, c % size])


def rows_of(node: Node, table: Tensor, ids: Tensor, meaning: str) -> Tensor:
    """As Gather, except that a negative id is an error."""
    require_rank(table, 2)
    count, width = table.shape
    require(table.size, f"'{table.name}' is empty")
    inside = elementwise(lambda id_: (id_ >= 0) & (cast(id_, np.int64) < position(count)), ids)
    node.check(inside, f"a {meaning} is out of range for {count} rows")
    return compute((*ids.shape, width), lambda *at: gather(table, (ids[at[:-1]], at[-1])))
