"""32-bit Arm: application cores, which run Linux, and microcontrollers."""

from togi.targets.dots import WIDENING, arm_dot_products
from togi.targets.target import Core, System, Target

FPUS = {
    "none": frozenset[str](),
    "vfp": frozenset({"vfp2"}),
    "vfpv2": frozenset({"vfp2"}),
    "vfpv3-d16": frozenset({"vfp3d16"}),
    "vfpv3": frozenset({"vfp3"}),
    "vfpv4-d16": frozenset({"vfp4d16"}),
    "vfpv4": frozenset({"vfp4"}),
    "neon": frozenset({"vfp3", "neon"}),
    "neon-vfpv4": frozenset({"vfp4", "neon"}),
    "neon-vfpv3": frozenset({"vfp3", "neon"}),
    "neon-fp16": frozenset({"vfp3", "neon"}),
    "neon-fp-armv8": frozenset({"vfp4", "neon"}),
    "crypto-neon-fp-armv8": frozenset({"vfp4", "neon"}),
    "fp-armv8": frozenset({"vfp4"}),
    "fpv4-sp-d16": frozenset({"vfp4d16sp"}),
    "fpv5-sp-d16": frozenset({"fp-armv8d16sp"}),
    "fpv5-d16": frozenset({"fp-armv8d16"}),
}
"""The features that togi uses of each `-mfpu`."""

_FLOAT = frozenset().union(*FPUS.values(), {"mve.fp"})
_DOUBLE = _FLOAT - {"vfp4d16sp", "fp-armv8d16sp", "mve.fp"}
_FUSING = _FLOAT - {"vfp2", "vfp3d16", "vfp3", "neon"}

_APPLICATION_CORE = Core(
    l2_bytes=256 << 10, issue_width=2, load_ports=1, vector_ports=1, accumulate_latency=8
)
_MICROCONTROLLER = Core(issue_width=1, load_ports=1, vector_ports=1, accumulate_latency=2).without_caches()


def arm_target(name: str, version: str, features: frozenset[str], system: System, hard_float: bool) -> Target:
    """`version` is as in a triple, such as armv7a. With `hard_float`, callers pass floats in the FPU."""
    has_fpu = bool(features & _FLOAT)
    vector_registers = 16 if "neon" in features else 8 if "mve.fp" in features else 0
    convention = "eabihf" if hard_float and has_fpu else "eabi"
    return Target(
        name=name,
        architecture="arm",
        system=system,
        triple=f"{version}-unknown-{'linux-gnu' if system == 'linux' else 'none-'}{convention}",
        cpu="generic",
        abi="",
        features=features,
        word_bytes=4,
        atomics=system != "none",
        has_fpu=has_fpu,
        has_double_fpu=bool(features & _DOUBLE),
        integer_registers=8 if version in ("thumbv6m", "thumbv8m.base") else 14,
        vector_bytes=16 if vector_registers else 4,
        vector_registers=vector_registers or (32 if has_fpu else 0),
        fused_multiply_add=bool(features & _FUSING),
        broadcasts_from_memory="neon" in features,
        masked_memory="mve.fp" in features,
        rounds_floats=False,  # some do, but not for every type of float
        saturates_conversions=True,
        ignores_nan=False,
        dot_products=(WIDENING,) if "neon" in features else arm_dot_products(features),
        core=_MICROCONTROLLER if version.startswith("thumb") else _APPLICATION_CORE,
    )
