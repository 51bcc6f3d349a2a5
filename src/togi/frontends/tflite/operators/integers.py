"""Arithmetic on an operator's parameters, written once for constants and for values that come at run time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from togi.errors import UnsupportedError
from togi.frontends.tflite.builder import Attribute, Builder, Result, int64s
from togi.frontends.tflite.records import Tensor
from togi.specs import Array

# ONNX clamps a slice's bounds, so these reach either end of an axis of any length.
PAST_LAST = int(np.iinfo(np.int64).max)
BEFORE_FIRST = int(np.iinfo(np.int64).min)


def rank_of(tensor: Tensor) -> int:
    if tensor.rank is None:
        raise UnsupportedError("on tensors whose rank the file does not record")
    return tensor.rank


@dataclass(frozen=True, eq=False)
class Integers:
    """An int64 tensor, or the result of comparing two. Constants fold, and anything else emits a node."""

    builder: Builder
    operand: Result

    @staticmethod
    def of(builder: Builder, tensor: Tensor) -> "Integers":
        return Integers(builder, builder.indices(tensor))

    @staticmethod
    def shape_of(builder: Builder, tensor: Tensor) -> "Integers":
        """The shape that it has when the model runs, which the file may not know."""
        return Integers(builder, builder.shape(tensor))

    @staticmethod
    def joined(builder: Builder, *parts: "Like") -> "Integers":
        """One vector of these vectors."""
        return _applied(builder, "Concat", lambda *arrays: np.concatenate(arrays), parts, axis=0)

    @property
    def known(self) -> Array | None:
        return self.operand if isinstance(self.operand, np.ndarray) else None

    def __add__(self, other: "Like") -> "Integers":
        return self._apply("Add", np.add, other)

    def __sub__(self, other: "Like") -> "Integers":
        return self._apply("Sub", np.subtract, other)

    def __mul__(self, other: "Like") -> "Integers":
        return self._apply("Mul", np.multiply, other)

    def __floordiv__(self, other: "Like") -> "Integers":
        """For numbers that are not negative, since ONNX rounds toward zero."""
        return self._apply("Div", np.floor_divide, other)

    def __mod__(self, other: "Like") -> "Integers":
        return self._apply("Mod", np.mod, other)

    def __neg__(self) -> "Integers":
        return self._apply("Neg", np.negative)

    def __lt__(self, other: "Like") -> "Integers":
        return self._apply("Less", np.less, other)

    def __and__(self, other: "Integers") -> "Integers":
        return self._apply("And", np.logical_and, other)

    def __getitem__(self, index: "Like | slice") -> "Integers":
        """Along the first axis."""
        if not isinstance(index, slice):
            return self._apply("Gather", lambda array, at: array[at], index)
        return self.between([index.start or 0], [PAST_LAST if index.stop is None else index.stop])

    def between(self, start: "Like", stop: "Like") -> "Integers":
        """A slice whose bounds are vectors of one element."""
        return self._apply("Slice", lambda array, a, b: array[a.item() : b.item()], start, stop)

    def equals(self, other: "Like") -> "Integers":
        return self._apply("Equal", np.equal, other)

    def chooses(self, if_true: "Like", if_false: "Like") -> "Integers":
        return self._apply("Where", np.where, if_true, if_false)

    def at_least(self, other: "Like") -> "Integers":
        return self._apply("Max", np.maximum, other)

    def at_most(self, other: "Like") -> "Integers":
        return self._apply("Min", np.minimum, other)

    def reshaped(self, *shape: int) -> "Integers":
        return self._apply("Reshape", np.reshape, shape)

    def transposed(self) -> "Integers":
        return self._apply("Transpose", np.transpose)

    def along(self, axis: int, rank: int) -> "Integers":
        """A vector, shaped to broadcast along one axis of a tensor of this rank."""
        added = [each for each in range(rank) if each != axis % rank]
        return (
            self._apply("Unsqueeze", lambda array, _: np.expand_dims(array, added), added) if added else self
        )

    def product(self) -> "Integers":
        """Of a vector, as a vector of one element."""
        return self._apply("ReduceProd", lambda array: array.prod(keepdims=True))

    def total(self) -> "Integers":
        return self._apply("ReduceSum", lambda array: array.sum(keepdims=True))

    def distinct(self) -> "Integers":
        return self._apply("Unique", np.unique)

    def counted(self) -> "Integers":
        """The numbers from 0 to under this scalar. Even a constant emits a node, since it may be huge."""
        return Integers(self.builder, self.builder.emit("Range", int64s(0), self.operand, int64s(1)))

    def _apply(self, op_type: str, function: Callable[..., Array], *others: "Like") -> "Integers":
        return _applied(self.builder, op_type, function, (self, *others))


Like = Integers | int | Sequence[int] | Array


def _applied(
    builder: Builder,
    op_type: str,
    function: Callable[..., Array],
    arguments: Sequence[Like],
    **attributes: Attribute,
) -> Integers:
    operands = [
        each.operand if isinstance(each, Integers) else np.asarray(each, np.int64) for each in arguments
    ]
    if not all(isinstance(operand, np.ndarray) for operand in operands):
        return Integers(builder, builder.emit(op_type, *operands, **attributes))
    with np.errstate(divide="ignore"):  # The operator that takes the result refuses it.
        return Integers(builder, np.asarray(function(*operands)))


def filled(builder: Builder, shape: Integers, fill: Array) -> ir.Value:
    return builder.emit("Expand", fill, shape.operand)
