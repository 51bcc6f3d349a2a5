"""Another declaration of an integer sum of products, with half the multiplications (Winograd, 1968).

    a·v + b·w  =  (a + w)·(b + v)  -  a·b  -  v·w

`v·w` is a constant, and `a·b` is shared by all output channels. Where a dot product needs a separate
addition the instruction count stays the same, which gains on a core with three adders to one multiplier.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from togi.plan.algorithms import Algorithm, Algorithms
from togi.plan.folding import precomputed
from togi.plan.fusion import Stage
from togi.plan.products import IntegerProduct, find_product, sum_of_products, with_corrected_sum
from togi.targets import Target
from togi.tensor import (
    Axis,
    Computed,
    Expr,
    Tensor,
    cast,
)
from togi.tensor.traversal import substitute

# Below these, computing `a·b` or reading the weights costs more than is saved.
_FEWEST_OUTPUT_CHANNELS = 24
_FEWEST_INPUT_CHANNELS = 16
_FEWEST_PIXELS = 8
# With two multipliers the loop gains a tenth, which repays a further kernel only in a product this large.
_LARGE = 128


def paired_factors(stage: Stage, largest: Mapping[Tensor, int | None], target: Target) -> Algorithms:
    """`largest` bounds stored tensors."""
    product = find_product(stage)
    if product is None or product.activation.dtype != np.int16 or (channel := product.channel) is None:
        return
    dot = next((dot for dot in target.dot_products if dot.left == np.int16), None)
    pixels = tuple(axis for axis in stage.output.axes if axis in product.activation.free_axes)
    pixel_count = math.prod(axis.length for axis in pixels)
    limit = largest.get(product.source.tensor)
    if (
        dot is None
        or dot.accumulates
        or limit is None
        or limit + product.largest_weight > np.iinfo(np.int16).max
        or channel.extent % (2 * dot.group)
        or channel.extent < _FEWEST_INPUT_CHANNELS
        or pixel_count < _FEWEST_PIXELS
        or math.prod(axis.length for axis in stage.output.axes) < _FEWEST_OUTPUT_CHANNELS * pixel_count
    ):
        return
    large = len(product.reduction.axes) == 1 and min(channel.extent, product.uses) >= _LARGE
    declare = partial(_declare, stage, product, channel, pixels)
    yield Algorithm("paired", declare, favoured=large or target.core.integer_multipliers == 1)


def _declare(stage: Stage, product: IntegerProduct, channel: Axis, pixels: tuple[Axis, ...]) -> list[Stage]:
    """The stage for `a·b`, and then `stage` rewritten."""
    half = Axis(channel.extent // 2, channel.name)
    axes = (*product.reduction.axes[:-1], half)
    (a, b), (v, w) = (
        [cast(substitute(factor, {channel: half.index + start}), np.int16) for start in (0, half.extent)]
        for factor in (product.activation, product.weight)
    )

    # It keeps the stage's dimensions, with length 1 for the channels, so that it can be laid out alike.
    own = tuple(axis if axis in pixels else Axis(1, axis.name) for axis in stage.output.axes)
    cross = sum_of_products(a, b, axes)
    shared = Computed(
        f"{stage.output.name}/cross", tuple(axis.extent for axis in own), cross.dtype, own, cross
    )
    result = sum_of_products(a + w, b + v, axes)
    weight_products = precomputed(sum_of_products(v, w, axes))

    def corrected(bias: Expr) -> Expr:
        return result + precomputed(bias) - shared[tuple(axis.index for axis in own)]

    body = with_corrected_sum(stage.body, product.reduction, corrected, -weight_products)
    return [Stage(shared, cross, stage.fused), replace(stage, body=body)]
