"""The few things outside arithmetic that generated code needs from a core, with a file for each family."""

from togi.codegen.families.aarch64 import AArch64
from togi.codegen.families.arm import Arm
from togi.codegen.families.family import Family
from togi.codegen.families.riscv import RiscV
from togi.codegen.families.x86 import X86
from togi.targets import Target

__all__ = ["Family", "family_of"]

_FAMILIES = {"x86_64": X86(), "aarch64": AArch64(), "arm": Arm(), "riscv64": RiscV(), "riscv32": RiscV()}


def family_of(target: Target) -> Family:
    return _FAMILIES[target.architecture]
