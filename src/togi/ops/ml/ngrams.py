"""TfIdfVectorizer, which counts the n-grams of a pool in rows of integer tokens."""

import functools
import itertools

import numpy as np

from togi.errors import LimitError, UnsupportedError
from togi.limits import check_table
from togi.ops.functions import equal
from togi.ops.ml.operands import FLOAT, integers, listed, rows
from togi.ops.node import Node, require
from togi.ops.patterns import elementwise, reshaped
from togi.ops.registry import operator
from togi.specs import Array
from togi.tensor import (
    Expr,
    Index,
    Tensor,
    Within,
    cast,
    compute,
    constant,
    guarded,
    literal,
    minimum,
    sum_over,
)

_MOST_SKIPS = 256  # Each is a kernel.


@operator("TfIdfVectorizer")
def count_ngrams(node: Node) -> Tensor:
    x, mode = rows(node, dtype=np.dtype(np.int64)), node.text("mode")
    require(mode in ("TF", "IDF", "TFIDF"), f"attribute 'mode' cannot be '{mode}'")
    shortest, longest = node.integer("min_gram_length"), node.integer("max_gram_length")
    skips, columns = node.integer("max_skip_count"), integers(node, "ngram_indexes")
    require(0 < shortest <= longest and skips >= 0, "its n-gram lengths or its skip count are out of range")
    require(columns.size and columns.min() >= 0, "it needs n-gram indexes, and none that is negative")
    width = int(columns.max()) + 1

    totals: Tensor = compute((x.shape[0], width), lambda *_: literal(0, FLOAT))
    for ngrams, places in _pool(node, columns):
        length = ngrams.shape[1]
        if shortest <= length <= longest:
            # Tokens that lie further apart than a row is long make no n-gram.
            widest = (
                1 if length == 1 else skips + 1 if skips < _MOST_SKIPS else min(skips + 1, int(x.shape[1]))
            )
            if widest > _MOST_SKIPS:
                raise LimitError(f"it may skip {skips:,} tokens, and togi's limit is {_MOST_SKIPS - 1}")
            for stride in range(1, widest + 1):
                totals = elementwise(Expr.__add__, totals, _counts(x, ngrams, places, width, stride))

    if mode != "TF":
        weights = listed(node, "weights", default=np.ones(columns.size))
        require(weights.size == columns.size, f"it has {weights.size} weights for {columns.size} n-grams")
        check_table(width)
        by_column = np.zeros(width, FLOAT)
        by_column[columns] = weights
        counted = totals if mode == "TFIDF" else elementwise(lambda count: minimum(count, 1), totals)
        totals = elementwise(Expr.__mul__, counted, constant(by_column, "weights"))
    return totals if node.input(0).rank == 2 else reshaped(totals, (width,))


def _pool(node: Node, columns: Array) -> list[tuple[Array, Array]]:
    """For each length that has any, the n-grams as rows, and their columns in the output."""
    tokens, starts = integers(node, "pool_int64s"), integers(node, "ngram_counts").tolist()
    groups, taken = [], 0
    for length, (start, end) in enumerate(itertools.pairwise([*starts, tokens.size]), 1):
        require(
            0 <= start <= end <= tokens.size and (end - start) % length == 0,
            "its pool does not fit its counts",
        )
        count = (end - start) // length
        if count:
            groups.append((tokens[start:end].reshape(count, length), columns[taken : taken + count]))
        taken += count
    require(taken == columns.size, f"it has {columns.size} indexes for {taken} n-grams")
    if np.unique(columns).size < columns.size:
        raise UnsupportedError("several of its n-grams share one index")
    return groups


def _counts(x: Tensor, ngrams: Array, places: Array, width: int, stride: int) -> Tensor:
    """How often each column's n-gram occurs with its tokens `stride` apart. Other columns get 0."""
    length = ngrams.shape[1]
    check_table(length * width)
    by_column, is_used = np.zeros((length, width), np.int64), np.zeros(width, FLOAT)
    by_column[:, places], is_used[places] = ngrams.T, 1
    tokens, used = constant(by_column, "pool"), constant(is_used, "pool")

    def occurs(row: Index, column: Index, start: Index) -> Expr:
        positions = [start + n * stride for n in range(length)]
        matches = [equal(x[row, position], tokens[n, column]) for n, position in enumerate(positions)]
        fits = [Within(position, x.shape[1]) for position in positions]
        return guarded(fits, cast(functools.reduce(Expr.__and__, matches), FLOAT), 0)

    return compute(
        (x.shape[0], width),
        lambda row, column: sum_over(x.shape[1:], lambda start: occurs(row, column, start)) * used[column],
    )
