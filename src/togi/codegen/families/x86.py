"""x86-64."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from togi.codegen.families.family import Family, Registers, stack_probes
from togi.codegen.loops import POINTER, WORD, Builder, Immediate, Type, Value
from togi.codegen.loops.ir import Register
from togi.targets import Target

_CONTROL = Type(np.dtype(np.uint32))
# Round to nearest, all exceptions masked, subnormal results and operands taken as zero.
_INFERENCE_MODE = 0x9FC0


class X86(Family):
    def attributes(self, target: Target) -> str:
        width = 8 * target.vector_bytes
        return (
            f'{stack_probes(target)} "tune-cpu"="generic" '
            f'"min-legal-vector-width"="{width}" "prefer-vector-width"="{width}"'
        )

    def registers_for(self, kind: Type, target: Target) -> Registers | None:
        if kind.lanes == 1 and kind.dtype.kind != "f":
            return super().registers_for(kind, target)
        wide = "avx512f" in target.features
        widest = 64 if wide else 32 if "avx" in target.features else 16
        return Registers("v", 32 if wide else 16) if kind.lanes * kind.dtype.itemsize <= widest else None

    @contextmanager
    def inference_float_mode(self, builder: Builder, target: Target) -> Iterator[None]:
        """Subnormals are up to a hundred times slower."""
        saved, wanted = (builder.variable(Immediate(mode, _CONTROL)) for mode in (0, _INFERENCE_MODE))
        builder.do("call", _address(saved), detail="llvm.x86.sse.stmxcsr")
        builder.do("call", _address(wanted), detail="llvm.x86.sse.ldmxcsr")
        yield
        builder.do("call", _address(saved), detail="llvm.x86.sse.ldmxcsr")

    def pause(self, builder: Builder) -> None:
        builder.do("call", detail="llvm.x86.sse2.pause")

    def ticks(self, builder: Builder) -> Value:
        return builder.observe("call", WORD, detail="llvm.readcyclecounter")

    def idle_clock(self, builder: Builder) -> Callable[[], Value]:
        """The time-stamp counter runs at the core's nominal frequency."""
        return lambda: self.ticks(builder)


def _address(variable: Register) -> Register:
    return Register(variable.number, POINTER, variable.depth)
