"""The attention operators. They differ in where queries, keys, values and the past come from."""

from collections.abc import Callable, Sequence
from itertools import accumulate

import numpy as np

from togi.errors import UnsupportedError
from togi.ops.functions import equal
from togi.ops.microsoft.domain import BYTE, POSITION, REAL, microsoft, refuse_unless_default, standard
from togi.ops.microsoft.quantized_products import Quantized, dequantized_product
from togi.ops.microsoft.rotary import rotated
from togi.ops.microsoft.scores import Adjustment, added, after, attend, capped, causal, padding
from togi.ops.microsoft.views import biased, columns, split_heads
from togi.ops.node import Node, require
from togi.ops.patterns import counting, elementwise
from togi.ops.shapes import numbers, require_rank, require_shape, same_shape
from togi.tensor import Extent, Tensor, cast, compute, concatenate, position
from togi.tensor.extent import agree

_SHARED_ATTRIBUTES = ("mask_filter_value", "num_heads", "scale", "unidirectional")
_PROJECTING_ATTRIBUTES = (*_SHARED_ATTRIBUTES, "do_rotary", "past_present_share_buffer")


@microsoft(
    "Attention",
    [REAL, REAL, REAL, POSITION, REAL, REAL],
    [*_PROJECTING_ATTRIBUTES, "qkv_hidden_sizes", "rotary_embedding_dim"],
)
def attention(node: Node) -> list[Tensor]:
    def project(first: int, count: int) -> Tensor:
        return standard(node, "MatMul", node.input(0), columns(node.input(1), first, count))[0]

    return _self_attention(node, project, node.optional(3), node.optional(4), node.optional(5))


@microsoft("QAttention", [BYTE, BYTE, REAL, REAL, REAL, POSITION, BYTE, BYTE, REAL], _PROJECTING_ATTRIBUTES)
def quantized_attention(node: Node) -> list[Tensor]:
    """Only the projections are quantised."""
    x, weights = Quantized(node.input(0), node.input(3), node.optional(6)), node.input(1)

    def project(first: int, count: int) -> Tensor:
        def share_of(parameter: Tensor) -> Tensor:
            if parameter.size == 1:
                return parameter
            require_shape(parameter, weights.shape[1:])
            return columns(parameter, first, count)

        zero_point = None if node.optional(7) is None else share_of(node.input(7))
        part = Quantized(columns(weights, first, count), share_of(node.input(4)), zero_point)
        return dequantized_product(node, x, part)

    return _self_attention(node, project, node.optional(5), node.optional(8), None)


@microsoft("MultiHeadAttention", [REAL, REAL, REAL, REAL, POSITION, REAL, REAL, REAL], _SHARED_ATTRIBUTES)
def multi_head_attention(node: Node) -> list[Tensor]:
    queries, new_keys, new_values = _given_heads(node)
    if node.flag("unidirectional") and not agree(queries.shape[2], new_keys.shape[2]):
        raise UnsupportedError("unidirectional attention is supported with one new key for each query")
    keys, values = after(node.optional(6), new_keys), after(node.optional(7), new_values)
    masks = _masks(node, queries, keys, node.optional(4), node.optional(5))
    return [attend(node, queries, keys, values, masks), keys, values]


@microsoft(
    "GroupQueryAttention",
    [REAL, REAL, REAL, REAL, REAL, POSITION, POSITION, REAL, REAL, POSITION, REAL],
    [
        *("do_rotary", "kv_num_heads", "local_window_size", "num_heads", "qk_output"),
        *("rotary_interleaved", "scale", "smooth_softmax", "softcap"),
    ],
)
def group_query_attention(node: Node) -> list[Tensor]:
    """The past must hold its tokens and nothing else, since the length of the present follows from shapes."""
    refuse_unless_default(node, qk_output=0)
    if node.integer("smooth_softmax", 0) == 1:
        raise UnsupportedError("smooth_softmax=1 is not supported")
    queries, new_keys, new_values = _grouped_heads(node)
    values = after(node.optional(4), new_values)
    length, total = queries.shape[2], values.shape[2]
    _check_unpadded(node, total)
    if node.flag("do_rotary"):
        steps = counting(total)
        positions = node.optional(9) or compute((length,), lambda s: steps[s + (total - length)])
        tables, is_interleaved = (node.input(7), node.input(8)), node.flag("rotary_interleaved")
        queries, new_keys = (
            rotated(node, x, positions, *tables, is_interleaved) for x in (queries, new_keys)
        )
    keys = after(node.optional(3), new_keys)

    adjustments = [capped(limit)] if (limit := node.real("softcap", 0.0)) > 0 else []
    if (bias := node.optional(10)) is not None:
        adjustments.append(added(bias, (*queries.shape[:3], total)))
    window = node.integer("local_window_size", -1)
    adjustments.append(causal(length, total, window if window > 0 else None))
    return [attend(node, queries, keys, values, adjustments), keys, values]


def _self_attention(
    node: Node,
    project: Callable[[int, int], Tensor],
    mask: Tensor | None,
    past: Tensor | None,
    score_bias: Tensor | None,
) -> list[Tensor]:
    """`project` multiplies the input by a range of the weights' columns. The past stacks keys on values."""
    refuse_unless_default(node, do_rotary=0, past_present_share_buffer=0)
    require_rank(node.input(1), 2)
    width = int(node.input(1).shape[1])
    widths = node.integers("qkv_hidden_sizes", [width // 3] * 3)
    fits = len(widths) == 3 and min(widths) > 0 and sum(widths) == width
    require(fits, f"{width} columns of weights do not split into queries, keys and values of {list(widths)}")
    projections = [project(first, count) for first, count in _ranges(widths)]
    queries, keys, values = _biased_heads(node, projections, node.optional(2))
    if past is not None:
        require(
            past.rank == 5 and agree(past.shape[0], 2), f"a past of {list(past.shape)} is not keys and values"
        )
        keys = after(compute(past.shape[1:], lambda *at: past[(0, *at)]), keys)
        values = after(compute(past.shape[1:], lambda *at: past[(1, *at)]), values)
    y = attend(node, queries, keys, values, _masks(node, queries, keys, mask, score_bias))
    if node.output_count == 1:
        return [y]
    require(same_shape(keys.shape, values.shape), "keys and values of different widths cannot be stacked")
    layers = [compute((1, *x.shape), lambda _, *at, x=x: x[at]) for x in (keys, values)]
    return [y, concatenate(layers, 0)]


def _masks(
    node: Node, queries: Tensor, keys: Tensor, mask: Tensor | None, score_bias: Tensor | None
) -> list[Adjustment]:
    shape = (*queries.shape[:3], keys.shape[2])
    adjustments = [] if score_bias is None else [added(score_bias, shape)]
    if mask is not None:
        adjustments.append(padding(node, mask, shape))
    if node.flag("unidirectional"):
        adjustments.append(causal(queries.shape[2], keys.shape[2]))
    return adjustments


def _given_heads(node: Node) -> list[Tensor]:
    """MultiHeadAttention's queries, keys and values."""
    query, key, bias = node.input(0), node.optional(1), node.optional(3)
    if key is None or key.rank == 5:
        raise UnsupportedError("packed queries, keys or values are not supported")
    value = node.input(2)
    if key.rank != 4:
        return _biased_heads(node, [query, key, value], bias)
    # Cross-attention's keys and values, kept from an earlier step with their bias already in them.
    require_rank(value, 4)
    require_rank(query, 3)
    if bias is not None:
        require_shape(bias, [2 * query.shape[2] + value.shape[1] * value.shape[3]])
        query = biased(query, columns(bias, 0, query.shape[2]))
    return [split_heads(query, node.integer("num_heads")), key, value]


def _biased_heads(node: Node, parts: Sequence[Tensor], bias: Tensor | None) -> list[Tensor]:
    """One bias covers all parts in turn."""
    for part in parts:
        require_rank(part, 3)
    if bias is not None:
        widths = numbers(part.shape[2] for part in parts)
        require_shape(bias, [sum(widths)])
        parts = [biased(x, columns(bias, *span)) for x, span in zip(parts, _ranges(widths), strict=True)]
    return [split_heads(part, node.integer("num_heads")) for part in parts]


def _grouped_heads(node: Node) -> list[Tensor]:
    """GroupQueryAttention's queries, keys and values, which may come side by side in its first input."""
    counts = [node.integer("num_heads"), *[node.integer("kv_num_heads")] * 2]
    require(min(counts) > 0, "num_heads and kv_num_heads must be positive")
    if node.optional(1) is None:
        size = int(split_heads(node.input(0), sum(counts)).shape[3])
        parts = [columns(node.input(0), *span) for span in _ranges([count * size for count in counts])]
    else:
        parts = [node.input(number) for number in range(3)]
        if not all(same_shape(part.shape[:2], parts[0].shape[:2]) for part in parts):
            raise UnsupportedError("it is supported with one new key and value for each query")
    return [split_heads(part, count) for part, count in zip(parts, counts, strict=True)]


def _check_unpadded(node: Node, total: Extent) -> None:
    for number, name, expected in ((5, "seqlens_k", total - 1), (6, "total_sequence_length", total)):
        fills = elementwise(
            lambda given, n=expected: equal(cast(given, np.int64), position(n)), node.input(number)
        )
        node.check(
            fills, f"{name} must cover the whole past and all new tokens, since padding is not supported"
        )


def _ranges(widths: Sequence[int]) -> list[tuple[int, int]]:
    """The first column and the count of columns, for each of some parts that lie side by side."""
    return list(zip(accumulate(widths, initial=0), widths, strict=False))
