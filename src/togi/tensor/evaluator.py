"""Evaluates declarations with NumPy. It folds constants, and is the oracle for generated code.

A value is an array with one dimension for each axis in scope, of length 1 where it does not depend on it.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from togi.specs import Array
from togi.tensor.expression import (
    Apply,
    Choice,
    Computed,
    Concatenation,
    Constant,
    Expr,
    Guarded,
    Literal,
    Load,
    Position,
    Reduce,
    Take,
    Tensor,
)
from togi.tensor.extent import Symbol, evaluated
from togi.tensor.index import Atom, Axis, Index, Lookup, Quotient, ravel
from togi.tensor.primitives import REDUCERS, identity, perform
from togi.tensor.procedure import Result
from togi.tensor.traversal import instantiate, loads, reduction_of, substitute, topological_order


def evaluate(
    outputs: Sequence[Tensor],
    inputs: Mapping[Tensor, Array] | None = None,
    symbols: Mapping[Symbol, int] | None = None,
    counts: Mapping[Symbol, Tensor] | None = None,
) -> list[Array]:
    """The values of `outputs`. They may be read-only views of the inputs or of constants.

    `symbols` gives the free dimensions their values, and `counts` is as in a `Program`.
    """
    values, known = dict(inputs or {}), dict(symbols or {})
    for tensor in topological_order(outputs, counts):
        if tensor in values:
            continue
        known |= {s: int(values[counts[s]]) for s in tensor.symbols - known.keys() if counts and s in counts}
        shape = [evaluated(extent, known) for extent in tensor.shape]
        if 0 in shape:
            values[tensor] = np.empty(shape, tensor.dtype)
        elif isinstance(tensor, Constant):
            values[tensor] = tensor.values
        elif isinstance(tensor, Concatenation):
            values[tensor] = np.concatenate([values[part] for part in tensor.parts], tensor.dimension)
        elif isinstance(tensor, Computed):
            instance = instantiate(tensor, known) if tensor.symbols else tensor
            values[tensor] = evaluate_over(*_split_groups(instance), values).reshape(shape)
        elif isinstance(tensor, Result):
            procedure = tensor.procedure
            results = procedure.evaluate([values[operand] for operand in procedure.operands], known)
            values.update(zip(procedure.results, results, strict=True))
    return [values[tensor] for tensor in outputs]


def evaluate_over(axes: Sequence[Axis], expr: Expr, values: Mapping[Tensor, Array] | None = None) -> Array:
    """`expr` at every point of `axes`. `values` holds the tensors that it loads, constants aside."""
    return np.broadcast_to(_Scope(tuple(axes), values or {}).value(expr), [int(axis.extent) for axis in axes])


def factors_of(reduction: Reduce) -> tuple[Expr, ...]:
    """Those of a sum of products, which is evaluated without forming the products. Otherwise none."""
    term = reduction.term
    if reduction.op == "add" and isinstance(term, Apply) and term.op == "mul":
        return term.operands if term.free_axes >= {*reduction.axes} else ()
    return ()


def _split_groups(tensor: Computed) -> tuple[Sequence[Axis], Expr]:
    """Splits an axis that a reduction reads as `axis // size` into the group and the place within it.

    Otherwise a grouped convolution would gather its patches once for each output channel, not for each group.
    """
    reduction = reduction_of(tensor.body)
    indices = [] if reduction is None else [index for load in loads(reduction) for index in load.indices]
    sizes = {a.dividend: a.divisor for index in indices for a, _ in index.terms if isinstance(a, Quotient)}
    axes, values = [], {}
    for axis in tensor.axes:
        size = sizes.get(axis.index)
        if size and axis.extent % size == 0:
            group, member = Axis(axis.extent // size, "group"), Axis(size, "member")
            values[axis] = group.index * size + member.index
            axes += [group, member]
        else:
            axes.append(axis)
    return axes, substitute(tensor.body, values) if values else tensor.body


class _Scope:
    def __init__(self, axes: tuple[Axis, ...], tensors: Mapping[Tensor, Array]) -> None:
        self._axes = axes
        self._tensors = tensors
        self._known: dict[Expr, Array] = {}

    def value(self, expr: Expr) -> Array:
        if expr not in self._known:
            self._known[expr] = self._compute(expr)
        return self._known[expr]

    def _compute(self, expr: Expr) -> Array:
        match expr:
            case Literal():
                return np.full((1,) * len(self._axes), expr.value, expr.dtype)
            case Apply():
                return perform(expr.op, expr.dtype, *map(self.value, expr.operands))
            case Load():
                return self._load(expr)
            case Position():
                return self._index(expr.index)
            case Choice():
                return np.choose(self._index(expr.selector), [self.value(option) for option in expr.options])
            case Take(start, offset):
                position = self._index(start.indices[0]) + self.value(offset)
                table = self._array(start.tensor)
                # Taking from nothing happens under a guard that discards the result.
                return np.asarray(
                    (table if table.size else np.zeros(1, table.dtype)).take(position, mode="clip")
                )
            case Guarded():
                inside = np.array(True)
                for condition in expr.conditions:
                    position = self._index(condition.index)
                    inside = inside & (position >= 0) & (position < int(condition.extent))
                return np.where(inside, self.value(expr.value), self.value(expr.fill))
        assert isinstance(expr, Reduce)
        with np.errstate(all="ignore"):
            return _Scope(self._axes + expr.axes, self._tensors)._reduce(expr)

    def _reduce(self, expr: Reduce) -> Array:
        kept = len(self._axes) - len(expr.axes)
        if factors := factors_of(expr):
            return _contract([self.value(factor) for factor in factors], kept)
        terms = self.value(expr.term)
        terms = np.broadcast_to(terms, (*terms.shape[:kept], *(int(axis.extent) for axis in expr.axes)))
        along, start = tuple(range(kept, terms.ndim)), identity(expr.op, expr.dtype)
        return np.asarray(REDUCERS[expr.op].reduce(terms, along, expr.dtype, initial=start))

    def _array(self, tensor: Tensor) -> Array:
        return tensor.values if isinstance(tensor, Constant) else self._tensors[tensor]

    def _load(self, load: Load) -> Array:
        array = self._array(load.tensor)
        if not array.size:
            array = np.zeros((1,) * array.ndim, array.dtype)
        indices = load.indices
        if not all(index.is_affine for index in indices) and (flat := ravel(indices, array.shape)).is_affine:
            array, indices = array.reshape(-1), (flat,)
        limits = [index.bounds() for index in indices]
        inside = all(low >= 0 and high < n for (low, high), n in zip(limits, array.shape, strict=True))
        if inside and all(index.is_affine for index in indices):
            return self._strided_view(array, indices)
        # Whatever lies outside the tensor is under a guard that discards it.
        return array[tuple(self._index(i).clip(0, n - 1) for i, n in zip(indices, array.shape, strict=True))]

    def _strided_view(self, array: Array, indices: Sequence[Index]) -> Array:
        strides = [
            sum(
                int(index.stride(axis) or 0) * step
                for index, step in zip(indices, array.strides, strict=True)
            )
            for axis in self._axes
        ]
        shape = [
            int(axis.extent) if any(axis in index.axes for index in indices) else 1 for axis in self._axes
        ]
        corner = array[tuple(slice(index.offset, None) for index in indices)] if indices else array
        # Viewed as bytes, because `as_strided` cannot describe every 8-bit float.
        opaque = corner.view(f"V{array.itemsize}")
        return np.lib.stride_tricks.as_strided(opaque, shape, strides, writeable=False).view(array.dtype)

    def _index(self, index: Index) -> Array:
        total = np.full((1,) * len(self._axes), int(index.offset), np.int64)
        for atom, weight in index.terms:
            total = total + self._atom(atom) * int(weight)
        return total

    def _atom(self, atom: Atom) -> Array:
        if isinstance(atom, Axis):
            return np.arange(int(atom.extent)).reshape([-1 if axis is atom else 1 for axis in self._axes])
        if isinstance(atom, Lookup):
            return atom.table.values.take(self._index(atom.position), mode="clip").astype(np.int64)
        dividend = self._index(atom.dividend)
        return np.divmod(dividend, int(atom.divisor))[0 if isinstance(atom, Quotient) else 1]


def _contract(factors: list[Array], kept: int) -> Array:
    """The sum of a product over all but the first `kept` dimensions, without forming the product."""
    shape = np.broadcast_shapes(*(factor.shape for factor in factors))[:kept]
    dtype = factors[0].dtype
    # BLAS has no integer kernels, but float64 is exact for sums of products that fit in 32 bits.
    through_float = dtype == np.int32
    arguments: list[Array | list[int]] = []
    for factor in factors:
        dimensions = [number for number, length in enumerate(factor.shape) if length > 1]
        arguments += [factor.squeeze().astype(np.float64 if through_float else dtype, copy=False), dimensions]
    total = np.einsum(
        *arguments, [number for number, length in enumerate(shape) if length > 1], optimize=True
    )
    return (
        np.asarray(total.astype(np.int64) if through_float else total)
        .astype(dtype, copy=False)
        .reshape(shape)
    )
