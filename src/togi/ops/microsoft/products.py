"""Matrix products and convolutions, with the transposes, scales or activations around them."""

from collections.abc import Mapping

import numpy as np

from togi.errors import UnsupportedError
from togi.ops.matrices import matrix_product
from togi.ops.microsoft.domain import REAL, microsoft, standard
from togi.ops.node import Attribute, Node, require
from togi.ops.patterns import elementwise, transposed
from togi.ops.shapes import require_shape
from togi.tensor import Expr, Tensor, clamp

# The parameters of each activation that ONNX Runtime fuses, in the order of FusedConv's list.
_ACTIVATIONS = {
    "Clip": ("min", "max"),
    "Elu": ("alpha",),
    "HardSigmoid": ("alpha", "beta"),
    "HardSwish": (),
    "LeakyRelu": ("alpha",),
    "Relu": (),
    "Selu": ("alpha", "gamma"),
    "Sigmoid": (),
    "Softplus": (),
    "Softsign": (),
    "Tanh": (),
    "ThresholdedRelu": ("alpha",),
}
_GEMM_ATTRIBUTES = ("alpha", "beta", "transA", "transB")
_CONV_ATTRIBUTES = ("auto_pad", "dilations", "group", "kernel_shape", "pads", "strides")


@microsoft("FusedMatMul", [REAL, REAL], ["alpha", "transA", "transB", "transBatchA", "transBatchB"])
def fused_matmul(node: Node) -> Tensor:
    a, b, alpha = _factor(node, 0, "A"), _factor(node, 1, "B"), node.real("alpha", 1.0)
    return matrix_product(a, b, Expr.__mul__, lambda total, _: total if alpha == 1 else total * alpha)


@microsoft(
    "FusedGemm",
    [REAL] * 3,
    [*_GEMM_ATTRIBUTES, "activation", "activation_alpha", "activation_beta", "activation_gamma"],
)
def fused_gemm(node: Node) -> Tensor:
    [y] = standard(node, "Gemm", *node.inputs, **_given(node, _GEMM_ATTRIBUTES))
    names = [name for name in _parameter_names(node) if f"activation_{name}" in node.attributes]
    return _activated(node, y, {name: node.real(f"activation_{name}") for name in names})


@microsoft("FusedConv", [REAL] * 4, [*_CONV_ATTRIBUTES, "activation", "activation_params"])
def fused_conv(node: Node) -> Tensor:
    [y] = standard(node, "Conv", *node.inputs[:3], **_given(node, _CONV_ATTRIBUTES))
    if (residual := node.optional(3)) is not None:
        require_shape(residual, y.shape)
        y = elementwise(Expr.__add__, y, residual)
    names = _parameter_names(node)
    values = node.reals("activation_params") if names else ()
    require(len(values) == len(names), f"activation_params must give {' and '.join(names)}")
    return _activated(node, y, dict(zip(names, values, strict=True)))


def _factor(node: Node, position: int, letter: str) -> Tensor:
    x = node.input(position)
    order = list(range(x.rank))
    if node.flag(f"transBatch{letter}"):
        require(x.rank >= 3, f"transBatch{letter} needs a batch dimension, which {list(x.shape)} lacks")
        order.insert(-1, order.pop(0))
    if node.flag(f"trans{letter}"):
        order[-2:] = reversed(order[-2:])
    return x if order == sorted(order) else transposed(x, order)


def _given(node: Node, names: tuple[str, ...]) -> dict[str, Attribute]:
    return {name: value for name, value in node.attributes.items() if name in names}


def _parameter_names(node: Node) -> tuple[str, ...]:
    if "activation" not in node.attributes:
        return ()
    if (name := node.text("activation")) not in _ACTIVATIONS:
        raise UnsupportedError(f"the activation '{name}' is not supported")
    return _ACTIVATIONS[name]


def _activated(node: Node, x: Tensor, parameters: Mapping[str, float]) -> Tensor:
    if "activation" not in node.attributes:
        return x
    if (name := node.text("activation")) == "Clip":  # Its limits are no longer attributes.
        low, high = parameters.get("min", -np.inf), parameters.get("max", np.inf)
        return elementwise(lambda value: clamp(value, low, high), x)
    return standard(node, name, x, **parameters)[0]
