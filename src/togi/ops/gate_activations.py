"""The activation functions that a recurrent operator names in its attributes."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from togi.ops.functions import absolute, exp, sigmoid, softplus, tanh
from togi.ops.node import Node, require
from togi.tensor import Expr, clamp, maximum, select

Activation = Callable[[Expr], Expr]

# Each with the defaults of the parameters that it takes: none, alpha, or alpha and beta.
_FORMULAS: dict[str, tuple[Callable[..., Expr], tuple[float, ...]]] = {
    "affine": (lambda x, alpha, beta: x * alpha + beta, (1.0, 0.0)),
    "elu": (lambda x, alpha: select(x < 0, alpha * (exp(x) - 1), x), (1.0,)),
    "hardsigmoid": (lambda x, alpha, beta: clamp(x * alpha + beta, 0, 1), (0.2, 0.5)),
    "leakyrelu": (lambda x, alpha: select(x < 0, x * alpha, x), (0.01,)),
    "relu": (lambda x: maximum(x, 0), ()),
    "scaledtanh": (lambda x, alpha, beta: alpha * tanh(x * beta), (1.0, 1.0)),
    "sigmoid": (sigmoid, ()),
    "softplus": (softplus, ()),
    "softsign": (lambda x: x / (1 + absolute(x)), ()),
    "tanh": (tanh, ()),
    "thresholdedrelu": (lambda x, alpha: select(x > alpha, x, 0), (1.0,)),
}


def gate_activations(node: Node, defaults: Sequence[str], directions: int) -> list[list[Activation]]:
    """As many for each direction as there are `defaults`."""
    each = len(defaults)
    names = [str(name) for name in node.array("activations", np.tile(defaults, directions)).flat]
    # RNN's own default lists both directions, whether or not the node has both.
    require(
        len(names) in (each * directions, each * 2),
        f"it needs {each * directions} activations, not {len(names)}",
    )
    parameters = [
        iter(node.reals(name) if name in node.attributes else ())
        for name in ("activation_alpha", "activation_beta")
    ]
    functions = [_activation(name, parameters) for name in names]
    return [functions[direction * each : (direction + 1) * each] for direction in range(directions)]


def _activation(name: str, parameters: Sequence[Iterator[float]]) -> Activation:
    """It uses up an alpha and a beta only if it takes them."""
    require(name.lower() in _FORMULAS, f"'{name}' is not an activation")
    formula, defaults = _FORMULAS[name.lower()]
    values = [next(given, default) for given, default in zip(parameters, defaults, strict=False)]
    return lambda x: formula(x, *values)
