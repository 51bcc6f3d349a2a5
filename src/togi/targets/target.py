"""What the compiler may know about a CPU. Other code asks about these facts, never about a name."""

from dataclasses import dataclass

import numpy as np

from togi.specs import DType


@dataclass(frozen=True)
class DotProduct:
    """An instruction that gives, in each 32-bit lane, the exact sum of the products of the lane's parts."""

    intrinsic: str
    left: DType
    right: DType
    accumulates: bool
    """Whether it takes a running sum as its first operand and adds to it."""

    @property
    def group(self) -> int:
        return 4 // self.left.itemsize

    def takes(self, left: DType, right: DType) -> bool:
        return bool(np.can_cast(left, self.left) and np.can_cast(right, self.right))


@dataclass(frozen=True)
class Core:
    """Throughput and sizes for the cost model. They steer choices and never affect correctness."""

    l1_bytes: int = 32 << 10
    l2_bytes: int = 512 << 10
    issue_width: int = 4
    load_ports: int = 2
    vector_ports: int = 2
    accumulate_latency: int = 5


@dataclass(frozen=True)
class Target:
    name: str
    architecture: str
    features: frozenset[str]
    """Every instruction-set extension that code may use, by its LLVM name."""
    vector_bytes: int
    vector_registers: int
    fused_multiply_add: bool
    broadcasts_from_memory: bool
    masked_memory: bool
    """Whether loading or storing some lanes of a vector is one cheap instruction."""
    rounds_floats: bool
    """Whether an instruction rounds a float to a whole float."""
    dot_products: tuple[DotProduct, ...]
    """The fastest first."""
    core: Core

    @property
    def lanes(self) -> int:
        """The number of 32-bit values in a vector register."""
        return self.vector_bytes // 4

    @property
    def fingerprint(self) -> str:
        """Equal for targets that get the same code."""
        return f"{self.name} {self.architecture} {','.join(sorted(self.features))} {self.core}"
