"""Arithmetic on shapes and dimension numbers that come from a model, and so must be checked."""

import math
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import TypeVar

from togi.errors import UnsupportedError
from togi.ops.node import require

Shape = tuple[int, ...]

_Item = TypeVar("_Item")

# Far beyond any memory, yet small enough that no offset in bytes can overflow.
_MOST_ELEMENTS = 2**40


def checked_shape(extents: Iterable[int]) -> Shape:
    shape = tuple(extents)
    require(all(extent >= 0 for extent in shape), f"the shape {list(shape)} has a negative extent")
    if math.prod(max(extent, 1) for extent in shape) > _MOST_ELEMENTS:
        raise UnsupportedError(f"a tensor of shape {list(shape)} is too large")
    return shape


def dimension_of(axis: int, rank: int) -> int:
    """The dimension that an ONNX axis names; a negative one counts from the end."""
    require(-rank <= axis < rank, f"axis {axis} is out of range for rank {rank}")
    return axis % rank


def dimensions_of(axes: Sequence[int], rank: int) -> tuple[int, ...]:
    dimensions = tuple(dimension_of(axis, rank) for axis in axes)
    require(len(set(dimensions)) == len(dimensions), f"the axes {list(axes)} name a dimension twice")
    return dimensions


def broadcast_shape(*shapes: Shape) -> Shape:
    extents = []
    for column in zip_longest(*map(reversed, shapes), fillvalue=1):
        stretched = set(column) - {1}
        require(len(stretched) <= 1, f"shapes {' and '.join(str(list(s)) for s in shapes)} do not broadcast")
        extents.append(stretched.pop() if stretched else 1)
    return tuple(reversed(extents))


def require_broadcast_to(shape: Shape, target: Shape) -> None:
    require(broadcast_shape(shape, target) == target, f"{list(shape)} does not broadcast to {list(target)}")


def replaced(items: Sequence[_Item], positions: Iterable[int], values: Iterable[_Item]) -> tuple[_Item, ...]:
    """A shape or a tuple of indices with other values at some positions."""
    changes = dict(zip(positions, values, strict=True))
    return tuple(changes.get(position, item) for position, item in enumerate(items))
