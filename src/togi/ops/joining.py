"""Operators that join tensors."""

from togi.ops.node import Node, require
from togi.ops.registry import operator
from togi.ops.shapes import dimension_of, replaced, same_shape
from togi.tensor import Tensor, concatenate


@operator("Concat")
def concat(node: Node) -> Tensor:
    parts = node.all_inputs()
    dimension = dimension_of(node.integer("axis"), parts[0].rank)
    require(
        all(part.rank == parts[0].rank for part in parts) and _fit_together(parts, dimension),
        f"cannot join {[list(part.shape) for part in parts]} along axis {dimension}",
    )
    return concatenate(parts, dimension)


def _fit_together(parts: list[Tensor], dimension: int) -> bool:
    first, *others = (replaced(part.shape, [dimension], [0]) for part in parts)
    return all(same_shape(first, other) for other in others)
