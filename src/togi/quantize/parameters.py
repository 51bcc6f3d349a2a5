"""Turns ranges into scales and zero points, and floats into integers."""

from dataclasses import dataclass

import numpy as np

from togi.quantize.weights import Weights
from togi.specs import Array, Quantization

_LOWEST, _HIGHEST = -128, 127
# Half of int32, which leaves the other half to the sum of products.
_LARGEST_BIAS = 2.0**30
# The product of two such scales is still a normal float32.
_SMALLEST_SCALE = 2.0**-40


@dataclass(frozen=True)
class PerChannel:
    """Integers with a scale for each index of `axis`, and no zero point."""

    integers: Array
    scales: Array
    axis: int


def parameters_for(low: float, high: float) -> Quantization:
    """Of an int8 tensor. The range is widened to hold 0, which padding needs to be exact."""
    low, high = min(low, 0.0), max(high, 0.0)
    scale = float(np.float32(max((high - low or 1.0) / (_HIGHEST - _LOWEST), _SMALLEST_SCALE)))
    return Quantization(scale, min(_LOWEST + round(-low / scale), _HIGHEST))


def to_int8(values: Array, parameters: Quantization) -> Array:
    steps = np.rint(values / np.float32(parameters.scale))
    return np.asarray(np.clip(steps + parameters.zero_point, _LOWEST, _HIGHEST), np.int8)


def to_float(integers: Array, parameters: Quantization) -> Array:
    return (integers.astype(np.float32) - parameters.zero_point) * np.float32(parameters.scale)


def quantize_weights(weights: Weights, input_scale: float) -> tuple[PerChannel, PerChannel | None]:
    """Symmetric int8 weights, and an int32 bias in the scale of their products with the input."""
    by_channel = np.moveaxis(weights.values, weights.axis, 0).reshape(weights.channels, -1)
    scales = np.maximum(np.abs(by_channel).max(axis=1).astype(np.float64) / _HIGHEST, _SMALLEST_SCALE)
    if weights.bias is not None:
        # A dead channel has next to no weights, and in their scale its bias would overflow.
        scales = np.maximum(scales, np.abs(weights.bias) / (input_scale * _LARGEST_BIAS))
    scales = scales.astype(np.float32)
    integers = np.rint(weights.values / weights.along_channels(scales)).astype(np.int8)
    values = PerChannel(integers, scales, weights.axis)
    if weights.bias is None:
        return values, None
    bias_scales = scales * np.float32(input_scale)
    bias = np.rint(weights.bias.astype(np.float64) / bias_scales).astype(np.int32)
    return values, PerChannel(bias, bias_scales, 0)
