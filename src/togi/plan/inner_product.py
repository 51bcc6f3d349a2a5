"""Another declaration of an integer sum of products, with half the multiplications (Winograd, 1968).

    a·v + b·w  =  (a + w)·(b + v)  -  a·b  -  v·w

`v·w` is a constant, and `a·b` is shared by all output channels. Where a dot product needs a separate
addition the instruction count stays the same, but many cores have three adders to one multiplier.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from togi.plan.fusion import Stage
from togi.plan.products import find_product
from togi.targets import Target
from togi.tensor import (
    Apply,
    Axis,
    Computed,
    Constant,
    Expr,
    Load,
    Reduce,
    Tensor,
    cast,
    constant,
    evaluate_over,
)
from togi.tensor.traversal import rewrite, substitute

# Below these, computing `a·b` or reading the weights costs more than is saved.
_FEWEST_OUTPUT_CHANNELS = 24
_FEWEST_INPUT_CHANNELS = 16
_FEWEST_PIXELS = 8


def with_paired_factors(stage: Stage, largest: Mapping[Tensor, int | None], target: Target) -> list[Stage]:
    """The stage for `a·b` and then `stage` rewritten; or `stage` alone. `largest` bounds stored tensors."""
    product = find_product(stage)
    if product is None or product.activation.dtype != np.int16 or (channel := product.channel) is None:
        return [stage]
    dot = next(dot for dot in target.dot_products if dot.left == np.int16)
    pixels = tuple(axis for axis in stage.output.axes if axis in product.activation.free_axes)
    pixel_count = int(np.prod([axis.extent for axis in pixels]))
    limit = largest.get(product.source.tensor)
    if (
        dot.accumulates
        or limit is None
        or limit + product.largest_weight > np.iinfo(np.int16).max
        or channel.extent % (2 * dot.group)
        or channel.extent < _FEWEST_INPUT_CHANNELS
        or pixel_count < _FEWEST_PIXELS
        or stage.output.size < _FEWEST_OUTPUT_CHANNELS * pixel_count
    ):
        return [stage]

    half = Axis(channel.extent // 2, channel.name)
    axes = (*product.reduction.axes[:-1], half)
    (a, b), (v, w) = (
        [cast(substitute(factor, {channel: half.index + start}), np.int16) for start in (0, half.extent)]
        for factor in (product.activation, product.weight)
    )

    def summed(left: Expr, right: Expr) -> Expr:
        return Reduce("add", cast(left, np.int32) * cast(right, np.int32), axes, np.dtype(np.int32))

    # It keeps the stage's dimensions, with length 1 for the channels, so that it can be laid out alike.
    own = tuple(axis if axis in pixels else Axis(1, axis.name) for axis in stage.output.axes)
    cross = summed(a, b)
    shared = Computed(
        f"{stage.output.name}/cross", tuple(axis.extent for axis in own), cross.dtype, own, cross
    )
    result = summed(a + w, b + v)

    def corrected(bias: Expr) -> Expr:
        channels = [axis for axis in stage.output.axes if axis in bias.free_axes]
        folded = constant(evaluate_over(channels, bias), "bias")[tuple(axis.index for axis in channels)]
        return result + folded - shared[tuple(axis.index for axis in own)]

    unbiased = corrected(-summed(v, w))

    def rule(node: Expr) -> Expr:
        match node:
            case Apply("add", (left, Load(Constant()) as bias)) if left is unbiased:
                return corrected(bias - summed(v, w))
        return unbiased if node is product.reduction else node

    return [Stage(shared, cross, stage.fused), replace(stage, body=rewrite(stage.body, rule))]
