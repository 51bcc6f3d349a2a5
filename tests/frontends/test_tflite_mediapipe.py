"""MediaPipe's custom operators, against LiteRT where XNNPACK has them, and otherwise against NumPy."""

import numpy as np
import onnx
import onnx_ir as ir
import pytest
from support import mediapipe_operators as mediapipe
from support.mediapipe_operators import (
    CROP,
    SAME,
    VALID,
    Pipeline,
    attention,
    c_struct,
    hourglass,
    pool_options,
)
from support.peers import run_litert, run_onnxruntime

import togi
from togi.errors import ModelError, UnsupportedError
from togi.frontends import read_model
from togi.interchange.standard import read_standard


def check(content, feeds, expected):
    """In generated code, and as standard ONNX."""
    proto = ir.to_proto(read_standard(content))
    onnx.checker.check_model(proto, full_check=True)
    for actual in togi.compile(content).run(feeds), run_onnxruntime(proto, feeds):
        for got, wanted in zip(actual.values(), expected, strict=True):
            assert got.shape == wanted.shape
            np.testing.assert_allclose(got, wanted, rtol=0, atol=1e-5)


@pytest.mark.parametrize("kernel", [(2, 2), (3, 2)])
def test_pooling_unpooling_and_spreading(kernel):
    content, feeds = hourglass(kernel)
    check(content, feeds, list(run_litert(content, feeds).values()))


def test_transposed_convolutions():
    pipeline, outputs = Pipeline(), []
    image = pipeline.input(pipeline.noise(1, 5, 4, 3))
    for padding, kernel, sides in (SAME, (3, 2), (15, 8)), (SAME, (5, 3), (15, 8)), (VALID, (4, 3), (16, 9)):
        operands = [image, pipeline.noise(2, *kernel, 3), pipeline.noise(2)]
        outputs += pipeline.add(
            "Convolution2DTransposeBias", operands, c_struct(padding, 2, 3), (1, *sides, 2)
        )
    content = pipeline.giving(*outputs)
    check(content, pipeline.feeds, list(run_litert(content, pipeline.feeds).values()))


def test_free_sides_with_windows_that_overlap_and_values_that_tie():
    pipeline, strides, kernel = Pipeline(), (2, 1), (3, 2)
    values, weights, bias = (
        np.round(pipeline.noise(1, 7, 6, 3) * 2),
        pipeline.noise(2, 3, 3, 3),
        pipeline.noise(2),
    )
    image, relu = pipeline.input(values, free=(1, 2)), 1
    given = pool_options(SAME, strides, kernel, relu)
    outputs = pipeline.add("MaxPoolingWithArgmax2D", [image], given, *[(1, -1, -1, 3)] * 2)
    largest, places = mediapipe.pooled_with_places(values, strides, kernel)
    expected = [largest.clip(min=0), places]
    for padding in SAME, VALID:
        given = c_struct(padding, 2, 2)
        outputs = outputs + pipeline.add(
            "Convolution2DTransposeBias", [image, weights, bias], given, (1, -1, -1, 2)
        )
        expected.append(mediapipe.transposed_convolution(values, weights, bias, (2, 2), padding))
    check(pipeline.giving(*outputs), pipeline.feeds, expected)


def test_resampler():
    pipeline = Pipeline()
    image, points = pipeline.noise(2, 6, 8, 3), pipeline.noise(2, 6, 8, 2) * 6 + 3
    outputs = pipeline.add("Resampler", [*map(pipeline.input, (image, points))], b"", image.shape)
    check(pipeline.giving(*outputs), pipeline.feeds, [mediapipe.sampled(image, points)])


@pytest.mark.parametrize("changes", [{}, {"left_rotation_idx": CROP["right_rotation_idx"]}])
def test_cropping_round_landmarks(changes):
    content, feeds = attention(**changes)
    landmarks, features, *found = feeds.values()
    matrix = mediapipe.crop_matrix(landmarks, CROP | changes)
    crop = mediapipe.cropped(features, matrix, CROP["output_height"], CROP["output_width"])
    assert 0 < np.count_nonzero(crop) < crop.size
    check(content, feeds, [matrix, crop, *(mediapipe.moved(points, matrix) for points in found)])


@pytest.mark.parametrize(
    ("write", "changes", "error", "message"),
    [
        (hourglass, {"pooling": c_struct(SAME, 2)}, ModelError, "8 bytes instead of 24"),
        (hourglass, {"spreading": c_struct(0, 2, 2)}, ModelError, "padding is of kind 0"),
        (hourglass, {"spreading": c_struct(SAME, 0, 2)}, ModelError, "not all positive"),
        (
            hourglass,
            {"unpooling": pool_options(SAME, (1, 1), (2, 2))},
            UnsupportedError,
            "stride that differs",
        ),
        (attention, {"output_width": 0}, ModelError, "0 wide and 5 high"),
        (attention, {"scale_x": 0.0}, ModelError, "positive scales"),
        (attention, {"subset": [1, 2]}, UnsupportedError, "Landmarks2TransformMatrix of version 1"),
    ],
)
def test_options_that_are_refused(write, changes, error, message):
    with pytest.raises(error, match=message):
        read_model(write(**changes)[0])


def test_a_landmark_that_is_not_there():
    with pytest.raises(togi.TogiError, match="9"):
        togi.compile(attention(right_rotation_idx=9)[0])
