"""Chooses the least capable of QEMU's CPUs that has a target's features, so that other instructions trap."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from togi.errors import TargetError
from togi.targets import Target

_Choice = TypeVar("_Choice")
_MB = 1 << 20


class Region(NamedTuple):
    origin: int
    bytes: int


@dataclass(frozen=True)
class MemoryMap:
    boot: Region
    """Where the core looks at reset."""
    flash: Region
    """For code and weights. On most boards it is their largest RAM, in place of a flash that is too small."""
    ram: Region


@dataclass(frozen=True)
class Emulator:
    program: str
    package: str
    """Debian's package of it."""
    options: tuple[str, ...]
    memory: MemoryMap | None = None
    """For a board with no operating system."""


def emulator_for(target: Target) -> Emulator:
    if target.system == "linux":
        cpu = _USER_CPUS[target.architecture](target)
        return Emulator(f"qemu-{target.architecture}", "qemu-user", ("-cpu", cpu))
    if target.system == "none" and target.architecture.startswith("riscv"):
        options = ("-machine", "virt", "-cpu", _riscv_cpu(target), "-bios", "none", "-m", "256M")
        return Emulator(f"qemu-system-{target.architecture}", "qemu-system-misc", options, _VIRT_MEMORY)
    if target.system == "none" and (boards := _ARM_BOARDS.get(_instruction_set(target))):
        return _least_capable(boards, target)
    raise TargetError(
        f"QEMU has no machine for '{target.name}'. "
        "It runs Linux targets, and Cortex-M and RISC-V without an OS."
    )


def _least_capable(offers: Mapping[str, _Choice], target: Target) -> _Choice:
    """Each key lists the features that its choice adds to those of the choices before it."""
    missing = set(target.features)
    for features, choice in offers.items():
        missing.difference_update(features.split())
        if not missing:
            return choice
    raise _not_emulated(target, missing)


def _not_emulated(target: Target, features: set[str]) -> TargetError:
    return TargetError(
        f"QEMU does not emulate {', '.join(sorted(features))}, which '{target.name}' uses. "
        "Name a lesser CPU with --target."
    )


def _instruction_set(target: Target) -> str:
    return target.triple.partition("-")[0]


# x86-64

_X86_FLAGS = {
    **{name: f"+{name}" for name in ("sse2", "ssse3", "sse4.1", "sse4.2", "popcnt")},
    **{name: f"+{name}" for name in ("avx2", "fma", "f16c", "bmi2", "movbe")},
    "sse3": "+pni",
    "avx": "+avx,+xsave",
    "bmi": "+bmi1",
    "lzcnt": "+abm",
}


def _x86_cpu(target: Target) -> str:
    if missing := set(target.features).difference(_X86_FLAGS):
        raise _not_emulated(target, missing)
    base = "qemu64" if "sse3" in target.features else "qemu64,-pni"
    return ",".join([base, *(_X86_FLAGS[feature] for feature in sorted(target.features))])


# Arm

_AARCH64_CPUS = {"fp-armv8 neon": "cortex-a53", "dotprod": "cortex-a76", "i8mm": "max,sve=off"}
_ARM_CPUS = {
    "vfp2 vfp3d16 vfp3 neon": "cortex-a8",
    "vfp4d16 vfp4 hwdiv hwdiv-arm": "cortex-a7",
}


def _arm_cpu(target: Target) -> str:
    if _instruction_set(target).startswith("armv6"):
        return "arm1176"
    cpu = _least_capable(_ARM_CPUS, target)
    return cpu if "neon" in target.features else f"{cpu},neon=off"


def _arm_board(machine: str, flash: Region, ram: Region, *options: str) -> Emulator:
    memory = MemoryMap(Region(0, 0x100), flash, ram)
    return Emulator("qemu-system-arm", "qemu-system-arm", ("-machine", machine, *options), memory)


_SRAM = Region(0x2000_0000, 4 * _MB)
# The micro:bit is QEMU's only Cortex-M0. It gets more memory than the real one has.
_MICROBIT = _arm_board(
    "microbit",
    Region(0x100, 16 * _MB - 0x100),
    _SRAM,
    *("-global", f"nrf51-soc.flash-size={16 * _MB}", "-global", f"nrf51-soc.sram-size={_SRAM.bytes}"),
)
_AN385 = _arm_board("mps2-an385", Region(0x2100_0000, 16 * _MB), _SRAM)
_AN386 = _arm_board("mps2-an386", Region(0x2100_0000, 16 * _MB), _SRAM)
_AN500 = _arm_board("mps2-an500", Region(0x6000_0000, 16 * _MB), _SRAM)
_AN547 = _arm_board("mps3-an547", Region(0x6000_0000, 128 * _MB), Region(0x6800_0000, 128 * _MB))
_ARMV8M_BOARDS = {"dsp vfp4d16sp fp-armv8d16sp fp-armv8d16 mve mve.fp": _AN547}
_ARM_BOARDS = {
    "thumbv6m": {"": _MICROBIT},
    "thumbv7m": {"": _AN385},
    "thumbv7em": {"dsp vfp4d16sp": _AN386, "fp-armv8d16sp fp-armv8d16": _AN500},
    "thumbv8m.base": _ARMV8M_BOARDS,
    "thumbv8m.main": _ARMV8M_BOARDS,
    "thumbv8.1m.main": _ARMV8M_BOARDS,
}


# RISC-V

_VIRT_MEMORY = MemoryMap(
    Region(0x8000_0000, 0x100), Region(0x8000_1000, 127 * _MB), Region(0x8800_0000, 128 * _MB)
)
# Real cores where there is one, since each release of QEMU adds extensions to its generic CPUs.
_RISCV_CPUS = {
    "riscv32": {"m c": "lowrisc-ibex", "a": "sifive-e31", "f": "sifive-e34", "d": "sifive-u34"},
    "riscv64": {"m a c": "sifive-e51", "f d": "sifive-u54"},
}
_BIT_MANIPULATION = ("zba", "zbb", "zbs")
# Lanes that the specification leaves undefined are overwritten, as they may be on hardware.
_SHORTEST_VECTORS = "v=true,vext_spec=v1.0,vlen=128,rvv_ta_all_1s=true,rvv_ma_all_1s=true"


def _riscv_cpu(target: Target) -> str:
    if target.features.isdisjoint({"v", *_BIT_MANIPULATION}):
        return _least_capable(_RISCV_CPUS[target.architecture], target)
    switches = [f"{name}={'true' if name in target.features else 'false'}" for name in _BIT_MANIPULATION]
    vectors = [_SHORTEST_VECTORS] if "v" in target.features else []
    return ",".join([f"rv{8 * target.word_bytes}", *switches, *vectors])


_USER_CPUS = {
    "x86_64": _x86_cpu,
    "aarch64": lambda target: _least_capable(_AARCH64_CPUS, target),
    "arm": _arm_cpu,
    "riscv32": _riscv_cpu,
    "riscv64": _riscv_cpu,
}
