"""Seeded weights for a Caffe2 classifier that has none. A net does not say how wide its layers are."""

import math

import numpy as np

from togi.frontends.caffe2.decoding import decode_net
from togi.frontends.caffe2.operators.windows import window_attributes

PICTURE = (1, 3, 224, 224)


def seeded_weights(predict_path, width):
    """The input's name, and the weights by theirs. Each layer has `width` outputs where its readers allow."""
    operators = decode_net(memoryview(predict_path.read_bytes())).operators
    picture, random, weights = operators[0].inputs[0], np.random.default_rng(0), {}
    shapes = {picture: PICTURE[1:]}
    for number, op in enumerate(operators):
        channels, *sides = shapes[op.inputs[0]]
        if op.kind in ("Conv", "FC"):
            kernel = [op.integer("kernel")] * 2 if op.kind == "Conv" else []
            row = [channels // op.integer("group", 1), *kernel] if kernel else [channels * math.prod(sides)]
            channels = max(_groups_of(operators[number:]), width)
            rows = [1] * (op.integer("axis_w", 1) - 1) + [channels]
            gain = 1 if any(each.kind == "Sum" for each in operators) else 2  # or the picture would fade
            weights[op.inputs[1]] = random.normal(0, math.sqrt(gain / math.prod(row)), (*rows, *row))
        elif op.kind == "Concat":
            channels = sum(shapes[name][0] for name in op.inputs)
        for name in op.inputs:
            if name not in shapes and name not in weights:
                is_offset = op.kind in ("Add", "Conv", "FC") or name in op.inputs[2:4]
                weights[name] = random.uniform(*((-0.1, 0.1) if is_offset else (0.8, 1.2)), channels)
        shapes[op.outputs[0]] = channels, *_sides_after(op, sides)
    return picture, {name: array.astype(np.float32) for name, array in weights.items()}


def _groups_of(operators):
    """Those of the first operator, or of the next convolution, which is depthwise if it has many."""
    convolutions = [op for op in operators if op.kind == "Conv"][:2]
    return max((op.integer("group", 1) for op in convolutions), default=1)


def _sides_after(op, sides):
    if op.kind == "FC" or op.flag("global_pooling"):
        return [1, 1]
    if not op.has("kernel"):
        return sides
    window = window_attributes(op, [kernel := op.integer("kernel")] * 2)
    pads, strides = window["pads"], window["strides"]
    return [(n + pads[i] + pads[i + 2] - kernel) // strides[i] + 1 for i, n in enumerate(sides)]
