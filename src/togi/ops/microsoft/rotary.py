"""Rotary position embeddings."""

import numpy as np

from togi.ops.microsoft.domain import POSITION, REAL, microsoft, refuse_unless_default
from togi.ops.microsoft.views import columns, merge_heads, rows_of, split_heads
from togi.ops.node import Node, require
from togi.ops.patterns import broadcast, counting
from togi.ops.shapes import holds_one_value, require_broadcast_to, require_rank, require_shape
from togi.tensor import Expr, Extent, Index, Tensor, cast, compute, concatenate, constant


@microsoft(
    "RotaryEmbedding",
    [REAL, POSITION, REAL, REAL],
    ["interleaved", "is_packed_batching", "num_heads", "rotary_embedding_dim", "scale"],
)
def rotary_embedding(node: Node) -> Tensor:
    refuse_unless_default(node, is_packed_batching=0, scale=1.0)
    x, ids, cosines, sines = (node.input(position) for position in range(4))
    require_rank(x, 3, 4)
    require_rank(cosines, 2)
    require(cosines.size, f"'{cosines.name}' is empty")
    width = 2 * int(cosines.shape[1])
    require(node.integer("rotary_embedding_dim", 0) in (0, width), f"its tables rotate {width} channels")
    heads = x if x.rank == 4 else split_heads(x, node.integer("num_heads", 0) or int(x.shape[2]) // width)
    positions = ids if ids.rank == 2 else _counted_from(ids, heads.shape[2])
    y = rotated(node, heads, positions, cosines, sines, node.flag("interleaved"))
    return y if x.rank == 4 else merge_heads(y)


def rotated(
    node: Node, x: Tensor, positions: Tensor, cosines: Tensor, sines: Tensor, is_interleaved: bool
) -> Tensor:
    """`x` is [batch, heads, sequence, size]. Channels beyond those that the tables cover stay as they are."""
    batch, heads, length, size = x.shape
    require_shape(sines, cosines.shape)
    require_broadcast_to(positions.shape, (batch, length))
    cosine, sine = (rows_of(node, table, positions, "position") for table in (cosines, sines))
    pairs = int(cosines.shape[1])
    require(2 * pairs <= size, f"{pairs} pairs of channels do not fit in a head of {size}")
    signs = constant(np.array([-1, 1], x.dtype), "signs")

    def element(b: Index, head: Index, s: Index, c: Index) -> Expr:
        pair, side = (c // 2, c % 2) if is_interleaved else (c % pairs, c // pairs)
        partner = pair * 2 + 1 - side if is_interleaved else pair + pairs - side * pairs
        turned = x[b, head, s, partner] * signs[side] * broadcast(sine, (b, s, pair))
        return x[b, head, s, c] * broadcast(cosine, (b, s, pair)) + turned

    turned = compute((batch, heads, length, 2 * pairs), element)
    return concatenate([turned, columns(x, 2 * pairs, size - 2 * pairs)], 3)


def _counted_from(first: Tensor, length: Extent) -> Tensor:
    require(
        holds_one_value(first),
        f"'{first.name}' is {list(first.shape)}, not one position or one for each token",
    )
    steps = counting(length)
    return compute((length,), lambda s: steps[s] + cast(first[(0,) * first.rank], steps.dtype))
