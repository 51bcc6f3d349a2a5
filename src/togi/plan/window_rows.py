"""Another declaration of a quantised convolution with very few channels, such as a network's first.

A dot product takes neighbours in memory, and three colours make poor groups. In a copy of the input that has
its padding and its channels last, a whole row of the window is one run.
"""

import math
from dataclasses import replace
from functools import partial

from togi.plan.algorithms import Algorithm, Algorithms
from togi.plan.fusion import Stage
from togi.plan.products import IntegerProduct, find_product, sum_of_products
from togi.targets import Target
from togi.tensor import Axis, Expr, Guarded, Index, compute, constant, evaluate_over, guarded
from togi.tensor.traversal import replaced, substitute

_MOST_CHANNELS = 3
# A shorter sum gains no more than the copy costs.
_FEWEST_TERMS = 32


def window_rows(stage: Stage, target: Target) -> Algorithms:
    product = find_product(stage)
    grouping = any(dot.group > 1 and not dot.is_scalar for dot in target.dot_products)
    if not (product and product.is_dense and grouping and target.core.has_caches):
        return
    guard = product.activation
    if product.source is not (guard.value if isinstance(guard, Guarded) else guard):
        return
    indices, reduced = product.source.indices, product.reduction.axes
    channels = [axis for axis in reduced if axis.index in indices]
    slides = [(d, taps) for d, index in enumerate(indices) if (taps := _sliding_taps(index, reduced))]
    if not slides or len(channels) > 1 or any(axis.length > _MOST_CHANNELS for axis in channels):
        return
    (dimension, tap), channel = slides[-1], channels[0] if channels else Axis(1, "channel")
    own = indices[dimension].axes | {channel}
    others = [index for d, index in enumerate(indices) if d != dimension and index != channel.index]
    conditions = [c.index for c in guard.conditions] if isinstance(guard, Guarded) else []
    separate = all(index.axes.isdisjoint(own) for index in others) and all(
        index.axes.isdisjoint(own) or index.terms == indices[dimension].terms for index in conditions
    )
    if separate and all(isinstance(axis.extent, int) for axis in own):
        declare = partial(_declare, stage, product, dimension, tap, channel)
        terms = math.prod(axis.length for axis in reduced)
        yield Algorithm("rows", declare, terms >= _FEWEST_TERMS and tap.length * channel.length > 3)


def _sliding_taps(index: Index, reduced: tuple[Axis, ...]) -> Axis | None:
    """The axis `k`, if the index is `stride * i + k + offset`."""
    taps = index.axes.intersection(reduced)
    strides = [index.stride(axis) for axis in index.axes - taps]
    slides = len(strides) == 1 and isinstance(strides[0], int) and strides[0] > 0
    return next((tap for tap in taps if slides and len(taps) == 1 and index.stride(tap) == 1), None)


def _declare(stage: Stage, product: IntegerProduct, dimension: int, tap: Axis, channel: Axis) -> list[Stage]:
    source, guard, depth = product.source, product.activation, channel.length
    sliding = source.indices[dimension]
    first, last = sliding.bounds()
    conditions, fill = (guard.conditions, guard.fill.value) if isinstance(guard, Guarded) else ((), 0)
    kept = [d for d, index in enumerate(source.indices) if d != dimension and index != channel.index]

    def element(*at: Index) -> Expr:
        *outer, place = at
        values = dict.fromkeys(sliding.axes, Index()) | {tap: place // depth, channel: place % depth}
        indices = [index.substitute(values) for index in source.indices]
        for d, index in zip(kept, outer, strict=True):
            indices[d] = index
        padding = (replace(c, index=c.index.substitute(values)) for c in conditions if tap in c.index.axes)
        return guarded(padding, source.tensor[tuple(indices)], fill)

    shape = [*(source.tensor.shape[d] for d in kept), (last - first + 1) * depth]
    rows = compute(shape, element, f"{source.tensor.name}/rows")
    run = Axis(tap.length * depth, tap.name)
    start = (sliding - tap.index - first) * depth
    activation = rows[(*(source.indices[d] for d in kept), start + run.index)]
    activation = guarded((c for c in conditions if tap not in c.index.axes), activation, fill)

    merged = substitute(product.weight, {tap: run.index // depth, channel: run.index % depth})
    axes = [
        *(axis for axis in (*stage.output.axes, *product.reduction.axes) if axis in merged.free_axes),
        run,
    ]
    weights = constant(evaluate_over(axes, merged), product.weight.tensor.name)
    reduced = (*(axis for axis in product.reduction.axes if axis not in (tap, channel)), run)
    total = sum_of_products(activation, weights[tuple(axis.index for axis in axes)], reduced)
    return [
        Stage(rows, rows.body, stage.fused, tuple(range(rows.rank))),
        replace(stage, body=replaced(stage.body, product.reduction, total)),
    ]
