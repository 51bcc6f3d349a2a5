"""Operators whose results are known at compile time, or follow from shapes alone."""

import math

import numpy as np

from togi.limits import check_table
from togi.ops.functions import is_integer
from togi.ops.node import Node, Typed, require
from togi.ops.patterns import broadcast
from togi.ops.registry import operator
from togi.ops.shapes import checked_shape, numbers
from togi.specs import DType
from togi.tensor import Constant, Extent, Tensor, cast, compute, constant, lengths, position
from togi.tensor.extent import larger, symbols_of
from togi.tensor.shape_logic import Ratios, whole_number


@operator("Constant")
def constant_(node: Node) -> Tensor:
    require(len(node.attributes) == 1, "it must have exactly one value")
    match next(iter(node.attributes)):
        case "value_int" as name:
            return constant(np.int64(node.integer(name)))
        case "value_ints" as name:
            return constant(np.array(node.integers(name), np.int64))
        case "value_float" as name:
            return constant(np.float32(node.real(name)))
        case "value_floats" as name:
            return constant(np.array(node.reals(name), np.float32))
        case name:
            return constant(node.array(name))


@operator("ConstantOfShape")
def constant_of_shape(node: Node) -> Typed:
    value = node.array("value", np.zeros(1, np.float32))
    require(value.size == 1, "attribute 'value' must hold one element")
    shape, fill = checked_shape(node.known_extents(0)), Typed.of(constant(value.reshape(())))
    if symbols_of(*shape):
        return Typed(compute(shape, lambda *at: broadcast(fill.tensor, at)), fill.dtype)
    assert isinstance(fill.tensor, Constant)
    return Typed(constant(np.broadcast_to(fill.tensor.values, numbers(shape))), fill.dtype)


@operator("Range")
def range_(node: Node) -> Tensor:
    dtype = node.input(0).dtype
    if is_integer(dtype):
        return _whole_range(dtype, *map(node.known_extent, range(3)))
    if any(isinstance(x, Ratios) for x in node.inputs):
        wholes = [whole for whole in map(whole_number, node.all_inputs()) if whole is not None]
        if len(wholes) == 3:
            return _whole_range(dtype, *wholes)
    start, limit, step = (node.known_scalar(number).item() for number in range(3))
    require(step != 0 and all(map(math.isfinite, (start, limit, step))), "the range has no end")
    count = max(math.ceil(min((limit - start) / step, np.iinfo(np.int64).max)), 0)
    check_table(count)
    return constant((start + np.arange(count) * step).astype(dtype))


@operator("Shape")
def shape(node: Node) -> Tensor:
    x = node.input(0)
    return lengths(x.shape[node.integer("start", 0) : node.integer("end", x.rank)])


@operator("Size")
def size(node: Node) -> Tensor:
    return lengths(np.array(node.input(0).size, object))


def _whole_range(dtype: DType, start: Extent, limit: Extent, step: Extent) -> Tensor:
    step = int(step)
    require(step != 0, "the range has no end")
    shape = checked_shape([larger(-((start - limit) // step), 0)])
    return compute(shape, lambda at: cast(position(at * step + start), dtype))
