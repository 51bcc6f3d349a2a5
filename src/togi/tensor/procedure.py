"""What is not a tensor expression: several tensors that one piece of code computes together."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from togi.specs import Array, DType
from togi.tensor.expression import Tensor
from togi.tensor.extent import Extent, Symbol, symbols_of

Signature = tuple[tuple[Extent, ...], DType]
"""A tensor's shape and type."""


@dataclass(frozen=True, eq=False)
class Procedure(ABC):
    """It refers to its operands by position alone, and finds them and its results row-major and dense."""

    name: str
    operands: tuple[Tensor, ...]

    is_foldable = True
    """Whether the compiler evaluates it where its operands are constants."""

    @property
    @abstractmethod
    def signatures(self) -> Sequence[Signature]:
        """Those of the results."""

    @property
    @abstractmethod
    def inner_symbols(self) -> frozenset[Symbol]:
        """Those that its code uses and does not itself define."""

    @abstractmethod
    def evaluate(self, operands: Sequence[Array], symbols: Mapping[Symbol, int]) -> list[Array]:
        """The results, in NumPy."""

    @cached_property
    def results(self) -> tuple[Result, ...]:
        return tuple(
            Result(f"{self.name}.{number}", shape, dtype, self, number)
            for number, (shape, dtype) in enumerate(self.signatures)
        )

    @cached_property
    def symbols(self) -> frozenset[Symbol]:
        extents = (extent for tensor in (*self.operands, *self.results) for extent in tensor.shape)
        return self.inner_symbols | symbols_of(*extents)


@dataclass(frozen=True, eq=False, repr=False)
class Result(Tensor):
    procedure: Procedure
    position: int

    @cached_property
    def symbols(self) -> frozenset[Symbol]:
        return self.procedure.symbols
