"""What the compiler may know about a CPU. Other code asks about these facts, never about a name."""

from dataclasses import dataclass, replace
from typing import Literal

from togi.specs import Rounding
from togi.targets.dots import DotProduct

System = Literal["linux", "windows", "macos", "none"]


@dataclass(frozen=True)
class Core:
    """Throughput and sizes for the cost model. They steer choices and never affect correctness."""

    l1_bytes: int = 32 << 10
    l2_bytes: int = 512 << 10
    issue_width: int = 4
    load_ports: int = 2
    vector_ports: int = 2
    accumulate_latency: int = 5
    cache_line_bytes: int = 64
    integer_multipliers: int = 1
    """For vectors. A core with one loses more by being taken for one with two than the other way round."""

    @property
    def has_caches(self) -> bool:
        """A microcontroller has none. Its memory is as fast as a cache, and as small."""
        return self.l2_bytes > 0

    @property
    def alignment(self) -> int:
        """Of a buffer: a cache line, and at least the widest element."""
        return max(self.cache_line_bytes, 8)

    def without_caches(self) -> "Core":
        return replace(self, l1_bytes=0, l2_bytes=0, cache_line_bytes=0)


@dataclass(frozen=True)
class Target:
    name: str
    architecture: str
    """One of x86_64, aarch64, arm, riscv64 and riscv32."""
    system: System
    triple: str
    cpu: str
    """LLVM's name for the baseline to which `features` are added."""
    abi: str
    """LLVM's name for the calling convention, where the triple leaves it open."""
    features: frozenset[str]
    """Every instruction-set extension that code may use, by its LLVM name."""
    word_bytes: int
    """The size of a pointer."""
    atomics: bool
    """Without them there is one core, and code has no threads."""
    has_fpu: bool
    has_double_fpu: bool
    """Whether the FPU handles float64 too."""
    integer_registers: int
    """Those that a compiler may allocate."""
    vector_bytes: int
    """4 on a scalar core."""
    vector_registers: int
    """On a scalar core, its float registers: none without an FPU."""
    fused_multiply_add: bool
    broadcasts_from_memory: bool
    masked_memory: bool
    """Whether loading or storing some lanes of a vector is one cheap instruction."""
    rounds_floats: bool
    """Whether an instruction rounds a float to a whole float."""
    saturates_conversions: bool
    """Whether a float too large for an integer gives the largest one, and not the least as on x86."""
    ignores_nan: bool
    """Whether an instruction gives the larger of two floats, and the other one where one is NaN."""
    dot_products: tuple[DotProduct, ...]
    """The fastest first."""
    core: Core
    float_vector_bytes: int | None = None
    """Where floats have wider instructions than integers."""
    packs_integers: bool = False
    """Whether the cheapest way to narrow a vector saturates, and a float out of range rounds to the least."""

    def for_floats(self) -> "Target":
        """The better choice for a program that does little with integers."""
        if self.float_vector_bytes is None:
            return self
        return replace(self, vector_bytes=self.float_vector_bytes, dot_products=(), float_vector_bytes=None)

    @property
    def lanes(self) -> int:
        """The number of 32-bit values in a vector register."""
        return self.vector_bytes // 4

    @property
    def as_scalar(self) -> "Target":
        """For a nest whose sums are scalars, though the core has vectors."""
        return replace(self, vector_bytes=4)

    @property
    def default_rounding(self) -> Rounding:
        """The fast mode requantises through floats, which is the slow way without an FPU."""
        return "fast" if self.has_fpu else "reference"

    @property
    def core_key(self) -> str:
        """Equal for targets on which the same code is likely to be the fastest. Tuning records carry it."""
        caches = f"l1={self.core.l1_bytes >> 10}K l2={self.core.l2_bytes >> 10}K"
        return f"{self.architecture} {','.join(sorted(self.features))} {caches}"

    @property
    def fingerprint(self) -> str:
        """Equal for targets that get the same code."""
        return f"{self.name} {self.triple} {self.abi} {','.join(sorted(self.features))} {self.core}"
