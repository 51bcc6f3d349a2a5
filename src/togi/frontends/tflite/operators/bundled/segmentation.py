"""MediaPipe's operators for shrinking an image and growing it again. Their options are C structs."""

import itertools
import struct
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir
import tflite

from togi.errors import UnsupportedError
from togi.frontends.source import DamageError
from togi.frontends.tflite.builder import Builder, Converter, int64s
from togi.frontends.tflite.operators.activation import fused_activation
from togi.frontends.tflite.operators.integers import PAST_LAST, Integers
from togi.frontends.tflite.operators.transposed import spread
from togi.frontends.tflite.operators.windows import (
    filter_shape,
    on_image,
    overhang,
    sliding_window,
    strides_of,
)
from togi.frontends.tflite.records import Operator, Tensor

_SAME, _VALID = 1, 2  # Not the schema's numbers.
# MediaPipe holds a place in a window as a float, and adds this so that truncation cannot lower it.
_PLACE_MARGIN = 0.1


@dataclass(frozen=True)
class _Options:
    """TfLitePoolParams, of which TfLiteTransposeConvParams is the start, with the schema's accessors."""

    padding: int
    stride_width: int
    stride_height: int
    filter_width: int = 1
    filter_height: int = 1
    activation: int = tflite.ActivationFunctionType.NONE

    @staticmethod
    def of(operator: Operator, fields: int) -> "_Options":
        if len(operator.custom_options) < 4 * fields:
            raise DamageError(
                f"its options have {len(operator.custom_options)} bytes instead of {4 * fields}"
            )
        options = _Options(*struct.unpack_from(f"<{fields}i", operator.custom_options))
        if options.padding not in (_SAME, _VALID):
            raise DamageError(f"its padding is of kind {options.padding}")
        return options

    @property
    def kernel(self) -> list[int]:
        return [self.filter_height, self.filter_width]

    def Padding(self) -> int:
        return int(tflite.Padding.SAME if self.padding == _SAME else tflite.Padding.VALID)

    def StrideH(self) -> int:
        return self.stride_height

    def StrideW(self) -> int:
        return self.stride_width

    def FusedActivationFunction(self) -> int:
        return self.activation


def convolution_transpose_bias(builder: Builder, operator: Operator) -> ir.Value:
    """XNNPACK gives the result the size that the file records. Where that is free, MediaPipe's rule holds."""
    options, wanted = _Options.of(operator, 3), _recorded_sides(builder, operator.outputs[0])
    if wanted is None:
        sides, kernel = _sides(builder, operator.input(0)), filter_shape(operator, 4)[1:3]
        wanted = (sides - 1) * strides_of(options) + kernel - _padding(sides, kernel, options)
    return spread(builder, operator, wanted, options, (3, 0, 1, 2), [1, 1])


def max_pooling_with_argmax(builder: Builder, operator: Operator) -> list[ir.Value]:
    """Each window's maximum, and the first place in the window at which it lies."""
    emit, image, options = builder.emit, operator.input(0), _Options.of(operator, 6)
    largest = on_image(
        builder, image, "MaxPool", (), sliding_window(operator, options, options.kernel, (1, 1))
    )
    total = _padding(_sides(builder, image), options.kernel, options)
    pads = Integers.joined(builder, [0], total // 2, [0, 0], total - total // 2, [0])
    padded = emit("Pad", image, pads.operand, np.array(-np.inf, np.float32))
    places = emit("Expand", np.array(_PLACE_MARGIN, np.float32), emit("Shape", largest))
    for place, tap in reversed([*enumerate(itertools.product(*map(range, options.kernel)))]):
        ends = [at + 1 - size or PAST_LAST for at, size in zip(tap, options.kernel, strict=True)]
        values = emit("Slice", padded, *map(int64s, (tap, ends, [1, 2], strides_of(options))))
        here = np.array(place + _PLACE_MARGIN, np.float32)
        places = emit("Where", emit("Equal", values, largest), here, places)
    return [fused_activation(builder, operator, options, largest), places]


def max_unpooling(builder: Builder, operator: Operator) -> ir.Value:
    """Each value becomes a window that is zero but for one place."""
    emit, options = builder.emit, _Options.of(operator, 6)
    if strides_of(options) != options.kernel:
        raise UnsupportedError("with a stride that differs from its window")
    height, width = options.kernel
    values, places = (emit("Unsqueeze", operator.input(n), int64s([2, 4])) for n in (0, 1))
    numbers = emit("Range", *(np.array(n, np.float32) for n in (0, height * width, 1)))
    is_chosen = emit("Equal", emit("Floor", places), emit("Reshape", numbers, int64s([height, 1, width, 1])))
    shape = Integers.shape_of(builder, operator.input(0)) * [1, height, width, 1]
    return emit("Reshape", emit("Where", is_chosen, values, np.array(0, np.float32)), shape.operand)


def _recorded_sides(builder: Builder, image: Tensor) -> Integers | None:
    sides = [side for axis in (1, 2) if (side := image.extent(axis))]
    return Integers(builder, int64s(sides)) if len(sides) == 2 else None


def _sides(builder: Builder, image: Tensor) -> Integers:
    return _recorded_sides(builder, image) or Integers.shape_of(builder, image)[1:3]


def _padding(sides: Integers, kernel: list[int], options: _Options) -> Integers:
    """On both ends of each side together."""
    if options.padding == _VALID:
        return Integers(sides.builder, int64s([0, 0]))
    return overhang(sides, int64s(kernel), int64s(strides_of(options)))


CONVERTERS: dict[str, Converter] = {
    "CUSTOM Convolution2DTransposeBias": convolution_transpose_bias,
    "CUSTOM MaxPoolingWithArgmax2D": max_pooling_with_argmax,
    "CUSTOM MaxUnpooling2D": max_unpooling,
}
