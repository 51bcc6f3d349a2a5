"""RISC-V. It has no mode that flushes subnormals, and whether a program may read a clock varies."""

from togi.codegen.families.family import Family, Registers
from togi.codegen.loops import Type
from togi.targets import Target


class RiscV(Family):
    # `vfcvt.rtz` aborts qemu 7.2, which Debian 12 ships, and no hot loop needs it.
    truncates_vectors = False

    def registers_for(self, kind: Type, target: Target) -> Registers | None:
        if kind.lanes > 1:
            whole = kind.lanes * kind.dtype.itemsize == target.vector_bytes and "v" in target.features
            return Registers("^vr", target.vector_registers, scalable=True) if whole else None
        if kind.dtype.kind == "f":
            return Registers("f", 32) if {4: "f", 8: "d"}[kind.dtype.itemsize] in target.features else None
        return super().registers_for(kind, target)
