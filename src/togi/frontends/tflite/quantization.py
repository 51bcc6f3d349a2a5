"""What the scales and zero points of its tensors mean for an operator."""

from enum import Enum, auto

import numpy as np
import onnx_ir as ir

from togi.frontends.source import DamageError
from togi.frontends.tflite.records import ACTIVATION_TYPES, AffineQuantization, Operator, Tensor

# Their results are elements of their inputs.
COPYING = frozenset(
    {
        "BATCH_TO_SPACE_ND",
        "BROADCAST_TO",
        "DEPTH_TO_SPACE",
        "DYNAMIC_UPDATE_SLICE",
        "EMBEDDING_LOOKUP",
        "EXPAND_DIMS",
        "FILL",
        "GATHER",
        "GATHER_ND",
        "MIRROR_PAD",
        "RESHAPE",
        "REVERSE_SEQUENCE",
        "REVERSE_V2",
        "SELECT",
        "SELECT_V2",
        "SLICE",
        "SPACE_TO_DEPTH",
        "SPLIT",
        "SPLIT_V",
        "SQUEEZE",
        "STRIDED_SLICE",
        "TILE",
        "TRANSPOSE",
        "UNPACK",
    }
)
# Where the result is an integer, LiteRT works on the stored integers and never looks at a scale.
_ON_CODES = COPYING | {
    "BITWISE_XOR",
    "DILATE",
    "MATRIX_DIAG",
    "MATRIX_SET_DIAG",
    "MAXIMUM",
    "MINIMUM",
    "ONE_HOT",
    "RIGHT_SHIFT",
    "SCATTER_ND",
    "SPARSE_TO_DENSE",
    "STABLEHLO_GATHER",
    "TOPK_V2",
    "UNIQUE",
}
_BLIND_TO_SCALE = frozenset({"ARG_MAX", "ARG_MIN", "BITCAST", "CAST", "DENSIFY", "RANK", "SHAPE", "WHERE"})


class Arithmetic(Enum):
    FLOAT = auto()  # No activation is quantised, and weights that are become float.
    QUANTIZED = auto()
    VERBATIM = auto()  # On the integers as they are stored.


def arithmetic_of(operator: Operator) -> Arithmetic:
    kind, tensors = operator.kind, (*operator.inputs, *operator.outputs)
    if kind in _BLIND_TO_SCALE or (kind in _ON_CODES and operator.outputs[0].dtype.is_integer()):
        return Arithmetic.VERBATIM
    if kind == "BATCH_MATMUL" and operator.outputs[0].dtype == ir.DataType.INT32:  # It gives its bare sums.
        return Arithmetic.VERBATIM
    converts = kind == "QUANTIZE" or (kind == "DEQUANTIZE" and operator.input(0).dtype.is_integer())
    activations = [tensor for tensor in tensors if tensor.data is None]
    if any(tensor.is_quantized for tensor in activations):
        return Arithmetic.QUANTIZED
    # Their scales are missing, which `check_parameters` will say.
    has_codes = any(tensor.dtype in ACTIVATION_TYPES for tensor in activations)
    needs_scales = converts or any(tensor.is_quantized for tensor in tensors)
    return Arithmetic.QUANTIZED if has_codes and needs_scales else Arithmetic.FLOAT


def check_parameters(operator: Operator, arithmetic: Arithmetic) -> None:
    for tensor in (*operator.inputs, *operator.outputs):
        if tensor.is_quantized:
            _check_possible(tensor)
        elif tensor.dtype in ACTIVATION_TYPES and arithmetic is Arithmetic.QUANTIZED:
            raise DamageError(f"tensor '{tensor.name}' has no scale, or a scale of 0")


def bias_quantization(operator: Operator) -> AffineQuantization | None:
    """The scale of a layer's sums, which is that of an integer bias. None for any other bias."""
    data, weights, bias = operator.input(0).quantization, operator.input(1).quantization, operator.input(2)
    if data is None or weights is None or not bias.dtype.is_integer():
        return None
    if bias.rank != 1 or data.axis is not None or weights.scale.size not in (1, bias.extent(0)):
        raise DamageError(f"the bias '{bias.name}' does not suit the scales of '{operator.input(1).name}'")
    scale = np.broadcast_to(data.scale * weights.scale, [bias.extent(0) or 0]).copy()
    return AffineQuantization(scale, np.zeros(scale.shape, np.int64), axis=0)


def _check_possible(tensor: Tensor) -> None:
    assert tensor.quantization is not None
    scales, zero_points = tensor.quantization.scale, tensor.quantization.zero_point
    if (wrong := scales[~(np.isfinite(scales) & (scales > 0))]).size:
        raise DamageError(
            f"tensor '{tensor.name}' has a scale of {wrong[0]:g}; scales must be positive and finite"
        )
    limits = np.iinfo(tensor.dtype.numpy())
    if (wrong := zero_points[(zero_points < limits.min) | (zero_points > limits.max)]).size:
        raise DamageError(
            f"tensor '{tensor.name}' has a zero point of {wrong[0]}, which is beyond {limits.dtype}"
        )
