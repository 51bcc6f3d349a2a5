"""Writes TFLite files of MediaPipe's custom operators, and says in NumPy what those that LiteRT lacks do."""

import itertools
import struct

import numpy as np
from flatbuffers import flexbuffers

from support.tflite_graphs import File

SAME, VALID = 1, 2


def c_struct(*fields):
    return struct.pack(f"<{len(fields)}i", *fields)


def pool_options(padding, strides, kernel, activation=0):
    """The last four fields are for the interpreter's own use."""
    return c_struct(padding, *strides[::-1], *kernel[::-1], activation, 0, 0, 0, 0)


class Pipeline:
    """The main graph of a file, and seeded feeds for it."""

    def __init__(self):
        self.file, self.feeds, self.rng = File(), {}, np.random.default_rng(0)
        self.graph = self.file.main

    def input(self, values, free=()):
        self.feeds[name := f"x{len(self.feeds)}"] = np.float32(values)
        return self.graph.input([-n if axis in free else n for axis, n in enumerate(values.shape)], name=name)

    def noise(self, *shape):
        return self.rng.uniform(-1, 1, shape).astype(np.float32)

    def add(self, code, operands, options, *shapes):
        outputs = self.graph.add("CUSTOM", operands, [self.graph.tensor(shape) for shape in shapes])
        model = self.file.model
        model.operatorCodes[-1].customCode = code
        content = flexbuffers.Dumps(options) if isinstance(options, dict) else options
        model.subgraphs[0].operators[-1].customOptions = list(content)
        return outputs

    def giving(self, *outputs):
        self.graph.gives(*outputs)
        return self.file.content()


def transposed_convolution(image, weights, bias, strides, padding):
    (batch, *sides, _), kernel = image.shape, np.array(weights.shape[1:3])
    whole = np.zeros((batch, *(np.subtract(sides, 1) * strides + kernel), len(bias)))
    for y, x in np.ndindex(*sides):
        patch = np.einsum("ni,ohwi->nhwo", image[:, y, x], weights)
        whole[:, y * strides[0] :, x * strides[1] :][:, : kernel[0], : kernel[1]] += patch
    cut = np.maximum(kernel - np.subtract(sides, 1) % strides - 1, 0) * (padding == SAME)
    (top, left), (height, width) = cut // 2, whole.shape[1:3] - cut
    return whole[:, top : top + height, left : left + width] + bias


def pooled_with_places(image, strides, kernel):
    """With padding."""
    sides = np.array(image.shape[1:3])
    total = np.maximum((-(-sides // strides) - 1) * strides + kernel - sides, 0)
    padded = np.pad(image, [(0, 0), *((n // 2, n - n // 2) for n in total), (0, 0)], constant_values=-np.inf)
    windows = np.lib.stride_tricks.sliding_window_view(padded, kernel, (1, 2))[
        :, :: strides[0], :: strides[1]
    ]
    flat = windows.reshape(*windows.shape[:4], -1)
    return flat.max(-1), flat.argmax(-1) + 0.1


def sampled(image, points):
    """Each pixel counts for less the further it is from the point."""
    across, down = (
        np.maximum(1 - abs(points[..., axis, None] - np.arange(image.shape[2 - axis])), 0) for axis in (0, 1)
    )
    return np.einsum("nijh,nijw,nhwc->nijc", down, across, image)


def cropped(image, matrix, height, width):
    centres = [[x + 0.5, y + 0.5, 0, 1] for y, x in itertools.product(range(height), range(width))]
    points = (centres @ matrix[0].T)[:, :2].reshape(1, height, width, 2) - 0.5
    is_inside = ((points >= 0) & (points <= np.subtract(image.shape[2:0:-1], 1))).all(-1, keepdims=True)
    return sampled(image, points) * is_inside


def moved(landmarks, matrix):
    result = landmarks.copy()
    result[..., :2] = landmarks[..., :2] @ matrix[0, :2, :2].T + matrix[0, :2, 3]
    return result


def crop_matrix(landmarks, options):
    points = landmarks[0, :, 0] + 1j * landmarks[0, :, 1].astype(np.float64)
    axis = points[options["right_rotation_idx"]] - points[options["left_rotation_idx"]]
    turn = np.exp(1j * (options["target_rotation_radians"] - np.angle(axis)))
    box = points[options["subset_idxs"]] * turn
    centre = complex(box.real.min() + box.real.max(), box.imag.min() + box.imag.max()) / 2 / turn
    width, height = options["output_width"], options["output_height"]
    across = np.ptp(box.real) * options["scale_x"] / width / turn
    down = 1j * np.ptp(box.imag) * options["scale_y"] / height / turn
    columns = np.array([across, down, 0, centre - across * width / 2 - down * height / 2])
    return np.array([[columns.real, columns.imag, *np.eye(4)[2:]]])


CROP = {
    "subset_idxs": [7, 1, 2, 4, 5],
    "left_rotation_idx": 3,
    "right_rotation_idx": 1,
    "target_rotation_radians": 0.4,
    "output_height": 5,
    "output_width": 7,
    "scale_x": 1.5,
    "scale_y": 1.25,
}


def attention(**changes):
    """A file that crops features round landmarks and takes other landmarks back, and its feeds."""
    pipeline, options = Pipeline(), CROP | changes
    landmarks, features = (
        pipeline.input(pipeline.noise(1, 9, 3) * 5 + 6),
        pipeline.input(pipeline.noise(1, 11, 13, 5)),
    )
    (matrix,) = pipeline.add("Landmarks2TransformMatrix", [landmarks], options, (1, 4, 4))
    size = {name: options[name] for name in ("output_height", "output_width")}
    outputs = pipeline.add("TransformTensorBilinear", [features, matrix], size, (1, 5, 7, 5))
    for shape in (1, 6, 2), (1, 6, 3):
        operands = [pipeline.input(pipeline.noise(*shape)), matrix]
        outputs = outputs + pipeline.add("TransformLandmarks", operands, b"", shape)
    return pipeline.giving(matrix, *outputs), pipeline.feeds


def hourglass(kernel=(2, 2), **changes):
    """A file that pools, unpools and spreads an image, and its feeds."""
    pipeline, (height, width) = Pipeline(), kernel
    shape = 2, 3 * height, 4 * width, 5
    options = {
        "pooling": pool_options(SAME, kernel, kernel),
        "unpooling": pool_options(VALID, kernel, kernel),
        "spreading": c_struct(SAME, 2, 2),
    } | changes
    image = pipeline.input(pipeline.noise(*shape))
    pooled = pipeline.add("MaxPoolingWithArgmax2D", [image], options["pooling"], *[(2, 3, 4, 5)] * 2)
    (sparse,) = pipeline.add("MaxUnpooling2D", pooled, options["unpooling"], shape)
    operands, grown = [sparse, pipeline.noise(3, 4, 4, 5), pipeline.noise(3)], (2, 6 * height, 8 * width, 3)
    (result,) = pipeline.add("Convolution2DTransposeBias", operands, options["spreading"], grown)
    return pipeline.giving(sparse, result), pipeline.feeds
