"""What the compiler may know about a CPU. Other code asks about these facts, never about a name."""

from dataclasses import dataclass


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
    core: Core

    @property
    def lanes(self) -> int:
        """The number of 32-bit values in a vector register."""
        return self.vector_bytes // 4

    @property
    def fingerprint(self) -> str:
        """Equal for targets that get the same code."""
        return f"{self.name} {self.architecture} {','.join(sorted(self.features))} {self.core}"
