"""A cell's arithmetic in float, whatever its tensors are stored as."""

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from togi.frontends.tflite.builder import Builder, Operand
from togi.frontends.tflite.operators.recurrent.integers import scale_of, zero_point_of
from togi.frontends.tflite.records import Tensor
from togi.specs import Array


def real(builder: Builder, tensor: Tensor) -> Operand:
    return builder.constant(tensor) if builder.is_constant(tensor) else builder.dequantized(tensor, tensor)


def weights(builder: Builder, tensor: Tensor) -> Operand:
    return real(builder, tensor) if (codes := _codes(tensor)) is None else np.multiply(*codes)


def stored(builder: Builder, value: ir.Value, tensor: Tensor) -> ir.Value:
    if not tensor.is_quantized:
        return builder.emit("Identity", value)
    return builder.emit("QuantizeLinear", value, np.array(scale_of(tensor)), zero_point_of(tensor))


def product(builder: Builder, x: Operand, matrices: Sequence[Tensor]) -> ir.Value:
    """`x` times the rows of several matrices, in one product. A vector stands for a diagonal matrix."""

    def dense(tensor: Tensor) -> Operand:
        if tensor.rank != 1:
            return weights(builder, tensor)
        return builder.emit("Mul", np.eye(tensor.extent(0) or 0, dtype=np.float32), weights(builder, tensor))

    coded = [pair for tensor in matrices if tensor.rank == 2 and (pair := _codes(tensor))]
    if len(coded) == len(matrices):  # A step waits on its weights, so the plan may want them as bytes.
        codes, scales = map(np.concatenate, zip(*coded, strict=True))
        rows = builder.emit("DequantizeLinear", codes, scales.ravel(), axis=0)
    else:
        rows = builder.emit("Concat", *map(dense, matrices), axis=0)
    return builder.emit("MatMul", x, builder.emit("Transpose", rows))


def plus(builder: Builder, value: ir.Value, bias: Tensor | None) -> ir.Value:
    return value if bias is None else builder.emit("Add", value, real(builder, bias))


def clipped(builder: Builder, value: ir.Value, limit: float) -> ir.Value:
    """A limit of zero is none."""
    bounds = (np.array(bound, np.float32) for bound in (-limit, limit))
    return builder.emit("Clip", value, *bounds) if limit > 0 else value


def _codes(weights: Tensor) -> tuple[Array, Array] | None:
    """The bytes of hybrid weights, and a scale for each row.

    Old converters labelled them uint8, and LiteRT reads them as signed whatever the label.
    """
    data, quantization = weights.data, weights.quantization
    if data is None or quantization is None or data.itemsize > 1 or quantization.axis:
        return None
    scales = np.broadcast_to(quantization.scale.ravel(), data.shape[:1])
    return data.view(np.int8), np.expand_dims(scales, tuple(range(1, data.ndim)))
