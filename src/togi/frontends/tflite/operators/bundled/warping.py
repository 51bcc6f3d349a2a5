"""MediaPipe's operators for cropping round landmarks, and for taking what is found there back.

A point is (x, y) in pixels. A transform is a 4×4 matrix that acts on (x, y, 0, 1). Of the operators that have
two versions, these are the second, which are the ones that MediaPipe registers for the CPU.
"""

import math
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import ArrayLike

from togi.errors import UnsupportedError
from togi.frontends.source import DamageError
from togi.frontends.tflite.builder import Builder, Converter, Operand, int64s
from togi.frontends.tflite.flexbuffer import decode_options
from togi.frontends.tflite.operators.integers import PAST_LAST
from togi.frontends.tflite.operators.windows import on_image
from togi.frontends.tflite.records import Operator, Tensor
from togi.specs import Array

_FIRST_VERSION = "of version 1"


def resampler(builder: Builder, operator: Operator) -> ir.Value:
    return _sampled(builder, operator.input(0), operator.input(1))


def transform_tensor_bilinear(builder: Builder, operator: Operator) -> ir.Value:
    """The transform takes the result's pixels to the image's. Past its outer pixels' centres all is zero."""
    emit, image, given = builder.emit, operator.input(0), decode_options(operator.custom_options)
    if "output_size" in given:
        raise UnsupportedError(_FIRST_VERSION)
    width, height = _crop_size(given)
    across, down = (emit("Range", *map(_floats, (0.5, side, 1))) for side in (width, height))
    centres = emit(
        "Add",
        emit("Mul", emit("Reshape", across, int64s([1, 1, -1, 1])), _floats([1, 0])),
        emit("Mul", emit("Reshape", down, int64s([1, -1, 1, 1])), _floats([0, 1])),
    )
    points = emit("Sub", _transformed(builder, centres, operator.input(1)), _floats(0.5))
    margins = emit("Min", points, emit("Sub", emit("Sub", _size(builder, image), _floats(1)), points))
    is_outside = emit("Less", emit("ReduceMin", margins, int64s([3])), _floats(0))
    return emit("Where", is_outside, _floats(0), _sampled(builder, image, points))


def transform_landmarks(builder: Builder, operator: Operator) -> ir.Value:
    """A landmark's depth, if it has one, stays as it is."""
    landmarks = operator.input(0)
    if landmarks.rank == 4:
        raise UnsupportedError(_FIRST_VERSION)
    points, depths = (_columns(builder, landmarks, *span) for span in ((0, 2), (2, PAST_LAST)))
    return builder.emit("Concat", _transformed(builder, points, operator.input(1)), depths, axis=-1)


def landmarks_to_transform_matrix(builder: Builder, operator: Operator) -> ir.Value:
    """The transform from a crop's pixels to the landmarks'. The crop is the turned box round some of them."""
    emit, given = builder.emit, decode_options(operator.custom_options)
    if "subset" in given:
        raise UnsupportedError(_FIRST_VERSION)
    crop, subset = _floats(_crop_size(given)), given.get("subset_idxs")
    ends = [int(given.get(f"{side}_rotation_idx", 0)) for side in ("left", "right")]
    growth = _floats([given.get(f"scale_{axis}", 0) for axis in "xy"])
    if not subset or min(*subset, *ends) < 0 or not growth.min() > 0:
        raise DamageError("it needs a subset of landmarks, indices that are not negative and positive scales")
    points = _columns(builder, emit("Reshape", operator.input(0), int64s([-1, 3])), 0, 2)
    left, right = (emit("Gather", points, int64s([end])) for end in ends)
    turn = _turn(builder, emit("Sub", right, left), float(given.get("target_rotation_radians", 0)))
    back = emit("Transpose", turn)
    turned = emit("MatMul", emit("Gather", points, int64s(subset)), back)
    low, high = (emit(extreme, turned, int64s([0])) for extreme in ("ReduceMin", "ReduceMax"))
    size = emit("Mul", emit("Sub", high, low), growth)
    corner = emit("Mul", emit("Sub", emit("Add", low, high), size), _floats(0.5))
    linear, shift = (
        emit("Mul", back, emit("Div", size, crop)),
        emit("MatMul", back, emit("Transpose", corner)),
    )
    rows = emit("Concat", linear, _floats([[0], [0]]), shift, axis=1)
    return emit("Unsqueeze", emit("Concat", rows, _floats(np.eye(4)[2:]), axis=0), int64s([0]))


def _turn(builder: Builder, vector: ir.Value, angle: float) -> ir.Value:
    """The 2×2 rotation that gives a vector this angle. One of no length points along x."""
    emit, cosine, sine = builder.emit, math.cos(angle), math.sin(angle)
    length = emit("ReduceL2", vector)
    unit = emit("Where", emit("Equal", length, _floats(0)), _floats([1, 0]), emit("Div", vector, length))
    entries = emit("MatMul", unit, _floats([[cosine, -sine, sine, cosine], [sine, cosine, -cosine, sine]]))
    return emit("Reshape", entries, int64s([2, 2]))


def _transformed(builder: Builder, points: ir.Value, transform: Tensor) -> ir.Value:
    emit = builder.emit
    rows = emit("Slice", emit("Reshape", transform, int64s([4, 4])), int64s([0]), int64s([2]))
    linear, shift = (emit("Transpose", _columns(builder, rows, *span)) for span in ((0, 2), (3, 4)))
    return emit("Add", emit("MatMul", points, linear), shift)


def _sampled(builder: Builder, image: Tensor, points: Operand) -> ir.Value:
    """Bilinear, with zeros round the image. GridSample's coordinates run from -1 to 1 between its edges."""
    emit = builder.emit
    doubled = emit("Add", emit("Mul", points, _floats(2)), _floats(1))
    grid = emit("Sub", emit("Div", doubled, _size(builder, image)), _floats(1))
    return on_image(builder, image, "GridSample", [grid], {})


def _size(builder: Builder, image: Tensor) -> ir.Value:
    """The width and the height."""
    sides = builder.emit("Gather", builder.shape(image), int64s([2, 1]))
    return builder.emit("Cast", sides, to=ir.DataType.FLOAT)


def _crop_size(given: dict[str, Any]) -> list[int]:
    width, height = (int(given.get(f"output_{side}", 0)) for side in ("width", "height"))
    if min(width, height) < 1:
        raise DamageError(f"its output is {width} wide and {height} high")
    return [width, height]


def _columns(builder: Builder, matrix: Operand, start: int, end: int) -> ir.Value:
    return builder.emit("Slice", matrix, int64s([start]), int64s([end]), int64s([-1]))


def _floats(numbers: ArrayLike) -> Array:
    return np.asarray(numbers, np.float32)


CONVERTERS: dict[str, Converter] = {
    "CUSTOM Landmarks2TransformMatrix": landmarks_to_transform_matrix,
    "CUSTOM Resampler": resampler,
    "CUSTOM TransformLandmarks": transform_landmarks,
    "CUSTOM TransformTensorBilinear": transform_tensor_bilinear,
}
