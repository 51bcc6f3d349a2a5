"""Operators whose results are known at compile time."""

import math

import numpy as np

from togi.ops.functions import is_integer
from togi.ops.node import Node, require
from togi.ops.registry import operator
from togi.ops.shapes import checked_shape
from togi.tensor import Tensor, constant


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
def constant_of_shape(node: Node) -> Tensor:
    value = node.array("value", np.zeros(1, np.float32))
    require(value.size == 1, "attribute 'value' must hold one element")
    return constant(np.broadcast_to(value.reshape(()), checked_shape(node.known_integers(0))))


@operator("Range")
def range_(node: Node) -> Tensor:
    dtype = node.input(0).dtype
    start, limit, step = (node.known_scalar(position).item() for position in range(3))
    require(step != 0 and all(map(math.isfinite, (start, limit, step))), "the range has no end")
    if is_integer(dtype):
        count = -((start - limit) // step)
    else:
        count = math.ceil(min((limit - start) / step, np.iinfo(np.int64).max))
    (count,) = checked_shape([max(count, 0)])
    return constant((start + np.arange(count) * step).astype(dtype))


@operator("Shape")
def shape(node: Node) -> Tensor:
    x = node.input(0)
    return constant(np.array(x.shape[node.integer("start", 0) : node.integer("end", x.rank)], np.int64))


@operator("Size")
def size(node: Node) -> Tensor:
    return constant(np.int64(node.input(0).size))
