"""Operators that make a tensor: given values, one value, or random ones."""

import math
import zlib
from collections.abc import Callable
from functools import partial

import numpy as np
import onnx_ir as ir

from togi.errors import UnsupportedError
from togi.frontends.caffe2.builder import Builder, known
from togi.frontends.caffe2.records import ELEMENT_TYPES, Operator
from togi.frontends.caffe2.workspace import Call, Converter, Result
from togi.frontends.source import DamageError
from togi.limits import MOST_RANK, check_shape
from togi.specs import Array, DType

_MOST_ELEMENTS = 2**31  # Caffe2's own limit


def element_type(number: int) -> DType:
    if number not in ELEMENT_TYPES:
        raise UnsupportedError(f"with the element type {number}")
    return ELEMENT_TYPES[number]


def shaped(op: Operator, values: Array) -> Array:
    shape = _checked(op.integers("shape", []))
    if values.size != math.prod(shape):
        raise DamageError(f"it has {values.size} values for the shape {shape}")
    return values.reshape(shape)


def least_bytes(op: Operator) -> int:
    """Of what an operator of an init net makes, as far as its arguments tell."""
    shape = op.arguments.get("shape")
    is_sized = op.kind.endswith("Fill") and isinstance(shape, np.ndarray) and shape.dtype.kind == "i"
    return abs(math.prod(op.integers("shape")[:MOST_RANK])) if is_sized else 0


def given_bytes(op: Operator) -> Array:
    return shaped(op, np.frombuffer(op.data("values"), np.uint8))


def _given(default_type: int, b: Builder, op: Call) -> Array:
    dtype = element_type(op.integer("dtype", default_type))
    return shaped(op, op.numbers("values", []).astype(dtype, copy=False))


def _constant_fill(b: Builder, op: Call) -> Result:
    value = op.numbers("value", [0.0])
    dtype = element_type(op.integer("dtype", 1 if value.dtype.kind == "f" else 10))
    fill, shape = value.astype(dtype).reshape(()), _shape(b, op)
    if op.workspace.is_initializing and (extents := known(shape)) is not None:
        op.workspace.allowance.spend(math.prod(_checked(extents.tolist())) * dtype.itemsize)
        return np.broadcast_to(fill, extents.tolist())
    return b.full(fill, shape)


def _random(op_type: str, parameters: Callable[[Call, list[int]], dict[str, float]]) -> Converter:
    def convert(b: Builder, op: Call) -> Result:
        shape = _shape(b, op)
        extents = [] if (array := known(shape)) is None else _checked(array.tolist())
        attributes = parameters(op, extents)
        if not op.workspace.is_initializing or array is None:
            return b.emit(f"{op_type}Like", b.full(np.float32(0), shape), **attributes)
        op.workspace.allowance.spend(4 * math.prod(extents))
        # An init net runs once. The blob's name is the seed, so that every compile gets the same weights.
        generator = np.random.default_rng(zlib.crc32(op.outputs[0].encode()))
        draw = generator.normal if op_type == "RandomNormal" else generator.uniform
        first, second = attributes.values()
        return draw(first, second, extents).astype(np.float32)

    return convert


def _gaussian(op: Call, shape: list[int]) -> dict[str, float]:
    return {"mean": op.real("mean", 0), "scale": op.real("std", 1)}


def _uniform(op: Call, shape: list[int]) -> dict[str, float]:
    if len(op.inputs) > 1:
        raise UnsupportedError("with limits that are inputs")
    return {"low": op.real("min", 0), "high": op.real("max", 1)}


def _xavier(op: Call, shape: list[int]) -> dict[str, float]:
    limit = math.sqrt(3 / _fan(shape, without=0))
    return {"low": -limit, "high": limit}


def _msra(op: Call, shape: list[int]) -> dict[str, float]:
    return {"mean": 0.0, "scale": math.sqrt(2 / _fan(shape, without=1))}


def _fan(shape: list[int], without: int) -> int:
    if len(shape) <= without or 0 in shape:
        raise UnsupportedError("without the fixed shape of a layer's weights")
    return math.prod(shape) // shape[without]


def _range(b: Builder, op: Call) -> ir.Value:
    limits: list[ir.Value | int] = [b.reshape(value) for value in op.all_inputs()]
    limits = [0, *limits, 1] if len(limits) == 1 else [*limits, 1]
    return b.emit("Range", *limits[:3])


def _shape(b: Builder, op: Call) -> ir.Value:
    if not op.inputs:
        return b.joined(*_checked(op.integers("shape", [])))
    leading = op.indices(0) if op.flag("input_as_shape") else b.shape(op.input(0))
    return b.joined(leading, *op.integers("extra_shape", []))


def _checked(shape: list[int]) -> list[int]:
    check_shape(shape)
    if min(shape, default=0) < 0 or math.prod(shape) >= _MOST_ELEMENTS:
        raise DamageError(f"no tensor has the shape {shape}")
    return shape


CONVERTERS: dict[str, Converter] = {
    "ConstantFill": _constant_fill,
    "GaussianFill": _random("RandomNormal", _gaussian),
    "GivenTensorBoolFill": partial(_given, 5),
    "GivenTensorByteStringToUInt8Fill": lambda b, op: given_bytes(op),
    "GivenTensorDoubleFill": partial(_given, 13),
    "GivenTensorFill": partial(_given, 1),
    "GivenTensorFp16Fill": partial(_given, 12),
    "GivenTensorInt16Fill": partial(_given, 9),
    "GivenTensorInt64Fill": partial(_given, 10),
    "GivenTensorIntFill": partial(_given, 2),
    "MSRAFill": _random("RandomNormal", _msra),
    "Range": _range,
    "UniformFill": _random("RandomUniform", _uniform),
    "XavierFill": _random("RandomUniform", _xavier),
}
