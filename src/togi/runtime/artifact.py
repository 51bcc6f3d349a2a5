"""The compiler's product: everything that is needed to run a model of fixed shapes."""

from collections.abc import Mapping
from dataclasses import dataclass

from togi.specs import Array, TensorSpec


@dataclass(frozen=True)
class KernelInfo:
    """One task of the task graph, for profiles and `togi inspect`."""

    name: str
    nodes: tuple[str, ...]
    """The source nodes that were fused into it."""
    schedule: str
    operations: int
    """Arithmetic operations in one inference; a multiply-add counts as two."""
    bytes_moved: int
    parallel: bool


@dataclass(frozen=True, eq=False)
class Artifact:
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    target: str
    architecture: str
    features: tuple[str, ...]
    """The CPU features that the code may use, by their LLVM names."""
    code: bytes
    """A linked, position-independent image."""
    symbols: Mapping[str, int]
    """The offset of each function in `code`."""
    weights: Array
    """Packed constants, as page-aligned bytes."""
    arena_bytes: int
    scratch_bytes: int
    """Working memory that each thread needs beside the arena."""
    kernels: tuple[KernelInfo, ...]
    checks: tuple[str, ...] = ()
    """What is wrong with the inputs if each of the flags that follow the outputs is set."""
