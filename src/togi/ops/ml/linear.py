"""Linear models."""

import numpy as np

from togi.ops.ml.operands import FLOAT, integers, listed, rows
from togi.ops.ml.scores import best_labels, binary_labels, transform_of, transformed, with_opposite
from togi.ops.node import Node, require
from togi.ops.registry import operator
from togi.tensor import Tensor, compute, constant, sum_over


@operator("ai.onnx.ml.LinearRegressor")
def regress(node: Node) -> Tensor:
    scores = _scores(node)
    targets = node.integer("targets", 1)
    require(scores.shape[1] == targets, f"it has coefficients for {scores.shape[1]} targets, not {targets}")
    return transformed(scores, transform_of(node))


@operator("ai.onnx.ml.LinearClassifier")
def classify(node: Node) -> tuple[Tensor, Tensor]:
    scores, labels = _scores(node), integers(node, "classlabels_ints")
    if (scores.shape[1], labels.size) == (1, 2):
        return binary_labels(scores, labels, 0), transformed(with_opposite(scores, 0), transform_of(node))
    require(scores.shape[1] == labels.size, f"it has {scores.shape[1]} scores for {labels.size} labels")
    return best_labels(scores, labels), transformed(scores, transform_of(node))


def _scores(node: Node) -> Tensor:
    x, coefficients = rows(node), listed(node, "coefficients").astype(FLOAT)
    samples, features = x.shape[0], int(x.shape[1])
    require(
        features and coefficients.size % features == 0,
        f"{coefficients.size} coefficients do not suit {features} features",
    )
    weights = constant(coefficients.reshape(-1, features), "coefficients")
    columns = weights.shape[0]
    intercepts = constant(listed(node, "intercepts", default=np.zeros(columns)).astype(FLOAT), "intercepts")
    require(intercepts.size == columns, f"it has {intercepts.size} intercepts for {columns} scores")
    return compute(
        (samples, columns),
        lambda i, j: sum_over([features], lambda k: x[i, k] * weights[j, k]) + intercepts[j],
    )
