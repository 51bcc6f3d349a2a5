"""Recognises a sum of integer products: the heart of a quantised convolution or matrix product."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import DTypeLike

from togi.plan.fusion import Stage
from togi.tensor import Apply, Axis, Constant, Expr, Guarded, Load, Reduce, cast, constant, evaluate_over
from togi.tensor.extent import typical
from togi.tensor.traversal import is_constant, reduction_of, rewrite


@dataclass(frozen=True)
class IntegerProduct:
    """`sum(int32(activation) * int32(weight))`, where the activation is a load, perhaps padded."""

    reduction: Reduce
    activation: Expr
    source: Load
    weight: Load

    @property
    def is_dense(self) -> bool:
        """Whether several outputs share each activation, as they do not in a depthwise convolution."""
        return not self.weight.free_axes - set(self.reduction.axes) <= self.activation.free_axes

    @property
    def channel(self) -> Axis | None:
        """The reduction axis along which a dot product may take neighbours: one that padding does not cut."""
        axis, node = self.reduction.axes[-1], self.activation
        while isinstance(node, Guarded):
            if any(axis in condition.index.axes for condition in node.conditions):
                return None
            node = node.value
        strides = [index.stride(axis) for index in self.source.indices if axis in index.axes]
        return axis if strides == [1] else None

    @property
    def uses(self) -> int:
        """Of each weight, in one inference."""
        pixels = self.activation.free_axes - self.weight.free_axes - set(self.reduction.axes)
        return math.prod(typical(axis.extent) for axis in pixels)

    @property
    def largest_weight(self) -> int:
        assert isinstance(self.weight.tensor, Constant)
        return max(int(self.weight.tensor.values.max()), -int(self.weight.tensor.values.min()))

    def largest_sum(self, largest_activation: int) -> int:
        """A bound on every partial sum."""
        kept = [axis for axis in self.weight.free_axes if axis not in self.reduction.axes]
        weights = evaluate_over([*kept, *self.reduction.axes], self.weight).astype(np.int32)
        along = tuple(range(len(kept), weights.ndim))
        magnitudes = np.abs(weights).sum(axis=along, dtype=np.int64)
        if self.source.dtype.kind == "u":
            # The products with positive weights and those with negative ones cannot add up.
            magnitudes = (magnitudes + np.abs(weights.sum(axis=along, dtype=np.int64))) // 2
        return int(magnitudes.max()) * largest_activation


def sum_of_products(left: Expr, right: Expr, axes: tuple[Axis, ...]) -> Reduce:
    """The form that `find_product` recognises."""
    return Reduce("add", cast(left, np.int32) * cast(right, np.int32), axes, np.dtype(np.int32))


def with_corrected_sum(body: Expr, reduction: Reduce, corrected: Callable[[Expr], Expr], owed: Expr) -> Expr:
    """`body` with `corrected(owed)` for its sum. A constant bias that follows is added to what is owed."""
    unbiased = corrected(owed)

    def rule(node: Expr) -> Expr:
        match node:
            case Apply("add", (left, Load() as bias)) if left is unbiased and is_constant(bias):
                return corrected(bias + owed)
        return unbiased if node is reduction else node

    return rewrite(body, rule)


def narrow_factors(term: Expr, dtype: DTypeLike = np.int32) -> tuple[Expr, Expr] | None:
    """`a` and `b`, if `term` is `int32(a) * int32(b)` for narrower integers."""
    if not (isinstance(term, Apply) and term.op == "mul" and term.dtype == dtype):
        return None
    factors = [f.operands[0] for f in term.operands if isinstance(f, Apply) and f.op == "cast"]
    if len(factors) == 2 and all(f.dtype in (np.uint8, np.int8, np.int16) for f in factors):
        return factors[0], factors[1]
    return None


def find_product(stage: Stage, dtype: DTypeLike = np.int32) -> IntegerProduct | None:
    reduction = reduction_of(stage.body)
    if reduction is None or reduction.op != "add" or not (factors := narrow_factors(reduction.term, dtype)):
        return None
    source, weight = activation, _ = factors
    while isinstance(source, Guarded):
        source = source.value
    while (
        isinstance(weight, Apply)
        and weight.op == "cast"
        and np.can_cast(weight.operands[0].dtype, weight.dtype)
    ):
        weight = weight.operands[0]
    if not (isinstance(source, Load) and isinstance(weight, Load) and is_constant(weight)):
        return None
    return (
        None if isinstance(source.tensor, Constant) else IntegerProduct(reduction, activation, source, weight)
    )


def with_narrow_sum(stage: Stage, vectors_of_doubles: bool) -> Stage:
    """Sums in 32 bits what is declared in 64, if the weights prove that it fits.

    A quantiser gives a dead channel a bias near the limit of 32 bits, and that alone widens the declaration.
    """
    product = find_product(stage, np.int64)
    if product is None or product.largest_sum(256**product.activation.dtype.itemsize) >= 2**31:
        return stage
    narrow = sum_of_products(product.activation, product.weight, product.reduction.axes)
    total = cast(narrow, np.int64)

    def rule(node: Expr) -> Expr:
        match node:
            case Apply("cast", (Apply("add", (left, Load(Constant() as bias) as right)),)) if left is total:
                # Few vector units convert 64-bit integers. A double holds this sum exactly.
                doubles = vectors_of_doubles and np.abs(bias.values).max() < 2**52
                if doubles and node.dtype.kind == "f":
                    wide = constant(bias.values.astype(np.float64), bias.name)[right.indices]
                    return cast(cast(narrow, np.float64) + wide, node.dtype)
        return total if node is product.reduction else node

    return replace(stage, body=rewrite(stage.body, rule))
