"""The kinds of GELU."""

from togi.ops.functions import sigmoid
from togi.ops.microsoft.domain import REAL, microsoft, standard
from togi.ops.microsoft.views import biased
from togi.ops.node import Node
from togi.ops.patterns import elementwise
from togi.tensor import Tensor


@microsoft("Gelu", [REAL])
def gelu(node: Node) -> list[Tensor]:
    return standard(node, "Gelu", node.input(0))


@microsoft("BiasGelu", [REAL, REAL])
def bias_gelu(node: Node) -> list[Tensor]:
    return standard(node, "Gelu", biased(node.input(0), node.input(1)))


@microsoft("FastGelu", [REAL, REAL])
def fast_gelu(node: Node) -> list[Tensor]:
    return standard(node, "Gelu", biased(node.input(0), node.optional(1)), approximate="tanh")


@microsoft("QuickGelu", [REAL], ["alpha"])
def quick_gelu(node: Node) -> Tensor:
    return elementwise(lambda x: x * sigmoid(x * node.real("alpha", 1.702)), node.input(0))
