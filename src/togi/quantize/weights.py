"""The operators that have weights, all seen as weights and a bias for each output channel."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import onnx_ir as ir

from togi.quantize.editing import constant_of, operand, set_inputs
from togi.specs import Array


@dataclass(frozen=True)
class Weights:
    values: Array
    axis: int
    """Of the output channels in `values`."""
    bias: Array | None

    @property
    def channels(self) -> int:
        return self.values.shape[self.axis]

    def along_channels(self, vector: Array) -> Array:
        """`vector` in a shape that broadcasts against the weights."""
        return vector.reshape([-1 if axis == self.axis else 1 for axis in range(self.values.ndim)])

    def followed_by(self, gain: Array, shift: Array) -> Self:
        """The weights that give `gain * result + shift`."""
        bias = shift if self.bias is None else gain * self.bias + shift
        return replace(
            self,
            values=(self.values * self.along_channels(gain)).astype(np.float32),
            bias=None if self.bias is None and not shift.any() else bias.astype(np.float32),
        )


def weights_of(node: ir.Node) -> Weights | None:
    """None unless they are float constants. Gemm's `alpha` and `beta` are multiplied in."""
    axis = _channel_axis(node)
    values = None if axis is None else constant_of(operand(node, 1))
    if axis is None or values is None or values.dtype != np.float32 or values.size == 0:
        return None
    if node.op_type == "MatMul" and values.ndim != 2:
        return None
    alpha, beta = (node.attributes.get_float(name, 1.0) for name in ("alpha", "beta"))
    weights = Weights(values if alpha == 1 else values * np.float32(alpha), axis, None)
    if operand(node, 2) is None:
        return weights
    bias = per_channel(constant_of(operand(node, 2)), weights.channels, rank=2, axis=1)
    return None if bias is None else replace(weights, bias=bias * np.float32(beta))


def set_weights(node: ir.Node, data: ir.Value | None, values: ir.Value, bias: ir.Value | None) -> None:
    set_inputs(node, [data, values] if bias is None else [data, values, bias])
    for factor in ("alpha", "beta"):
        node.attributes.pop(factor, None)


def per_channel(array: Array | None, channels: int, rank: int, axis: int) -> Array | None:
    """As a vector, if broadcasting `array` against a tensor of `rank` makes it vary along `axis` at most."""
    if array is None or array.ndim > rank:
        return None
    shape = (1,) * (rank - array.ndim) + array.shape
    if array.size != shape[axis] or array.size not in (1, channels):
        return None
    return np.broadcast_to(array.ravel(), channels)


def _channel_axis(node: ir.Node) -> int | None:
    match node.op_type:
        case "Conv":
            return 0
        case "ConvTranspose" if node.attributes.get_int("group", 1) == 1:
            return 1  # With groups, no one axis of its weights runs over the output channels.
        case "Gemm":
            return 0 if node.attributes.get_int("transB", 0) else 1
        case "MatMul":
            return 1
    return None
