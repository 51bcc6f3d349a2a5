"""ONNX's QuantizeLinear and its kin, in the forms that no integer operator absorbs."""

from collections.abc import Callable, Sequence

import numpy as np

from togi.errors import UnsupportedError
from togi.ops.conversion import saturates
from togi.ops.functions import equal, is_integer, nearest
from togi.ops.integer.coding import check_scales
from togi.ops.narrow import carrier_type, is_narrow, rounded
from togi.ops.node import Node, Typed, require
from togi.ops.patterns import broadcast, elementwise, reduced, reshaped
from togi.ops.registry import operator
from togi.ops.shapes import dimension_of, replaced, same_shape
from togi.specs import DType
from togi.tensor import (
    Constant,
    Expr,
    Index,
    Literal,
    Tensor,
    cast,
    compute,
    literal,
    maximum,
    minimum,
    quantize,
    select,
)

_Parameter = Callable[[Sequence[Index]], Expr]

_QUANTIZED_TYPES = ("int8", "uint8", "int16", "uint16")


@operator("QuantizeLinear", "com.microsoft.QuantizeLinear")
def quantize_linear(node: Node) -> Typed:
    x, has_zero_point = node.input(0), node.optional(2) is not None
    dtype = node.element_type("output_dtype", node.input_type(2) if has_zero_point else np.dtype(np.uint8))
    if dtype.name not in _QUANTIZED_TYPES and not is_narrow(dtype):
        raise UnsupportedError(f"quantisation to {dtype} is not supported")
    require(not has_zero_point or node.input_type(2) == dtype, f"its zero point must be {dtype}")
    precision = node.element_type("precision", node.input_type(1))
    scale, zero_point = _parameters(node, carrier_type(dtype))

    def element(*at: Index) -> Expr:
        steps = cast(
            rounded(rounded(x[at], precision) / rounded(scale(at), precision), precision), np.float32
        )
        if not is_narrow(dtype):
            return _quantized(steps, zero_point(at))
        if is_integer(carrier_type(dtype)):
            return rounded(nearest(steps) + cast(zero_point(at), np.float32), dtype, saturate=True)
        return rounded(steps + zero_point(at), dtype, saturates(node, dtype))

    return Typed(compute(x.shape, element), dtype)


@operator("DequantizeLinear", "com.microsoft.DequantizeLinear")
def dequantize_linear(node: Node) -> Typed:
    x, coded = node.input(0), node.input_type(0)
    require(
        node.optional(2) is None or node.input_type(2) == coded,
        f"the zero point of '{x.name}' must be {coded}",
    )
    dtype = node.element_type("output_dtype", node.input_type(1))
    scale, zero_point = _parameters(node, x.dtype)

    def element(*at: Index) -> Expr:
        centred = cast(x[at], np.float32) - cast(zero_point(at), np.float32)
        return cast(centred * cast(scale(at), np.float32), carrier_type(dtype))

    return Typed(compute(x.shape, element), dtype)


@operator("DynamicQuantizeLinear")
def dynamic_quantize_linear(node: Node) -> tuple[Tensor, Tensor, Tensor]:
    x = node.input(0)
    low = reshaped(reduced("min", x.shape, range(x.rank), lambda at: x[at], lambda m: minimum(m, 0)), ())
    high = reshaped(reduced("max", x.shape, range(x.rank), lambda at: x[at], lambda m: maximum(m, 0)), ())
    scale = elementwise(lambda a, b: select(equal(a, b), 1, (b - a) / 255), low, high)
    zero_point = elementwise(lambda a, step: quantize(-a / step, 0, 0, 255, np.uint8), low, scale)
    codes = elementwise(lambda real, step, zero: _quantized(real / step, zero), x, scale, zero_point)
    return codes, scale, zero_point


def _quantized(steps: Expr, zero_point: Expr) -> Expr:
    limits = np.iinfo(zero_point.dtype)
    if isinstance(zero_point, Literal):
        return quantize(steps, int(zero_point.value), limits.min, limits.max, zero_point.dtype)
    return quantize(
        nearest(steps) + cast(zero_point, np.float32), 0, limits.min, limits.max, zero_point.dtype
    )


def _parameters(node: Node, dtype: DType) -> tuple[_Parameter, _Parameter]:
    """The scale and the zero point of each element of the first input."""
    x, scales, zero_points = node.input(0), node.input(1), node.optional(2)
    if isinstance(scales, Constant):
        check_scales(scales.values.astype(np.float64), f"tensor '{x.name}' (scaled by '{scales.name}')")
    if zero_points is None:
        return _spread(node, scales), lambda _: literal(0, dtype)
    return _spread(node, scales), _spread(node, zero_points)


def _spread(node: Node, parameter: Tensor) -> _Parameter:
    """A parameter holds one value in all, one for each index of an axis, or one for each block along it."""
    x, block = node.input(0), node.integer("block_size", 0)
    if parameter.size == 1:
        return lambda _: broadcast(parameter, [Index()] * parameter.rank)
    axis = dimension_of(node.integer("axis", 1), x.rank)
    expected = replaced(x.shape, [axis], [-(-x.shape[axis] // block)]) if block > 0 else (x.shape[axis],)
    require(
        same_shape(parameter.shape, expected),
        f"tensor '{x.name}' of {list(x.shape)} needs parameters of {list(expected)} along axis {axis}, "
        f"but '{parameter.name}' is {list(parameter.shape)}",
    )
    if block > 0:
        return lambda at: parameter[replaced(at, [axis], [at[axis] // block])]
    return lambda at: parameter[at[axis]]
