"""How the integers of a `togi` node stand for real numbers, as its attributes say.

scales, zero_points    one of each for every quantised input, in order
y_scale, y_zero_point  those of the output, whose type is `y_type` and which is clamped to `y_range`
rounding               "fast" or "reference"
signed                 whether the file's type is int8, on which the reference average pool and resize depend
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from togi.errors import ModelError
from togi.ops.node import Node, require
from togi.specs import ROUNDINGS, Array, DType
from togi.tensor import Expr, Extent, Tensor, cast, clamp, quantize

# int8 is held as uint8, because the dot-product instructions want one unsigned factor.
ACTIVATION_TYPES = ("uint8", "int16", "uint16")


@dataclass(frozen=True)
class Operand:
    """A quantised input."""

    tensor: Tensor
    scale: float
    zero_point: int

    @property
    def reach(self) -> int:
        """The greatest distance of an element from the zero point."""
        limits = np.iinfo(self.tensor.dtype)
        return max(limits.max - self.zero_point, self.zero_point - limits.min)

    @property
    def is_byte(self) -> bool:
        return self.tensor.dtype.itemsize == 1

    def centred(self, element: Expr, dtype: DTypeLike = np.int32) -> Expr:
        return cast(plus(cast(element, np.int32), -self.zero_point), dtype)


@dataclass(frozen=True)
class Result:
    """The quantised output. Its methods take a count of its steps, and add the zero point and clamp."""

    scale: float
    zero_point: int
    low: int
    high: int
    dtype: DType
    is_fast: bool

    def from_real(self, steps: Expr) -> Expr:
        return quantize(steps, self.zero_point, self.low, self.high, self.dtype)

    def from_whole(self, steps: Expr) -> Expr:
        return cast(clamp(plus(steps, self.zero_point), self.low, self.high), self.dtype)

    def is_coded_as(self, x: Operand) -> bool:
        return (self.scale, self.zero_point, self.dtype) == (x.scale, x.zero_point, x.tensor.dtype)


def operand_of(node: Node, position: int = 0) -> Operand:
    tensor, scales, zero_points = node.input(position), node.reals("scales"), node.integers("zero_points")
    require(tensor.dtype.name in ACTIVATION_TYPES, f"tensor '{tensor.name}' cannot be {tensor.dtype}")
    require(position < len(scales) == len(zero_points), f"tensor '{tensor.name}' has no scale or zero point")
    check_scales(np.array(scales[position]), f"tensor '{tensor.name}'")
    _check_codes([zero_points[position]], tensor.dtype, f"the zero point of tensor '{tensor.name}'")
    return Operand(tensor, scales[position], zero_points[position])


def result_of(node: Node) -> Result:
    scale, zero_point, limits = node.real("y_scale"), node.integer("y_zero_point"), node.integers("y_range")
    dtype = np.dtype(node.choice("y_type", *ACTIVATION_TYPES))
    check_scales(np.array(scale), "its output")
    require(len(limits) == 2 and limits[0] <= limits[1], f"y_range {list(limits)} is not a range")
    _check_codes([zero_point, *limits], dtype, "the zero point and range of its output")
    is_fast = node.choice("rounding", *ROUNDINGS) == "fast"
    return Result(scale, zero_point, limits[0], limits[1], dtype, is_fast)


def are_possible_scales(scales: Array) -> bool:
    return bool(np.all(np.isfinite(scales) & (scales > 0)))


def check_scales(scales: Array, owner: str) -> None:
    if not are_possible_scales(scales):
        wrong = next(scale for scale in scales.flat if not are_possible_scales(scale))
        raise ModelError(f"{owner} has a scale of {float(wrong):g}, but scales must be positive and finite")


def sum_type(bound: Extent) -> DType:
    """The type in which a sum of at most this magnitude is exact."""
    return np.dtype(np.int32 if bound < 2**31 else np.int64)


def plus(value: Expr, offset: float) -> Expr:
    return value + offset if offset else value


def _check_codes(codes: list[int], dtype: DType, description: str) -> None:
    limits = np.iinfo(dtype)
    require(all(limits.min <= code <= limits.max for code in codes), f"{description} must fit in {dtype}")
