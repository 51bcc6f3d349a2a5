"""Chooses the type in which each quantised tensor is stored, to suit the instructions that will read it.

The values stay 8-bit. A dense product wants them as its dot-product instruction takes them, with channels
side by side. A depthwise one has no neighbours to sum, and is fastest as multiply-adds of floats, which are
exact below 2**24. Widening once in the producer's epilogue is cheaper than at every read.
"""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from togi.plan.fusion import Fusion, Stage
from togi.plan.products import IntegerProduct, find_product, sum_of_products
from togi.specs import DType
from togi.targets import Target
from togi.tensor import (
    Apply,
    Computed,
    Constant,
    Expr,
    Guarded,
    Literal,
    Load,
    Reduce,
    Tensor,
    apply,
    cast,
    compute,
    constant,
    guarded,
)
from togi.tensor.traversal import rewrite, taken_from

_FLOAT = np.dtype(np.float32)
_EXACT_IN_FLOAT = 2**24


@dataclass(frozen=True)
class _Container:
    dtype: DType
    innermost: tuple[int, ...] = ()


def choose_containers(fusion: Fusion, target: Target) -> Fusion:
    products = {stage.output: product for stage in fusion.stages if (product := find_product(stage))}
    wishes = {output: wish for output, product in products.items() if (wish := _wish(product, target))}
    wanted: dict[Tensor, set[_Container]] = defaultdict(set)
    for output, wish in wishes.items():
        wanted[products[output].source.tensor].add(wish)

    fixed = {
        *fusion.slots,
        *fusion.dense,
        *(load.tensor for s in fusion.stages for load in taken_from(s.body)),
    }
    stored: dict[Tensor, Tensor] = {}
    copies: dict[tuple[Tensor, _Container], Tensor] = {}
    stages: list[Stage] = []
    for stage in fusion.stages:
        body, output = stage.body, stage.output
        if output in wishes:
            product, wish = products[output], wishes[output]
            source = product.source.tensor
            if product.is_dense and (source, wish) not in copies:
                stages.append(_held_in(wish, _copy(source, stored)))
                copies[source, wish] = stages[-1].output
            body = _reading_from(copies.get((source, wish), stored.get(source, source)), wish, product, body)
        stage = replace(stage, body=rewrite(_redirected(body, stored), _quantized_to_float))
        if len(wanted[output]) == 1 and output not in fixed:
            (wish,) = wanted[output]
            stage = _held_in(wish, stage)
            stored[output] = copies[output, wish] = stage.output
        stages.append(stage)
    return replace(fusion, stages=tuple(stages))


def _wish(product: IntegerProduct, target: Target) -> _Container | None:
    source, channel = product.source, product.channel
    exact = source.dtype.itemsize == 1 and product.largest_sum(255) < _EXACT_IN_FLOAT
    if not target.core.l2_bytes:
        return None  # Without a cache there is little memory, and nothing is widened.
    dot = next((dot for dot in target.dot_products if dot.takes(source.dtype, product.weight.dtype)), None)
    if not (product.is_dense and channel and dot):
        return _Container(_FLOAT) if exact else None
    # With few channels, part of each group is wasted.
    if dot.accumulates or channel.extent >= 2 * dot.group or not (exact and target.fused_multiply_add):
        return _Container(
            dot.left, (next(d for d, index in enumerate(source.indices) if channel in index.axes),)
        )
    return _Container(_FLOAT)


def _copy(source: Tensor, stored: dict[Tensor, Tensor]) -> Stage:
    copy = compute(source.shape, lambda *i: source[i], f"{source.name}/widened")
    return Stage(copy, _redirected(copy.body, stored), ())


def _held_in(container: _Container, stage: Stage) -> Stage:
    old, body = stage.output, cast(stage.body, container.dtype)
    return replace(
        stage,
        output=Computed(old.name, old.shape, container.dtype, old.axes, body),
        body=body,
        innermost=stage.innermost or container.innermost,
        largest=255 if old.dtype.itemsize == 1 else stage.largest,
    )


def _reading_from(tensor: Tensor, container: _Container, product: IntegerProduct, body: Expr) -> Expr:
    """`body`, with its sum in the container's type and its activations read from `tensor`."""

    def widened(node: Expr) -> Expr:
        if isinstance(node, Guarded):
            return guarded(node.conditions, widened(node.value), node.fill.value)
        return cast(tensor[product.source.indices], container.dtype)

    activation, axes = widened(product.activation), product.reduction.axes
    if container.dtype != _FLOAT:
        weight = cast(product.weight, np.int16) if container.dtype == np.int16 else product.weight
        total = sum_of_products(activation, weight, axes)
        return rewrite(body, lambda node: total if node is product.reduction else node)

    total = Reduce("add", activation * _as_floats(product.weight), axes, _FLOAT)
    whole = cast(total, np.int32)
    room = _EXACT_IN_FLOAT - product.largest_sum(255)

    def rule(node: Expr) -> Expr:
        match node:
            case Apply("add", (left, Load(Constant() as bias) as right)) if left is whole:
                if np.abs(bias.values.astype(np.int64)).max() < room:
                    return cast(total + _as_floats(right), np.int32)
            case Apply("cast", (Apply("cast", (value,)) as rounded,)) if node.dtype == _FLOAT:
                if rounded is whole or (isinstance(value, Apply) and value.operands[0] is total):
                    return value
        return whole if node is product.reduction else node

    return rewrite(body, rule)


def _as_floats(load: Load) -> Expr:
    assert isinstance(load.tensor, Constant)
    return constant(load.tensor.values.astype(_FLOAT), load.tensor.name)[load.indices]


def _redirected(body: Expr, stored: dict[Tensor, Tensor]) -> Expr:
    """`body`, reading each tensor from its container. A conversion back and on again becomes a single one."""
    narrowed: dict[Expr, Expr] = {}

    def rule(node: Expr) -> Expr:
        if isinstance(node, Load) and node.tensor in stored:
            wide = stored[node.tensor][node.indices]
            narrowed[result := cast(wide, node.dtype)] = wide
            return result
        if isinstance(node, Apply) and node.op == "cast" and np.can_cast(node.operands[0].dtype, node.dtype):
            return cast(narrowed.get(node.operands[0], node.operands[0]), node.dtype)
        return node

    return rewrite(body, rule)


def _quantized_to_float(node: Expr) -> Expr:
    """Where a fused operator takes a quantised result as a float again, it need never be an integer."""
    if not (isinstance(node, Apply) and node.op == "cast" and node.dtype == _FLOAT):
        return node
    match whole := node.operands[0]:
        case Apply("quantize", operands):
            return apply("quantize", *operands, dtype=_FLOAT)
        case Apply("add", (Apply("quantize", (real, *limits)), Literal(shift))):
            if whole.dtype == np.int32 and abs(shift) < 2**16:
                return apply("quantize", real, *(limit + shift for limit in limits), dtype=_FLOAT)
    return node
