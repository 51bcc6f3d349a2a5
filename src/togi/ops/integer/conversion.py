"""The ways into a quantised tensor, out of one, and from one coding to another."""

import numpy as np

from togi.ops.functions import absolute, equal, nearest
from togi.ops.integer.coding import operand_of, result_of
from togi.ops.integer.fixed_point import Multiplier
from togi.ops.integer.rescaling import rescaled
from togi.ops.node import Node, require
from togi.ops.patterns import elementwise
from togi.ops.registry import operator
from togi.tensor import Expr, Tensor, cast, clamp, select


@operator("togi.Quantize")
def quantize_tensor(node: Node) -> Tensor:
    """It divides, as ONNX says. Normalised pixels often lie on ties, which a reciprocal would tip over."""
    x, y, ties = node.input(0), result_of(node), node.choice("ties", "even", "away")
    require(x.dtype.kind not in "bu", f"tensor '{x.name}' is {x.dtype}, which cannot be quantised")

    def element(real: Expr) -> Expr:
        steps = cast(real, np.float32) / y.scale
        if ties == "away":
            beyond = select(steps < 0, steps - 0.5, steps + 0.5)
            steps = select(equal(absolute(steps - nearest(steps)), 0.5), beyond, steps)
        return y.from_real(steps)

    return elementwise(element, x)


@operator("togi.Dequantize")
def dequantize_tensor(node: Node) -> Tensor:
    x = operand_of(node)
    return elementwise(lambda code: x.centred(code, np.float32) * x.scale, x.tensor)


@operator("togi.Requantize")
def requantize(node: Node) -> Tensor:
    """With a narrow `y_range`, this is also Relu and Clip. A part of a concatenation rounds `once`."""
    x, y = operand_of(node), result_of(node)
    if y.is_coded_as(x):
        return elementwise(lambda code: clamp(code, y.low, y.high), x.tensor)
    rule = Multiplier.rounding_once if node.flag("once") else Multiplier.rounding_twice
    return elementwise(lambda code: rescaled(x.centred(code), x.scale / y.scale, y, (), rule), x.tensor)


@operator("togi.FlipSign")
def flip_sign(node: Node) -> Tensor:
    """From int8 to the uint8 that is greater by 128, or back, as `to` says."""
    x, to = node.input(0), node.choice("to", "uint8", "int8")
    expected = "int8" if to == "uint8" else "uint8"
    require(x.dtype == expected, f"tensor '{x.name}' is {x.dtype}, but its zero point is {expected}")
    return with_flipped_sign(x)


def with_flipped_sign(x: Tensor) -> Tensor:
    if x.dtype == np.int8:
        return elementwise(lambda code: cast(code, np.uint8) ^ 0x80, x)
    return elementwise(lambda code: cast(code ^ 0x80, np.int8), x)
