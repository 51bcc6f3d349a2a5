"""Changes of element type."""

import onnx

from togi.errors import ModelError, UnsupportedError
from togi.ops.node import Node
from togi.ops.patterns import as_type
from togi.ops.registry import operator
from togi.specs import DType
from togi.tensor import Tensor

# ONNX rounds and saturates its narrower types by rules of its own, which NumPy does not follow.
_FLOATS = frozenset({"bfloat16", "float16", "float32", "float64"})


@operator("Cast")
def cast_to(node: Node) -> Tensor:
    code = node.integer("to")
    try:
        dtype = onnx.helper.tensor_dtype_to_np_dtype(code)
    except KeyError:
        raise ModelError(f"{code} is not an element type") from None
    return _converted(node.input(0), dtype)


@operator("CastLike")
def cast_like(node: Node) -> Tensor:
    return _converted(node.input(0), node.input(1).dtype)


def _converted(tensor: Tensor, dtype: DType) -> Tensor:
    if dtype != tensor.dtype and dtype.kind not in "biu" and dtype.name not in _FLOATS:
        raise UnsupportedError(f"conversion to {'string' if dtype.kind == 'O' else dtype} is not supported")
    return as_type(tensor, dtype)
