"""Changes of element type."""

import numpy as np

from togi.errors import UnsupportedError
from togi.ops.narrow import bit_width, decoded, encoded, is_narrow, rounded, storage_type
from togi.ops.node import Node, Typed, require
from togi.ops.patterns import elementwise
from togi.ops.registry import operator
from togi.specs import DType
from togi.tensor import Expr, cast, reinterpret


@operator("Cast")
def cast_to(node: Node) -> Typed:
    return _converted(node, node.element_type("to"))


@operator("CastLike")
def cast_like(node: Node) -> Typed:
    return _converted(node, node.input_type(1))


@operator("BitCast")
def bit_cast(node: Node) -> Typed:
    source, dtype = node.input_type(0), _checked(node.element_type("to"))
    require(bit_width(_checked(source)) == bit_width(dtype), f"{source} and {dtype} differ in width")
    stored = storage_type(dtype)

    def element(x: Expr) -> Expr:
        bits = encoded(x, source) if is_narrow(source) else x
        # Generated code holds a truth value as one bit, which has no pattern of bytes.
        bits = cast(bits, stored) if "b" in (source.kind, dtype.kind) else reinterpret(bits, stored)
        return decoded(bits, dtype) if is_narrow(dtype) else bits

    return Typed(node.input(0) if source == dtype else elementwise(element, node.input(0)), dtype)


def saturates(node: Node, dtype: DType) -> bool:
    """ONNX applies the attribute to 8-bit floats alone."""
    return dtype.name.startswith("float8") and node.flag("saturate", True)


def _converted(node: Node, dtype: DType) -> Typed:
    x = node.input(0)
    if node.input_type(0) == dtype or x.dtype == _checked(dtype):
        return Typed(x, dtype)
    saturate, toward = saturates(node, dtype), node.choice("round_mode", "up", "down", "nearest")
    return Typed(elementwise(lambda value: rounded(value, dtype, saturate, toward), x), dtype)


def _checked(dtype: DType) -> DType:
    if dtype.kind not in "biu" and dtype not in (np.float32, np.float64) and not is_narrow(dtype):
        raise UnsupportedError(f"conversion to {'string' if dtype.kind == 'O' else dtype} is not supported")
    return dtype
