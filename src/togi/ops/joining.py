"""Operators that join tensors."""

from togi.ops.node import Node, require
from togi.ops.registry import operator
from togi.ops.shapes import dimension_of, replaced
from togi.tensor import Tensor, concatenate


@operator("Concat")
def concat(node: Node) -> Tensor:
    parts = node.all_inputs()
    dimension = dimension_of(node.integer("axis"), parts[0].rank)
    sections = {replaced(part.shape, [dimension], [0]) for part in parts}
    require(len(sections) == 1, f"cannot join {[list(part.shape) for part in parts]} along axis {dimension}")
    return concatenate(parts, dimension)
