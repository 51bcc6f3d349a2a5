"""Turns a target's name into facts."""

import difflib
from typing import get_args

from togi import host
from togi.errors import TargetError
from togi.targets import aarch64, arm, riscv, x86
from togi.targets.target import Core, DotProduct, System, Target

__all__ = ["TARGET_NAMES", "Core", "DotProduct", "System", "Target", "resolve_target"]

_ARM = {
    "armv7": ("armv7a", arm.FPUS["neon"]),
    "cortex-m0": ("thumbv6m", arm.FPUS["none"]),
    "cortex-m4": ("thumbv7em", arm.FPUS["fpv4-sp-d16"] | {"dsp"}),
    "cortex-m7": ("thumbv7em", arm.FPUS["fpv5-sp-d16"] | {"dsp"}),
    "cortex-m55": ("thumbv8.1m.main", arm.FPUS["fpv5-d16"] | {"dsp", "mve.fp"}),
}
_RISCV = {"rv64gc": "mafdc", "rv64gcv": "mafdcv", "rv32imc": "mc"}
_AARCH64 = ("aarch64", "aarch64+dotprod", "aarch64+dotprod+i8mm", "aarch64+i8mm")
TARGET_NAMES = ("native", *x86.LEVELS, *_AARCH64[:3], *_ARM, *_RISCV)


def resolve_target(name: str) -> Target:
    if name == "native":
        if host.architecture() != "x86_64":
            raise TargetError(f"togi generates x86-64 code only, and this machine is {host.architecture()}")
        return x86.x86_target(name, host.cpu_features(), Core(*host.cache_sizes()))
    system = next((s for s in get_args(System) if name.endswith(f"-{s}")), None)
    cpu = name.removesuffix(f"-{system}")
    if cpu in x86.LEVELS:
        return x86.x86_target(name, x86.LEVELS[cpu], Core(), system or "linux")
    if cpu in _AARCH64:
        return aarch64.aarch64_target(name, frozenset(cpu.split("+")), system=system or "linux")
    if cpu in _ARM:
        return arm.arm_target(name, *_ARM[cpu], system or ("linux" if cpu == "armv7" else "none"), True)
    if cpu in _RISCV:
        bits = int(cpu[2:4])
        return riscv.riscv_target(
            name, bits, frozenset(_RISCV[cpu]), system or ("linux" if bits == 64 else "none")
        )
    close = difflib.get_close_matches(str(name), TARGET_NAMES, n=1)
    hint = f"did you mean {close[0]!r}? " if close else ""
    raise TargetError(f"unknown target {name!r}; {hint}the targets are {', '.join(TARGET_NAMES)}")
