"""Procedures that are a C function or an OpenCL kernel of the user's, as in docs/custom-operators.md."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from togi.errors import UnsupportedError
from togi.specs import Array
from togi.tensor.expression import Constant
from togi.tensor.extent import Extent, Symbol, symbols_of
from togi.tensor.procedure import Procedure, Signature


@dataclass(frozen=True)
class CFunction:
    symbol: str
    files: tuple[tuple[str | None, tuple[Path, ...]], ...]
    """What to link for each of some targets. None stands for any."""
    stack_bytes: int


@dataclass(frozen=True, eq=False)
class ForeignCall(Procedure):
    """One call, on the inference's own thread. Its results are the outputs, a status and a scratch."""

    function: CFunction
    inputs: tuple[int | Array | None, ...]
    """The position of an operand, or a constant, which stays among the weights, or nothing."""
    outputs: tuple[Signature, ...]
    sizes: tuple[Extent, ...]
    parameters: bytes
    scratch_bytes: Extent

    steps = 1
    operations = 0
    is_foldable = False

    @property
    def signatures(self) -> Sequence[Signature]:
        return [*self.outputs, ((), np.dtype(np.int32)), ((self.scratch_bytes,), np.dtype(np.uint8))]

    @property
    def inner_symbols(self) -> frozenset[Symbol]:
        return symbols_of(*self.sizes)

    def evaluate(self, operands: Sequence[Array], symbols: Mapping[Symbol, int]) -> list[Array]:
        raise UnsupportedError(f"The C function {self.function.symbol} runs only in a compiled model.")


@dataclass(frozen=True, eq=False)
class DeviceCall(Procedure):
    """One launch of `kernel`, which takes the inputs, the outputs and then the `arguments`."""

    source: str
    kernel: str
    inputs: tuple[int | Constant | None, ...]
    """The position of an operand, or a constant, or nothing."""
    outputs: tuple[Signature, ...]
    arguments: tuple[np.generic, ...]
    items: tuple[int, ...]
    group: tuple[int, ...] | None

    is_foldable = False

    @property
    def signatures(self) -> Sequence[Signature]:
        return self.outputs

    @property
    def inner_symbols(self) -> frozenset[Symbol]:
        return frozenset()

    def evaluate(self, operands: Sequence[Array], symbols: Mapping[Symbol, int]) -> list[Array]:
        raise UnsupportedError(f"The kernel {self.kernel} runs only on an OpenCL device.")
