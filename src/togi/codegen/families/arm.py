"""32-bit Arm, of the application and the microcontroller profile."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from togi.codegen.families.family import Family, Registers
from togi.codegen.loops import Builder, Immediate, Type
from togi.targets import Target

_CONTROL = Type(np.dtype(np.uint32))
_FLUSH_TO_ZERO, _ROUNDING = 1 << 24, 3 << 22
_YIELD = Immediate(1, _CONTROL)


class Arm(Family):
    def registers_for(self, kind: Type, target: Target) -> Registers | None:
        if kind.lanes > 1:
            whole = kind.lanes * kind.dtype.itemsize == target.vector_bytes == 16
            return Registers("w", target.vector_registers) if whole else None
        if kind.dtype == np.float32 and target.has_fpu:
            return Registers("t", 32)
        return super().registers_for(kind, target)

    @contextmanager
    def inference_float_mode(self, builder: Builder, target: Target) -> Iterator[None]:
        """Vectors always flush subnormals, and this makes scalars agree with them."""
        if not target.has_fpu:
            yield
            return
        saved = builder.observe("call", _CONTROL, detail="llvm.arm.get.fpscr")
        nearest = builder.pure("and", _CONTROL, saved, Immediate(~_ROUNDING, _CONTROL))
        wanted = builder.pure("or", _CONTROL, nearest, Immediate(_FLUSH_TO_ZERO, _CONTROL))
        builder.do("call", wanted, detail="llvm.arm.set.fpscr")
        yield
        builder.do("call", saved, detail="llvm.arm.set.fpscr")

    def pause(self, builder: Builder) -> None:
        builder.do("call", _YIELD, detail="llvm.arm.hint")
