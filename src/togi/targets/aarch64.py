"""64-bit Arm, which always has NEON."""

from togi.targets.dots import arm_dot_products
from togi.targets.target import Core, System, Target

BASELINE = frozenset({"fp-armv8", "neon"})
EXTENSIONS = frozenset({"dotprod", "i8mm"})
CORE = Core(l2_bytes=256 << 10, issue_width=3)

_TRIPLES = {
    "linux": "aarch64-unknown-linux-gnu",
    "windows": "aarch64-pc-windows-gnu",
    "macos": "arm64-apple-macosx11.0",
    "none": "aarch64-unknown-none-elf",
}


def aarch64_target(
    name: str, available: frozenset[str], core: Core = CORE, system: System = "linux"
) -> Target:
    return Target(
        name=name,
        architecture="aarch64",
        system=system,
        triple=_TRIPLES[system],
        cpu="generic",
        abi="",
        features=BASELINE | (EXTENSIONS & available),
        word_bytes=8,
        atomics=system != "none",
        has_fpu=True,
        has_double_fpu=True,
        integer_registers=29,
        vector_bytes=16,
        vector_registers=32,
        fused_multiply_add=True,
        broadcasts_from_memory=True,
        masked_memory=False,
        rounds_floats=True,
        saturates_conversions=True,
        ignores_nan=True,
        dot_products=arm_dot_products(BASELINE | (EXTENSIONS & available)),
        core=core,
    )
