"""The compiler's product: everything that is needed to run a model."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from togi.binaries import Binary
from togi.runtime.coverage import Coverage
from togi.runtime.sizes import Sizes
from togi.specs import Array, TensorSpec, Variable


@dataclass(frozen=True)
class KernelInfo:
    """One task of the task graph, for profiles and `togi inspect`."""

    name: str
    nodes: tuple[str, ...]
    """The source nodes that were fused into it."""
    schedule: str
    operations: int
    """Arithmetic operations in one inference; a multiply-add counts as two.

    With free dimensions, this and `bytes_moved` are for typical shapes.
    """
    bytes_moved: int
    parallel: bool
    """Whether threads may split it."""
    dependencies: tuple[int, ...] = ()
    """The kernels that it waits for, for their results or for their space."""
    most_chunks: int = 1
    """How many threads it has work for, at typical shapes."""
    roams: bool = False
    """Whether any thread may run it, beside another branch."""
    functions: tuple[str, ...] = ()
    """The names of its code in `togi inspect`: an entry, and what that calls."""

    @property
    def needs_workers(self) -> bool:
        return self.parallel or self.roams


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
    blocks: tuple[Array, ...] = ()
    """Where each entry of the table at the start of `weights` leads."""
    sizes: Sizes | None = None
    """If any extent is not a number. `arena_bytes` and `scratch_bytes` are then for typical shapes."""
    pinned: Mapping[str, str] = field(default_factory=dict)
    variables: tuple[Variable, ...] = ()
    """The code takes their values after `inputs`, and gives the next ones after `outputs`."""
    imports: Mapping[str, int] = field(default_factory=dict)
    """The offset in `code` of the word that must hold the address of each of the user's C functions."""
    binaries: tuple[Binary, ...] = ()
    """The user's files that define those."""

    @property
    def results(self) -> tuple[TensorSpec, ...]:
        """The outputs, and then the variables."""
        following = (TensorSpec(v.name, v.initial.shape, v.initial.dtype) for v in self.variables)
        return (*self.outputs, *following)

    @property
    def coverage(self) -> Coverage:
        return Coverage(self.inputs, self.sizes, self.pinned)
