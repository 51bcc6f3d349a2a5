"""RISC-V, of 32 or 64 bits."""

from togi.targets.dots import WIDENING
from togi.targets.target import Core, System, Target

EXTENSIONS = frozenset({"m", "a", "f", "d", "c", "v", "zba", "zbb", "zbs"})
"""Those that togi has a use for."""

_APPLICATION_CORE = Core(
    l2_bytes=256 << 10, issue_width=1, load_ports=1, vector_ports=1, accumulate_latency=4
)
_MICROCONTROLLER = Core(issue_width=1, load_ports=1, vector_ports=1, accumulate_latency=2).without_caches()


def riscv_target(name: str, bits: int, available: frozenset[str], system: System, abi: str = "") -> Target:
    """Without an `abi`, floats are passed in the widest registers that there are."""
    features = available & EXTENSIONS
    vectors = "v" in features
    floats = "d" if "d" in features else "f" if "f" in features else ""
    return Target(
        name=name,
        architecture=f"riscv{bits}",
        system=system,
        triple=f"riscv{bits}-unknown-{'linux-gnu' if system == 'linux' else 'none-elf'}",
        cpu=f"generic-rv{bits}",
        abi=abi or f"{'lp64' if bits == 64 else 'ilp32'}{floats}",
        # Code for the shortest vectors that V allows runs on any longer ones.
        features=features | {"zvl128b"} if vectors else features,
        word_bytes=bits // 8,
        atomics=system != "none" and "a" in features,
        has_fpu=bool(floats),
        has_double_fpu=floats == "d",
        integer_registers=28,
        # Registers are used in pairs, which halves the instructions. The first pair holds masks.
        vector_bytes=32 if vectors else 4,
        vector_registers=15 if vectors else 32 if floats else 0,
        fused_multiply_add=bool(floats),
        broadcasts_from_memory=vectors,
        masked_memory=False,
        rounds_floats=False,
        saturates_conversions=True,
        ignores_nan=bool(floats),
        dot_products=(WIDENING,) if vectors else (),
        core=_MICROCONTROLLER if system == "none" else _APPLICATION_CORE,
    )
