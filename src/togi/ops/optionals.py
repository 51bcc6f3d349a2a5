"""The operators that ask about an optional value. togi has no such type, but they take plain tensors too."""

import numpy as np

from togi.ops.node import Node, Typed
from togi.ops.registry import operator
from togi.tensor import Tensor, constant


@operator("OptionalHasElement")
def has_element(node: Node) -> Tensor:
    return constant(np.array(node.optional(0) is not None))


@operator("OptionalGetElement")
def get_element(node: Node) -> Typed:
    return Typed(node.input(0), node.input_type(0))
