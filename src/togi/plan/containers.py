"""Chooses the type in which each quantised tensor is stored, to suit the instructions that will read it.

The values stay 8-bit. A dense product wants them as its dot-product instruction takes them, with channels
side by side. A depthwise one has no neighbours to sum, and is fastest as multiply-adds of floats, which are
exact below 2**24. Widening once in the producer's epilogue is cheaper than at every read.

A scalar core with an FPU sums dense products as floats too. A microcontroller keeps bytes.
"""

from collections import defaultdict
from dataclasses import dataclass, field, replace

import numpy as np

from togi.plan.folding import precomputed
from togi.plan.fusion import Fusion, Stage
from togi.plan.products import IntegerProduct, find_product, sum_of_products, with_corrected_sum
from togi.plan.tables import with_tables
from togi.specs import DType
from togi.targets import DotProduct, Form, Target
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
from togi.tensor.traversal import replaced, rewrite, taken_from

_FLOAT = np.dtype(np.float32)
_SIGNED = np.dtype(np.int8)
_EXACT_IN_FLOAT = 2**24
_SHIFT = 128
# Widening weights in the loop costs about 4%, and fetching twice the bytes costs more with 49 uses.
_USES_OF_WIDE_WEIGHTS = 100


@dataclass(frozen=True)
class _Container:
    dtype: DType
    innermost: tuple[int, ...] = ()
    wide_weights: bool = field(default=False, compare=False)
    """Whether the weights are stored in its type too, and not widened as they are read."""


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
    return replace(fusion, stages=tuple(map(with_tables, stages) if target.lanes == 1 else stages))


def _wish(product: IntegerProduct, target: Target) -> _Container | None:
    source, channel = product.source, product.channel
    # Without a cache there is little memory, and nothing is widened.
    widest = 4 if target.core.has_caches else source.dtype.itemsize
    exact = (
        widest == 4
        and target.has_fpu
        and source.dtype.itemsize == 1
        and product.largest_sum(255) < _EXACT_IN_FLOAT
    )
    dot = next((d for d in target.dot_products if d.left.itemsize <= widest and _suits(d, product)), None)
    if not (channel and dot):
        return _Container(_FLOAT) if exact else None
    # With few channels, part of each group is wasted.
    if exact and target.fused_multiply_add and not dot.accumulates and channel.extent < 2 * dot.group:
        return _Container(_FLOAT)
    if not target.core.has_caches and dot.left == source.dtype:
        return None
    innermost = next(d for d, index in enumerate(source.indices) if channel in index.axes)
    reused = dot.right == np.int16 and product.uses >= _USES_OF_WIDE_WEIGHTS
    return _Container(dot.left, (innermost,), dot.form is Form.WIDENING or reused)


def _suits(dot: DotProduct, product: IntegerProduct) -> bool:
    source = _SIGNED if _is_shifted(product.source.dtype, dot.left) else product.source.dtype
    channel = product.channel if product.is_dense else None
    return channel is not None and dot.takes(source, product.weight.dtype) and dot.suits(channel.length)


def _is_shifted(values: DType, container: DType) -> bool:
    """Unsigned bytes are held in signed ones less 128, for instructions that take no others."""
    return values == np.uint8 and container == _SIGNED


def _contained(value: Expr, container: DType) -> Expr:
    return cast(value ^ _SHIFT if _is_shifted(value.dtype, container) else value, container)


def _copy(source: Tensor, stored: dict[Tensor, Tensor]) -> Stage:
    copy = compute(source.shape, lambda *i: source[i], f"{source.name}/widened")
    return Stage(copy, _redirected(copy.body, stored), ())


def _held_in(container: _Container, stage: Stage) -> Stage:
    old, body = stage.output, _contained(stage.body, container.dtype)
    return replace(
        stage,
        output=Computed(old.name, old.shape, container.dtype, old.axes, body),
        body=body,
        innermost=stage.innermost or container.innermost,
        largest=255 if old.dtype.itemsize == 1 else stage.largest,
    )


def _reading_from(tensor: Tensor, container: _Container, product: IntegerProduct, body: Expr) -> Expr:
    """`body`, with its sum in the container's type and its activations read from `tensor`."""
    shift = _SHIFT * _is_shifted(product.source.dtype, container.dtype)

    def widened(node: Expr) -> Expr:
        if isinstance(node, Guarded):
            return guarded(node.conditions, widened(node.value), node.fill.value - shift)
        return _contained(tensor[product.source.indices], container.dtype)

    activation, axes = widened(product.activation), product.reduction.axes
    if container.dtype != _FLOAT:
        weight = cast(product.weight, np.int16) if container.dtype == np.int16 else product.weight
        weight = _stored_as(container.dtype, product.weight) if container.wide_weights else weight
        total = sum_of_products(activation, weight, axes)
        if shift:
            owed = Reduce("add", cast(weight, np.int32) * shift, axes, total.dtype)
            return with_corrected_sum(body, product.reduction, lambda bias: total + precomputed(bias), owed)
        return replaced(body, product.reduction, total)

    total = Reduce("add", activation * _stored_as(_FLOAT, product.weight), axes, _FLOAT)
    whole = cast(total, np.int32)
    room = _EXACT_IN_FLOAT - product.largest_sum(255)

    def rule(node: Expr) -> Expr:
        match node:
            case Apply("add", (left, Load(Constant() as bias) as right)) if left is whole:
                if np.abs(bias.values.astype(np.int64)).max() < room:
                    return cast(total + _stored_as(_FLOAT, right), np.int32)
            case Apply("cast", (Apply("cast", (value,)) as rounded,)) if node.dtype == _FLOAT:
                if rounded is whole or (isinstance(value, Apply) and value.operands[0] is total):
                    return value
        return whole if node is product.reduction else node

    return rewrite(body, rule)


def _stored_as(dtype: DType, load: Load) -> Expr:
    assert isinstance(load.tensor, Constant)
    return constant(load.tensor.values.astype(dtype), load.tensor.name)[load.indices]


def _redirected(body: Expr, stored: dict[Tensor, Tensor]) -> Expr:
    """`body`, reading each tensor from its container. A conversion back and on again becomes a single one."""
    narrowed: dict[Expr, Expr] = {}

    def rule(node: Expr) -> Expr:
        if isinstance(node, Load) and node.tensor in stored:
            wide = stored[node.tensor][node.indices]
            if _is_shifted(node.dtype, wide.dtype):
                return cast(wide, node.dtype) ^ _SHIFT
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
