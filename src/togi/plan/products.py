"""Recognises a sum of integer products: the heart of a quantised convolution or matrix product."""

from dataclasses import dataclass

import numpy as np

from togi.plan.fusion import Stage
from togi.tensor import Apply, Axis, Constant, Expr, Guarded, Load, Reduce, evaluate_over
from togi.tensor.traversal import reduction_of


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
    def largest_weight(self) -> int:
        assert isinstance(self.weight.tensor, Constant)
        return max(int(self.weight.tensor.values.max()), -int(self.weight.tensor.values.min()))

    def largest_sum(self, largest_activation: int) -> int:
        """A bound on every partial sum."""
        kept = [axis for axis in self.weight.free_axes if axis not in self.reduction.axes]
        weights = np.abs(evaluate_over([*kept, *self.reduction.axes], self.weight).astype(np.int32))
        sums = weights.sum(axis=tuple(range(len(kept), weights.ndim)), dtype=np.int64)
        return int(sums.max()) * largest_activation


def narrow_factors(term: Expr) -> tuple[Expr, Expr] | None:
    """`a` and `b`, if `term` is `int32(a) * int32(b)` for narrower integers."""
    if not (isinstance(term, Apply) and term.op == "mul" and term.dtype == np.int32):
        return None
    factors = [f.operands[0] for f in term.operands if isinstance(f, Apply) and f.op == "cast"]
    if len(factors) == 2 and all(f.dtype in (np.uint8, np.int8, np.int16) for f in factors):
        return factors[0], factors[1]
    return None


def find_product(stage: Stage) -> IntegerProduct | None:
    reduction = reduction_of(stage.body)
    if reduction is None or reduction.op != "add" or not (factors := narrow_factors(reduction.term)):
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
    if not (isinstance(source, Load) and isinstance(weight, Load) and isinstance(weight.tensor, Constant)):
        return None
    return (
        None if isinstance(source.tensor, Constant) else IntegerProduct(reduction, activation, source, weight)
    )
