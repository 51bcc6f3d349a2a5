"""Reads the parameters of QuantizeLinear and DequantizeLinear nodes.

Parameters that are impossible read as unknown. Their node then stays, and its declaration names the fault.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx_ir as ir

from togi.graph.nodes import operator_name, optional_input, setting
from togi.graph.quantized.editor import Editor
from togi.ops.integer.coding import are_possible_scales
from togi.ops.integer.fixed_point import rounded_away
from togi.specs import Array, Rounding

QUANTIZERS = ("QuantizeLinear", "com.microsoft.QuantizeLinear")
DEQUANTIZERS = ("DequantizeLinear", "com.microsoft.DequantizeLinear")

_TYPE_NAMES = {
    ir.DataType.INT8: "int8",
    ir.DataType.UINT8: "uint8",
    ir.DataType.INT16: "int16",
    ir.DataType.UINT16: "uint16",
}


@dataclass(frozen=True)
class Coding:
    """How an activation is quantised. int8 is `signed` uint8: its codes and zero point are greater by 128."""

    scale: float
    zero_point: int
    dtype: str
    signed: bool

    def holds_same_codes(self, other: "Coding") -> bool:
        return replace(self, signed=other.signed) == other


@dataclass(frozen=True)
class Activation:
    codes: ir.Value
    coding: Coding


@dataclass(frozen=True)
class Destination:
    """The coding that a result must have, and the codes that it may take."""

    coding: Coding
    low: int
    high: int
    rounding: Rounding

    @staticmethod
    def unclamped(coding: Coding, rounding: Rounding) -> "Destination":
        limits = np.iinfo(coding.dtype)
        return Destination(coding, limits.min, limits.max, rounding)

    @property
    def is_clamped(self) -> bool:
        return self != Destination.unclamped(self.coding, self.rounding)

    def code_of(self, real: float) -> int:
        """Reference rounding takes halves away from zero, as LiteRT does for the limits of activations."""
        with np.errstate(over="ignore"):
            steps = float(np.float32(real) / np.float32(self.coding.scale))
        whole = np.rint(steps) if self.rounding == "fast" else rounded_away(steps)
        return int(np.clip(whole + self.coding.zero_point, self.low, self.high))

    def after_clip(self, low: float, high: float) -> "Destination":
        return replace(self, low=self.code_of(min(low, high)), high=self.code_of(high))

    def attributes(self) -> dict[str, Any]:
        return {
            "y_scale": self.coding.scale,
            "y_zero_point": self.coding.zero_point,
            "y_type": self.coding.dtype,
            "y_range": [self.low, self.high],
            "rounding": self.rounding,
        }


@dataclass(frozen=True)
class Weights:
    """A quantised constant less its zero points. `scales` has the same rank, and broadcasts."""

    centred: Array
    scales: Array

    def transposed(self, permutation: tuple[int, ...]) -> "Weights":
        return Weights(self.centred.transpose(permutation), self.scales.transpose(permutation))

    def varies_only_along(self, dimension: int) -> bool:
        return self.scales.size == self.scales.shape[dimension]


def input_attributes(*activations: Activation) -> dict[str, Any]:
    codings = [activation.coding for activation in activations]
    return {
        "scales": [coding.scale for coding in codings],
        "zero_points": [coding.zero_point for coding in codings],
        "signed": int(codings[0].signed),
    }


def coding_of(editor: Editor, node: ir.Node, dtype: ir.DataType | None) -> Coding | None:
    """None unless 8 or 16 bits share one constant float32 scale. A zero point overrides `dtype`."""
    if (parameters := _parameters(editor, node)) is None:
        return None
    scale, zero_point = parameters
    if zero_point is None:
        name, offset = _TYPE_NAMES.get(dtype or ir.DataType.UNDEFINED), 0
    elif zero_point.size == 1 and zero_point.dtype.name in _TYPE_NAMES.values():
        name, offset = zero_point.dtype.name, int(zero_point.item())
    else:
        return None
    if name is None or scale.size != 1:
        return None
    if name == "int8":
        return Coding(scale.item(), offset + 128, "uint8", signed=True)
    return Coding(scale.item(), offset, name, signed=False)


def weights_of(editor: Editor, value: ir.Value | None) -> Weights | None:
    """None unless the value is a dequantised constant, or the transpose of one."""
    node = None if value is None else value.producer()
    if node is None or not node.inputs:
        return None
    if operator_name(node) == "Transpose" and (inner := weights_of(editor, node.inputs[0])):
        dimensions = range(inner.centred.ndim)
        permutation = setting(node, "perm", dimensions[::-1])
        is_valid = isinstance(permutation, tuple | list | range) and sorted(permutation) == [*dimensions]
        return inner.transposed(tuple(permutation)) if is_valid else None
    if operator_name(node) not in DEQUANTIZERS:
        return None
    codes, parameters = editor.known(node.inputs[0]), _parameters(editor, node)
    if codes is None or parameters is None or "int" not in codes.dtype.name:
        return None
    scales, zero_points = (_along_axis(node, codes, parameter) for parameter in parameters)
    if scales is None or zero_points is None:
        return None
    wide = {1: np.int16, 2: np.int32}.get(codes.itemsize, np.int64)
    return Weights(codes.astype(wide) - zero_points.astype(wide), scales)


def _parameters(editor: Editor, node: ir.Node) -> tuple[Array, Array | None] | None:
    scale, zero_point = (editor.known(optional_input(node, position)) for position in (1, 2))
    if scale is None or scale.dtype != np.float32 or not are_possible_scales(scale):
        return None
    if zero_point is None and optional_input(node, 2) is not None:
        return None
    float_type = setting(node, "precision" if operator_name(node) in QUANTIZERS else "output_dtype", 0)
    is_plain = float_type in (0, ir.DataType.FLOAT) and not setting(node, "block_size", 0)
    return (scale, zero_point) if is_plain else None


def _along_axis(node: ir.Node, codes: Array, parameter: Array | None) -> Array | None:
    """The parameter with the rank of `codes`; an absent one is zero. None if it does not fit."""
    shape = [1] * codes.ndim
    if parameter is None:
        return np.zeros(shape, np.int8)
    if parameter.size != 1:
        axis = setting(node, "axis", 1)
        if axis not in range(-codes.ndim, codes.ndim) or parameter.shape != (codes.shape[axis],):
            return None
        shape[axis] = parameter.size
    return parameter.reshape(shape)
