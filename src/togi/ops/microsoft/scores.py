"""What every kind of attention shares: scores, their masks, and the weighted sum of values.

Queries, keys and values are [batch, heads, sequence, size].
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from togi.errors import ModelError, UnsupportedError
from togi.ops.functions import exp, negation, tanh
from togi.ops.microsoft.views import merge_heads
from togi.ops.node import Node, require
from togi.ops.patterns import broadcast, counting, elementwise, reduced
from togi.ops.shapes import Shape, require_broadcast_to, require_rank, require_shape, same_shape
from togi.tensor import Expr, Extent, Index, Tensor, cast, compute, concatenate, select, sum_over

# Takes a score and its place, which is (batch, head, query, key).
Adjustment = Callable[[Expr, Sequence[Index]], Expr]

# Unlike minus infinity, it leaves a finite peak in a row that is masked altogether.
_HIDDEN = float(np.finfo(np.float32).min)


def attend(
    node: Node, queries: Tensor, keys: Tensor, values: Tensor, adjustments: Sequence[Adjustment]
) -> Tensor:
    """The result is [batch, sequence, heads × size]. Several heads of queries may share their keys."""
    batch, heads, length, size = queries.shape
    key_heads, total = int(keys.shape[1]), keys.shape[2]
    require(
        key_heads > 0 and int(heads) % key_heads == 0, f"{heads} heads cannot share {key_heads} heads of keys"
    )
    require(
        same_shape((*keys.shape, *values.shape[:3]), (batch, key_heads, total, size, *keys.shape[:3])),
        f"queries of {list(queries.shape)} do not suit keys of {list(keys.shape)} "
        f"and values of {list(values.shape)}",
    )
    sharing, scale = heads // key_heads, node.real("scale", 0.0) or 1 / math.sqrt(int(size))

    def score(b: Index, head: Index, query: Index, key: Index) -> Expr:
        value = (
            sum_over([size], lambda c: queries[b, head, query, c] * keys[b, head // sharing, key, c]) * scale
        )
        for adjust in adjustments:
            value = adjust(value, (b, head, query, key))
        return value

    scores = compute((batch, heads, length, total), score)
    peaks = reduced("max", scores.shape, [3], lambda at: scores[at])
    weights = elementwise(lambda value, peak: exp(value - peak), scores, peaks)
    shares = reduced("add", scores.shape, [3], lambda at: weights[at], lambda whole: 1 / whole)

    def context(b: Index, head: Index, query: Index, c: Index) -> Expr:
        # Dividing after the product saves a pass over the weights.
        mixed = sum_over(
            [total], lambda key: weights[b, head, query, key] * values[b, head // sharing, key, c]
        )
        return mixed * shares[b, head, query, 0]

    return merge_heads(compute((batch, heads, length, values.shape[3]), context))


def after(past: Tensor | None, new: Tensor) -> Tensor:
    """The keys or values of the past tokens, and then those of the new."""
    if past is None:
        return new
    require_rank(past, 4)
    require_shape(past, (*new.shape[:2], past.shape[2], new.shape[3]))
    return concatenate([past, new], 2)


def causal(length: Extent, total: Extent, window: int | None = None) -> Adjustment:
    """The queries are the last `length` of `total` tokens. A window counts the query's own token."""
    positions = counting(total)

    def adjust(score: Expr, at: Sequence[Index]) -> Expr:
        age = positions[at[2] + (total - length)] - positions[at[3]]
        return select(age >= 0 if window is None else (age >= 0) & (age < window), score, _HIDDEN)

    return adjust


def capped(limit: float) -> Adjustment:
    return lambda score, _: tanh(score * (1 / limit)) * limit


def added(bias: Tensor, shape: Shape) -> Adjustment:
    require_rank(bias, 4)
    require_broadcast_to(bias.shape, shape)
    return lambda score, at: score + broadcast(bias, at)


def padding(node: Node, mask: Tensor, shape: Shape) -> Adjustment:
    """Padded keys are penalised rather than hidden, so a sequence of nothing but padding attends as usual."""
    is_kept, penalty = _kept_keys(mask, shape), node.real("mask_filter_value", -10000.0)
    return lambda score, at: select(is_kept(at[0], at[2], at[3]), score, score + penalty)


def _kept_keys(mask: Tensor, shape: Shape) -> Callable[[Index, Index, Index], Expr]:
    """A mask has a flag for each key, or for each query and key, or lists where the sequences end."""
    batch, _, length, total = shape
    if mask.rank == 2:
        require_broadcast_to(mask.shape, (batch, total))
        return lambda b, _, key: broadcast(mask, (b, key)) > 0
    if mask.rank == 3:
        require_shape(mask, (batch, length, total))
        return lambda b, query, key: mask[b, query, key] > 0
    if mask.rank == 4:
        raise UnsupportedError("a mask of rank 4 is not supported")
    positions = counting(total)

    def is_before(key: Index, entry: Index) -> Expr:
        return positions[key] < cast(mask[entry], positions.dtype)

    # After the ends come either the starts, or offsets for kernels that pack the sequences.
    if same_shape(mask.shape, [batch]) or same_shape(mask.shape, [3 * batch + 2]):
        return lambda b, _, key: is_before(key, b)
    if same_shape(mask.shape, [2 * batch]):
        return lambda b, _, key: is_before(key, b) & negation(is_before(key, b + batch))
    raise ModelError(f"a mask of {list(mask.shape)} does not suit a batch of {batch}")
