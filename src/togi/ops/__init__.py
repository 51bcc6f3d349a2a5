"""The operators. Each is one function that states its maths; shapes, values and code follow from it.

    @operator("Relu")
    def relu(node: Node) -> Tensor:
        return elementwise(lambda x: maximum(x, 0), node.input(0))

Generated code trusts the indices that it is given, so an operator must `require` what keeps them in range.
"""

from togi.ops import (  # noqa: F401 (importing a family registers its operators)
    activations,
    arithmetic,
    constants,
    conversion,
    convolution,
    cumulative,
    determinant,
    einsum,
    filtering,
    gathering,
    indicators,
    integer,
    joining,
    logic,
    matrices,
    mel,
    microsoft,
    ml,
    normalization,
    optionals,
    packed,
    padding,
    pooling,
    randomness,
    recurrences,
    reductions,
    regions,
    reshaping,
    resize,
    sampling,
    scattering,
    signal,
    slicing,
    sorting,
    suppression,
    trigonometry,
    unpooling,
)
from togi.ops.node import Attribute, Node, NotConstantError, Stream, Typed
from togi.ops.registry import declare, supported_operators

__all__ = ["Attribute", "Node", "NotConstantError", "Stream", "Typed", "declare", "supported_operators"]
