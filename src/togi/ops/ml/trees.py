"""Ensembles of decision trees. Every sample walks every tree, one level at a time, to the greatest depth."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import DTypeLike

from togi.limits import Allowance
from togi.ops.functions import equal, is_nan, negation
from togi.ops.ml.forest import MODES, Forest, read_forest, read_older_forest
from togi.ops.ml.operands import FLOAT, integers, listed, rows
from togi.ops.ml.scores import (
    TRANSFORMS,
    best_labels,
    binary_labels,
    transform_of,
    transformed,
    with_opposite,
)
from togi.ops.node import Node, Typed, require
from togi.ops.patterns import as_type, elementwise
from togi.ops.registry import operator
from togi.specs import Array
from togi.tensor import Constant, Expr, Index, Tensor, cast, compute, constant, gather, reduce, select, take

# In the order of TreeEnsemble's codes for them.
_AGGREGATES = ("AVERAGE", "SUM", "MIN", "MAX")
_COMPARISONS: dict[str, Callable[[Expr, Expr], Expr]] = {
    "BRANCH_LEQ": Expr.__le__,
    "BRANCH_LT": Expr.__lt__,
    "BRANCH_GTE": Expr.__ge__,
    "BRANCH_GT": Expr.__gt__,
    "BRANCH_EQ": equal,
    "BRANCH_NEQ": lambda value, threshold: negation(equal(value, threshold)),
}


@operator("ai.onnx.ml.TreeEnsemble")
def ensemble(node: Node) -> Typed:
    aggregate, transform = node.integer("aggregate_function", 1), node.integer("post_transform", 0)
    require(0 <= aggregate < len(_AGGREGATES), f"{aggregate} is no aggregate function")
    require(0 <= transform < len(TRANSFORMS), f"{transform} is no transform")
    require(node.input(0).dtype.kind == "f", f"its input cannot be {node.input_type(0)}")
    scores = _scores(node, read_forest(node), node.integer("n_targets"), _AGGREGATES[aggregate])
    return Typed(transformed(scores, TRANSFORMS[transform]), node.input_type(0))


@operator("ai.onnx.ml.TreeEnsembleRegressor")
def regress(node: Node) -> Tensor:
    aggregate = node.choice("aggregate_function", "SUM", "AVERAGE", "MIN", "MAX")
    scores = _scores(node, read_older_forest(node, "target"), node.integer("n_targets"), aggregate)
    return transformed(_shifted(scores, _base_values(node)), transform_of(node))


@operator("ai.onnx.ml.TreeEnsembleClassifier")
def classify(node: Node) -> tuple[Tensor, Tensor]:
    forest, labels = read_older_forest(node, "class"), integers(node, "classlabels_int64s")
    base_values, transform = _base_values(node), transform_of(node)
    if labels.size != 2 or np.unique(forest.targets).size != 1:
        scores = _shifted(_scores(node, forest, labels.size, "SUM"), base_values)
        return best_labels(scores, labels), transformed(scores, transform)
    # Exporters give two classes one score: a forest's probability, or a boosted model's margin.
    forest = replace(forest, targets=np.zeros_like(forest.targets))
    scores = _shifted(_scores(node, forest, 1, "SUM"), base_values[-1:])
    total = 1 if transform == "NONE" and forest.weights.min() >= 0 else 0
    return binary_labels(scores, labels, total / 2), transformed(with_opposite(scores, total), transform)


def _base_values(node: Node) -> Array:
    return listed(node, "base_values", "base_values_as_tensor", default=np.zeros(1))


def _shifted(scores: Tensor, base_values: Array) -> Tensor:
    columns = scores.shape[1]
    require(base_values.size in (1, columns), f"it has {base_values.size} base values for {columns} scores")
    return as_type(elementwise(Expr.__add__, scores, constant(base_values.astype(scores.dtype))), FLOAT)


def _scores(node: Node, forest: Forest, columns: int, aggregate: str) -> Tensor:
    """As samples by targets. A target for which no leaf votes scores 0."""
    require(
        columns > 0 and _all_below(forest.targets, columns), f"a weight is not for one of {columns} targets"
    )
    given = node.input(0).dtype
    x = rows(node, dtype=given if given.kind == "f" else FLOAT)
    op, no_vote, combine = {
        "MIN": ("min", np.inf, np.minimum),
        "MAX": ("max", -np.inf, np.maximum),
    }.get(aggregate, ("add", 0.0, np.add))
    Allowance(forest.weights.nbytes).spend(forest.leaf_count * columns * x.dtype.itemsize)
    votes = np.full((forest.leaf_count, columns), no_vote, x.dtype)
    combine.at(votes, (forest.voters, forest.targets), forest.weights)
    table, leaves, trees = constant(votes, "votes"), _leaves_reached(x, forest), forest.roots.size

    def score(sample: Index, column: Index) -> Expr:
        total = reduce(op, [trees], lambda tree: gather(table, (leaves[sample, tree], column)))
        if op != "add":
            return select(equal(total, no_vote), 0, total)
        return total / trees if aggregate == "AVERAGE" else total

    return compute((x.shape[0], columns), score)


def _leaves_reached(x: Tensor, forest: Forest) -> Tensor:
    """As samples by trees."""
    samples, features = x.shape[0], int(x.shape[1])
    require(_all_below(forest.features, features), f"a node tests a feature that is not among the {features}")
    branches, roots = forest.features.size, _table(forest.roots, np.int32)
    children, passes = _table(forest.children, np.int32), _test(x, forest)

    def descended(places: Tensor) -> Tensor:
        def verdict(sample: Index, tree: Index) -> Expr:
            return passes(sample, places[sample, tree])

        def place_after(sample: Index, tree: Index) -> Expr:
            place = places[sample, tree]
            return select(place < branches, gather(children, (place, verdicts[sample, tree])), place)

        verdicts = compute(places.shape, verdict, "verdicts")
        return compute(places.shape, place_after, "places")

    places: Tensor = compute((samples, roots.size), lambda _, tree: roots[tree])
    for _ in range(forest.depth()):
        places = descended(places)
    return elementwise(lambda place: place - branches, places)


def _test(x: Tensor, forest: Forest) -> Callable[[Index, Expr], Expr]:
    """1 where a sample passes the test at a place, else 0. It spells only the modes that the forest uses."""
    features, modes = _table(forest.features, np.int32), _table(forest.modes, np.int32)
    thresholds, nan_passes = _table(forest.thresholds, x.dtype), _table(forest.nan_passes, np.int32)
    set_numbers = _table(np.cumsum(forest.modes == MODES.index("BRANCH_MEMBER")) - 1, np.int32)
    width = max([1, *map(len, forest.member_sets)])
    sets = [np.pad(each, (0, width - each.size), constant_values=np.nan) for each in forest.member_sets]
    members = _table(np.array(sets), x.dtype)

    def compared(mode: int, value: Expr, place: Expr) -> Expr:
        if MODES[mode] in _COMPARISONS:
            return cast(_COMPARISONS[MODES[mode]](value, take(thresholds, place)), np.int32)
        row = take(set_numbers, place)
        return reduce("max", [width], lambda k: cast(equal(gather(members, (row, k)), value), np.int32))

    def passes(sample: Index, place: Expr) -> Expr:
        value = gather(x, (sample, take(features, place)))
        first, *others = np.unique(forest.modes).tolist()
        verdict = compared(first, value, place)
        for mode in others:
            verdict = select(equal(take(modes, place), mode), compared(mode, value, place), verdict)
        return (
            verdict | select(is_nan(value), take(nan_passes, place), 0)
            if forest.nan_passes.any()
            else verdict
        )

    return passes


def _table(values: Array, dtype: DTypeLike) -> Constant:
    return constant(values.astype(dtype), "forest")


def _all_below(values: Array, limit: int) -> bool:
    return bool(((values >= 0) & (values < limit)).all())
