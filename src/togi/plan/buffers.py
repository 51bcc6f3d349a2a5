"""Memory, and where in it a tensor's elements lie."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import TypeVar

from togi.tensor import Index, Tensor
from togi.tensor.extent import Extent, reserved
from togi.tensor.index import weighted_sum

_Size = TypeVar("_Size", int, Extent)


def aligned(size: _Size, alignment: int = 64) -> _Size:
    return -(-size // alignment) * alignment


class Region(Enum):
    INPUT = "input"
    OUTPUT = "output"
    ARENA = "arena"
    SCRATCH = "scratch"
    """Private to a thread, and live within one kernel."""


@dataclass(frozen=True, eq=False, repr=False)
class Buffer(Tensor):
    """A flat run of elements."""

    region: Region
    position: int = 0
    """Which of the model's inputs or outputs it is."""
    spare: int = 0
    """How many elements at its end are there only to be read past."""
    dimensions: tuple[Extent, ...] = ()
    """The shape of the tensor that it holds, for profiles."""
    order: tuple[int, ...] = ()
    """Those dimensions as they lie in memory, outermost first. Some of length 1 may be left out."""

    @property
    def bytes(self) -> Extent:
        """The most that it can need for the inputs' shapes."""
        return reserved(self.size) * self.dtype.itemsize

    @property
    def needed_bytes(self) -> Extent:
        return self.bytes - self.spare * self.dtype.itemsize


OVERREAD_BYTES = 4
"""Room after each integer buffer that togi owns, so that a dot product may read a whole last group."""


@dataclass(frozen=True)
class Ring:
    """Only the latest `rows` entries along `dimension` are kept."""

    dimension: int
    rows: int


@dataclass(frozen=True)
class Layout:
    buffer: Buffer
    strides: tuple[Extent, ...]
    offset: Extent = 0
    ring: Ring | None = None

    def address(self, indices: Sequence[Index]) -> Index:
        wrapped = list(indices)
        if self.ring:
            wrapped[self.ring.dimension] %= self.ring.rows
        return weighted_sum(zip(wrapped, self.strides, strict=True), self.offset)
