"""From a model's raw scores, as samples by classes, to its outputs."""

import math

import numpy as np

from togi.ops.functions import absolute, equal, exp, log, sigmoid, sqrt
from togi.ops.node import Node
from togi.ops.patterns import broadcast, counting, elementwise, reduced
from togi.specs import Array
from togi.tensor import Expr, Tensor, cast, compute, concatenate, constant, select, take

# In the order of TreeEnsemble's codes for them.
TRANSFORMS = ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT")

_ZERO_SCORE = 1e-7  # What SOFTMAX_ZERO takes for zero, as in ONNX Runtime.
_WINITZKI_CONSTANT = 0.147


def transform_of(node: Node) -> str:
    return node.choice("post_transform", *TRANSFORMS)


def transformed(scores: Tensor, transform: str) -> Tensor:
    if transform == "NONE":
        return scores
    if transform in ("LOGISTIC", "PROBIT"):
        return elementwise(sigmoid if transform == "LOGISTIC" else _probit, scores)

    def weight(score: Expr, peak: Expr) -> Expr:
        power = exp(score - peak)
        return select(absolute(score) > _ZERO_SCORE, power, 0) if transform == "SOFTMAX_ZERO" else power

    weights = elementwise(weight, scores, reduced("max", scores.shape, [1], lambda at: scores[at]))
    return elementwise(Expr.__truediv__, weights, reduced("add", scores.shape, [1], lambda at: weights[at]))


def best_labels(scores: Tensor, labels: Array) -> Tensor:
    """The label of each row's first highest score."""
    samples, classes = scores.shape
    peaks, positions = reduced("max", scores.shape, [1], lambda at: scores[at]), counting(classes)
    firsts = reduced(
        "min",
        scores.shape,
        [1],
        lambda at: select(equal(scores[at], broadcast(peaks, at)), positions[at[1]], int(classes) - 1),
    )
    table = constant(labels, "labels")
    return compute((samples,), lambda sample: take(table, firsts[sample, 0]))


def binary_labels(scores: Tensor, labels: Array, threshold: float) -> Tensor:
    """From one column of scores, which speak for the second label."""
    table = constant(labels, "labels")
    return compute(
        scores.shape[:1], lambda sample: take(table, cast(scores[sample, 0] > threshold, np.int32))
    )


def with_opposite(scores: Tensor, total: float) -> Tensor:
    """One column of scores, after a column for the other class. Probabilities total 1, and margins 0."""
    return concatenate([elementwise(lambda score: total - score, scores), scores], 1)


def _probit(probability: Expr) -> Expr:
    """By Winitzki's approximation of the inverse of erf, as in ONNX Runtime."""
    x = probability * 2 - 1
    logarithm = log((1 - x) * (1 + x))
    shifted = logarithm * 0.5 + 2 / (math.pi * _WINITZKI_CONSTANT)
    size = sqrt(sqrt(shifted * shifted - logarithm / _WINITZKI_CONSTANT) - shifted) * math.sqrt(2)
    return select(x < 0, -size, size)
