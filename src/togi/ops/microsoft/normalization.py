"""Layer and RMS norms, with the sum or the embeddings that come before them."""

from collections.abc import Callable

import numpy as np

from togi.ops.functions import equal, sqrt
from togi.ops.microsoft.domain import BYTE, POSITION, REAL, microsoft, standard
from togi.ops.microsoft.views import biased, rows_of
from togi.ops.node import Node, Typed
from togi.ops.patterns import as_type, averaged, counting, elementwise
from togi.ops.shapes import dimension_of, require_broadcast_to, require_rank, require_shape
from togi.tensor import Expr, Tensor, cast, compute, literal, sum_over

_BERT_EPSILON = 1e-12
_INT32, _FLOAT32 = np.dtype(np.int32), np.dtype(np.float32)


@microsoft("SimplifiedLayerNormalization", [REAL, REAL], ["axis", "epsilon", "stash_type"])
def simplified_layer_normalization(node: Node) -> tuple[Tensor, Typed]:
    x, scale = node.input(0), node.input(1)
    return _rms_norm(x, scale, node.integer("axis", -1), node.real("epsilon", 1e-5))


@microsoft("SkipLayerNormalization", [REAL] * 5, ["epsilon"])
def skip_layer_normalization(node: Node) -> tuple[Tensor, Typed, Typed, Tensor]:
    total = _residual_sum(node, node.optional(4))
    y, mean, inverse_deviation = _layer_norm(node, total, node.input(2), node.optional(3))
    return y, Typed.of(mean), Typed.of(inverse_deviation), total


@microsoft("SkipSimplifiedLayerNormalization", [REAL] * 4, ["epsilon"])
def skip_simplified_layer_normalization(node: Node) -> tuple[Tensor, Typed, Typed, Tensor]:
    total = _residual_sum(node, node.optional(3))
    y, inverse_rms = _rms_norm(total, node.input(2), -1, node.real("epsilon", _BERT_EPSILON))
    mean = compute(inverse_rms.tensor.shape, lambda *_: literal(0, _FLOAT32))
    return y, Typed.of(mean), inverse_rms, total


@microsoft(
    "EmbedLayerNormalization",
    [POSITION, POSITION, REAL, REAL, REAL, REAL, REAL, POSITION, POSITION],
    ["epsilon", "mask_index_type"],
)
def embed_layer_normalization(node: Node) -> tuple[Tensor, Tensor, Tensor]:
    return _embedded(node, node.input, node.optional(8))


@microsoft(
    "QEmbedLayerNormalization",
    [POSITION, POSITION, *[BYTE] * 5, POSITION, *[REAL] * 5, *[BYTE] * 5],
    ["epsilon", "mask_index_type"],
)
def quantized_embed_layer_normalization(node: Node) -> tuple[Tensor, Tensor]:
    """The mask is followed by a scale for each of the five weights, and those by their zero points."""

    def weights(position: int) -> Tensor:
        codes, scale, zero_point = (node.input(position + offset) for offset in (0, 6, 11))
        return standard(node, "DequantizeLinear", codes, scale, zero_point)[0]

    return _embedded(node, weights, None)[:2]


def _embedded(
    node: Node, weights: Callable[[int], Tensor], positions: Tensor | None
) -> tuple[Tensor, Tensor, Tensor]:
    """The normalised embeddings, the count of each sequence's unmasked tokens, and the plain sum.

    `weights` gives inputs 2 to 6: the tables of tokens, positions and segments, the scale and the shift.
    """
    ids = node.input(0)
    require_rank(ids, 2)
    total = rows_of(node, weights(2), ids, "token id")
    addends = [rows_of(node, weights(3), positions or counting(ids.shape[1]), "position")]
    if (segments := node.optional(1)) is not None:
        addends.append(rows_of(node, weights(4), segments, "segment id"))
    for addend in addends:
        require_broadcast_to(addend.shape, total.shape)
        total = elementwise(Expr.__add__, total, addend)
    y = _layer_norm(node, total, weights(5), weights(6))[0]
    return y, _unmasked_counts(ids, node.optional(7)), total


def _unmasked_counts(ids: Tensor, mask: Tensor | None) -> Tensor:
    batch, length = ids.shape
    if mask is None:
        return compute((batch,), lambda _: literal(0, _INT32))
    require_shape(mask, ids.shape)
    return compute((batch,), lambda b: sum_over([length], lambda s: cast(equal(mask[b, s], 1), _INT32)))


def _residual_sum(node: Node, bias: Tensor | None) -> Tensor:
    x, skip = node.input(0), node.input(1)
    require_broadcast_to(skip.shape, x.shape)
    return biased(elementwise(Expr.__add__, x, skip), bias)


def _layer_norm(node: Node, x: Tensor, scale: Tensor, shift: Tensor | None) -> list[Tensor]:
    epsilon = node.real("epsilon", _BERT_EPSILON)
    return standard(node, "LayerNormalization", x, scale, shift, epsilon=epsilon)


def _rms_norm(x: Tensor, scale: Tensor, axis: int, epsilon: float) -> tuple[Tensor, Typed]:
    """RMSNormalization, which has no output for the reciprocal of the root."""
    require_broadcast_to(scale.shape, x.shape)
    dimensions = range(dimension_of(axis, x.rank), x.rank)
    inverse = averaged(x.shape, dimensions, lambda at: x[at] * x[at], lambda mean: 1 / sqrt(mean + epsilon))
    y = elementwise(lambda value, r, s: value * r * s, x, inverse, scale)
    return y, Typed.of(as_type(inverse, _FLOAT32))
