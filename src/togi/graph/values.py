"""Reads the graph's inputs, weights and attributes into the terms that operators use."""

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from togi.errors import InputError, ModelError, UnsupportedError
from togi.limits import check_shape
from togi.ops import Attribute
from togi.ops.narrow import storage_type
from togi.specs import Array, DType
from togi.tensor import Placeholder, placeholder
from togi.tensor.extent import Extent

_NOT_REAL_NUMBERS = frozenset({ir.DataType.STRING, ir.DataType.COMPLEX64, ir.DataType.COMPLEX128})


def placeholder_for(value: ir.Value, shape: Sequence[Extent] | None) -> Placeholder:
    """Without a `shape`, the input must declare a fixed one. One of a narrow type arrives as its bits."""
    if value.type is None or value.type.dtype == ir.DataType.UNDEFINED:
        raise ModelError(f"Input '{value.name}' has no element type. Export the model again with one.")
    if not isinstance(value.type, ir.TensorType) or value.type.dtype in _NOT_REAL_NUMBERS:
        raise UnsupportedError(
            f"Input '{value.name}' is a {value.type}; only tensors of numbers are supported."
        )
    if shape is None:
        if value.shape is None or not all(map(is_fixed, value.shape)):
            raise InputError(f"Input '{value.name}' has free dimensions. Fix them with `shapes`.")
        shape = value.shape.numpy()
    check_shape(shape, f"Input '{value.name}'")
    return placeholder(value.name or "", shape, storage_type(value.type.dtype.numpy()))


def interface_type(dtype: DType) -> DType:
    """The type of the arrays that a compiled model exchanges. What NumPy itself lacks goes as its bits."""
    return dtype if dtype == np.float16 else storage_type(dtype)


def is_fixed(dimension: int | ir.SymbolicDim) -> bool:
    return isinstance(dimension, int) and dimension >= 0  # Some exporters write -1 for a free dimension.


def array_of(tensor: ir.TensorProtocol) -> Array:
    if tensor.dtype in _NOT_REAL_NUMBERS:
        raise UnsupportedError(f"tensors of type {tensor.dtype.name.lower()} are not supported")
    check_shape(tensor.shape.numpy())
    return tensor.numpy()


def attribute_value(attribute: ir.Attr) -> Attribute:
    match attribute.type:
        case ir.AttributeType.INT:
            return int(attribute.value)
        case ir.AttributeType.FLOAT:
            return float(attribute.value)
        case ir.AttributeType.STRING:
            return str(attribute.value)
        case ir.AttributeType.INTS:
            return tuple(map(int, attribute.value))
        case ir.AttributeType.FLOATS:
            return tuple(map(float, attribute.value))
        case ir.AttributeType.STRINGS:
            return np.array(attribute.value, str)
        case ir.AttributeType.TENSOR:
            return array_of(attribute.value)
    raise UnsupportedError(
        f"attribute '{attribute.name}' holds {attribute.type.name.lower()}, which is not supported"
    )
