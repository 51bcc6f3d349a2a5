"""The table of cases. A case's name seeds its arrays, so one that is added changes no other."""

import zlib
from dataclasses import dataclass

import numpy as np

from support.caffe2_nets import Message, fill, net, op

CASES = {}


@dataclass
class Case:
    predict: Message
    fills: list
    inputs: dict
    outputs: list
    expected: object
    """For an operator that Caffe2's public builds lack, a function of the inputs and weights."""
    tolerance: float


def normal(*shape, scale=1.0):
    return lambda random: (random.standard_normal(shape) * scale).astype(np.float32)


def uniform(*shape, low=0.1, high=0.9):
    return lambda random: random.uniform(low, high, shape).astype(np.float32)


def whole(*shape, low=0, high=4, dtype=np.int32):
    return lambda random: random.randint(low, high, shape).astype(dtype)


def given(values, dtype=np.float32):
    return lambda random: np.array(values, dtype)


def codes(*shape, scale, zero_point):
    def draw(random):
        values = random.randint(0, 256, shape).astype(np.uint8).tobytes()
        return "Int8GivenTensorFill", {
            "shape": shape,
            "values": values,
            "Y_scale": scale,
            "Y_zero_point": zero_point,
        }

    return draw


def sums(count, scale):
    def draw(random):
        values = random.randint(-2000, 2000, count)
        return "Int8GivenIntTensorFill", {
            "shape": [count],
            "values": values,
            "Y_scale": scale,
            "Y_zero_point": 0,
        }

    return draw


def case(name, *operators, weights=None, outputs=None, expected=None, tolerance=0.0, **inputs):
    """By default, the outputs are those of the last operator."""
    assert name not in CASES, name
    random = np.random.RandomState(zlib.crc32(name.encode()))
    inputs = {blob: draw(random) for blob, draw in inputs.items()}
    drawn = {blob: draw(random) for blob, draw in (weights or {}).items()}
    fills = [
        op(x[0], "", blob, **x[1]) if isinstance(x, tuple) else fill(blob, x) for blob, x in drawn.items()
    ]
    outputs = outputs or " ".join(value for field, value in operators[-1] if field == "output")
    predict = net(*operators, inputs=" ".join([*inputs, *drawn]), outputs=outputs)
    result = expected and (lambda: expected(**inputs, **drawn))
    CASES[name] = Case(predict, fills, inputs, outputs.split(), result, tolerance)
