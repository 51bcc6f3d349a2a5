"""Activation functions."""

from collections.abc import Callable

import numpy as np

from togi.ops.functions import absolute, exp, real, sigmoid, softplus, tanh
from togi.ops.gaussian import approximate_gelu, erf, gelu
from togi.ops.node import Node, require
from togi.ops.patterns import elementwise, reshaped
from togi.ops.registry import operator
from togi.ops.shapes import holds_one_value, require_broadcast_to
from togi.tensor import Expr, Tensor, clamp, constant, literal, maximum, minimum, select

_Activation = Callable[[Node, Expr], Expr]


def _activation(name: str) -> Callable[[_Activation], _Activation]:
    """Registers an operator that maps each element of its one input by itself."""

    def register(function: _Activation) -> _Activation:
        operator(name)(lambda node: elementwise(lambda x: function(node, x), node.input(0)))
        return function

    return register


_FORMULAS: dict[str, Callable[[Expr], Expr]] = {
    "Erf": lambda x: erf(real(x)),
    "HardSwish": lambda x: x * clamp(x * (1 / 6) + 0.5, 0, 1),
    "Mish": lambda x: x * tanh(softplus(x)),
    "Relu": lambda x: maximum(x, 0),
    "Sigmoid": sigmoid,
    "Softplus": softplus,
    "Softsign": lambda x: x / (1 + absolute(x)),
    "Tanh": tanh,
}


@operator(*_FORMULAS)
def formula(node: Node) -> Tensor:
    return elementwise(_FORMULAS[node.operator], node.input(0))


@_activation("Celu")
def celu(node: Node, x: Expr) -> Expr:
    alpha = node.real("alpha", 1.0)
    require(alpha != 0, "alpha cannot be zero")
    return maximum(x, 0) + minimum(alpha * (exp(x * (1 / alpha)) - 1), 0)


@_activation("Elu")
def elu(node: Node, x: Expr) -> Expr:
    return select(x < 0, node.real("alpha", 1.0) * (exp(x) - 1), x)


@_activation("Gelu")
def gelu_(node: Node, x: Expr) -> Expr:
    return approximate_gelu(x) if node.choice("approximate", "none", "tanh") == "tanh" else gelu(x)


@_activation("HardSigmoid")
def hard_sigmoid(node: Node, x: Expr) -> Expr:
    return clamp(x * node.real("alpha", 0.2) + node.real("beta", 0.5), 0, 1)


@_activation("LeakyRelu")
def leaky_relu(node: Node, x: Expr) -> Expr:
    return select(x < 0, x * node.real("alpha", 0.01), x)


@_activation("Selu")
def selu(node: Node, x: Expr) -> Expr:
    alpha, gamma = node.real("alpha", 1.6732632423543772), node.real("gamma", 1.0507009873554805)
    return gamma * select(x > 0, x, alpha * (exp(x) - 1))


@_activation("Shrink")
def shrink(node: Node, x: Expr) -> Expr:
    bias, limit = node.real("bias", 0.0), node.real("lambd", 0.5)
    return select(real(x) < -limit, x + bias, select(x > limit, x - bias, 0))


@_activation("Swish")
def swish(node: Node, x: Expr) -> Expr:
    return x * sigmoid(x * node.real("alpha", 1.0))


@_activation("ThresholdedRelu")
def thresholded_relu(node: Node, x: Expr) -> Expr:
    return select(x > node.real("alpha", 1.0), x, 0)


@operator("Clip")
def clip(node: Node) -> Tensor:
    x = node.input(0)
    limits: dict[Callable[[Expr, Expr], Expr], Tensor] = {}
    for position, name, limiter in ((1, "min", maximum), (2, "max", minimum)):
        if name in node.attributes:
            limits[limiter] = constant(np.array(literal(node.real(name), x.dtype).value, x.dtype))
        elif (limit := node.optional(position)) is not None:
            require(holds_one_value(limit), f"{name} must be a scalar, not {list(limit.shape)}")
            limits[limiter] = limit

    def limited(value: Expr, *bounds: Expr) -> Expr:
        for limiter, bound in zip(limits, bounds, strict=True):
            value = limiter(value, bound)
        return value

    return reshaped(elementwise(limited, x, *limits.values()), x.shape)


@operator("PRelu")
def prelu(node: Node) -> Tensor:
    data, slopes = node.input(0), node.input(1)
    require_broadcast_to(slopes.shape, data.shape)
    return elementwise(lambda x, slope: select(x < 0, x * slope, x), data, slopes)
