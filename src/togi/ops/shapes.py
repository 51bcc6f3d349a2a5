"""Arithmetic on shapes and dimension numbers that come from a model, and so must be checked."""

from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import TypeVar

from togi.limits import check_shape
from togi.ops.node import require
from togi.tensor import Extent, Symbolic, Tensor
from togi.tensor.extent import DataDependentError, agree, pin, symbols_of

Shape = tuple[Extent, ...]

_Item = TypeVar("_Item")


class UnprovenEqualityError(DataDependentError):
    """Two lengths should be equal, and only the data can tell whether they are."""

    def __init__(self, message: str, extents: tuple[Extent, ...] = ()) -> None:
        super().__init__(message)
        self.extents = extents


def checked_shape(extents: Iterable[Extent]) -> Shape:
    shape = tuple(extents)
    require(all(extent >= 0 for extent in shape), f"the shape {list(shape)} has a negative extent")
    check_shape(shape)
    return shape


def dimension_of(axis: int, rank: int) -> int:
    """The dimension that an ONNX axis names; a negative one counts from the end."""
    require(-rank <= axis < rank, f"axis {axis} is out of range for rank {rank}")
    return axis % rank


def dimensions_of(axes: Sequence[int], rank: int) -> tuple[int, ...]:
    dimensions = tuple(dimension_of(axis, rank) for axis in axes)
    require(len(set(dimensions)) == len(dimensions), f"the axes {list(axes)} name a dimension twice")
    return dimensions


def numbers(extents: Iterable[Extent]) -> tuple[int, ...]:
    """For what cannot be said in formulas, such as the size of a table. It pins their free dimensions."""
    return tuple(map(int, extents))


def same_shape(left: Sequence[Extent], right: Sequence[Extent]) -> bool:
    """Whether the values are equal, even if the formulas are not."""
    return len(left) == len(right) and all(map(_must_agree, left, right))


def holds_one_value(tensor: Tensor) -> bool:
    """With `==` a free length would be an error, and an error pins every dimension of the node's inputs."""
    return agree(tensor.size, 1)


def require_shape(tensor: Tensor, shape: Sequence[Extent]) -> None:
    require(same_shape(tensor.shape, shape), f"'{tensor.name}' is {list(tensor.shape)}, not {list(shape)}")


def require_rank(tensor: Tensor, *ranks: int) -> None:
    wanted = " or ".join(map(str, ranks))
    require(tensor.rank in ranks, f"'{tensor.name}' is {list(tensor.shape)}, but must have rank {wanted}")


def fits_within(inner: Extent, outer: Extent) -> bool:
    """Whether `inner <= outer`. Where only the data can tell, they are to be equal, as they usually are."""
    try:
        return inner <= outer
    except DataDependentError as error:
        raise UnprovenEqualityError(str(error), (inner, outer)) from None


def broadcast_shape(*shapes: Shape) -> Shape:
    """Only the number 1 stretches. A formula whose value is 1 and that has to stretch is pinned."""
    extents = []
    for column in zip_longest(*map(reversed, shapes), fillvalue=1):
        extent, *others = sorted(set(column) - {1}, key=_complexity) or [1]
        for other in others:
            if _must_agree(extent, other):
                continue
            unit, extent = (other, extent) if agree(other, 1) else (extent, other)
            require(agree(unit, 1), f"shapes {' and '.join(str(list(s)) for s in shapes)} do not broadcast")
            pin(symbols_of(unit))
        extents.append(extent)
    return tuple(reversed(extents))


def broadcasts_to(shape: Shape, target: Shape) -> bool:
    return same_shape(broadcast_shape(shape, target), target)


def require_broadcast_to(shape: Shape, target: Shape) -> None:
    require(broadcasts_to(shape, target), f"{list(shape)} does not broadcast to {list(target)}")


def replaced(items: Sequence[_Item], positions: Iterable[int], values: Iterable[_Item]) -> tuple[_Item, ...]:
    """A shape or a tuple of indices with other values at some positions."""
    changes = dict(zip(positions, values, strict=True))
    return tuple(changes.get(position, item) for position, item in enumerate(items))


def _must_agree(left: Extent, right: Extent) -> bool:
    try:
        return agree(left, right)
    except DataDependentError as error:
        raise UnprovenEqualityError(str(error), (left, right)) from None


def _complexity(extent: Extent) -> tuple[bool, int, str]:
    """Of equal extents the simplest is kept, since every later formula is built on it."""
    return isinstance(extent, Symbolic), len(str(extent)), str(extent)
