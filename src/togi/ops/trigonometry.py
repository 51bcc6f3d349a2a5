"""The circular and hyperbolic functions, and their inverses."""

import math
from collections.abc import Callable

from togi.ops.functions import absolute, by_precision, cos, exp, expm1, log, log1p, polynomial, sin, sqrt
from togi.ops.node import Node
from togi.ops.patterns import elementwise
from togi.ops.registry import operator
from togi.tensor import Expr, Tensor, select

# From here on, x * x + 1 rounds to x * x even in float64, and later it overflows.
_HUGE = 2.0**27


def _atan(x: Expr) -> Expr:
    size = absolute(x)
    tangent = select(size > 1, 1 / size, size)
    halved = tangent / (1 + sqrt(1 + tangent * tangent))
    # Up to tan(pi / 8), the first term that is left out is under a fifth of the sum's last place.
    series = [(-1) ** n / (2 * n + 1) for n in range(by_precision(x, 9, 20))]
    angle = 2 * halved * polynomial(series, halved * halved)
    return _with_sign_of(x, select(size > 1, math.pi / 2 - angle, angle))


def _cosh(x: Expr) -> Expr:
    # Through the root, since exp overflows sooner than cosh does.
    root = exp(absolute(x) * 0.5)
    rising = root * 0.5 * root
    return rising + 0.25 / rising


def _sinh(x: Expr) -> Expr:
    half = absolute(x) * 0.5
    return _with_sign_of(x, expm1(half) * ((1 + exp(-half)) * _cosh(half)))


def _asinh(x: Expr) -> Expr:
    size = absolute(x)
    near = log1p(size + size * size / (1 + sqrt(1 + size * size)))
    return _with_sign_of(x, select(size < _HUGE, near, log(size) + math.log(2)))


def _acosh(x: Expr) -> Expr:
    return select(x < _HUGE, log1p(x - 1 + sqrt(x - 1) * sqrt(x + 1)), log(x) + math.log(2))


def _atanh(x: Expr) -> Expr:
    size = absolute(x)
    return _with_sign_of(x, 0.5 * log1p(2 * size / (1 - size)))


def _with_sign_of(x: Expr, size: Expr) -> Expr:
    return select(x < 0, -size, size)


_FORMULAS: dict[str, Callable[[Expr], Expr]] = {
    "Acos": lambda x: 2 * _atan(sqrt((1 - x) / (1 + x))),
    "Acosh": _acosh,
    "Asin": lambda x: _atan(x / sqrt((1 - x) * (1 + x))),
    "Asinh": _asinh,
    "Atan": _atan,
    "Atanh": _atanh,
    "Cos": cos,
    "Cosh": _cosh,
    "Sin": sin,
    "Sinh": _sinh,
    "Tan": lambda x: sin(x) / cos(x),
}


@operator(*_FORMULAS)
def formula(node: Node) -> Tensor:
    return elementwise(_FORMULAS[node.operator], node.input(0))
