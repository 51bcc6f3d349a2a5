"""64-bit Arm."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from togi.codegen.families.family import Family, Registers, stack_probes
from togi.codegen.loops import INT64, WORD, Builder, Immediate, Type, Value
from togi.targets import Target

# Round to nearest, no traps, and FZ, which takes subnormal results and operands as zero.
_INFERENCE_MODE = Immediate(1 << 24, INT64)
_YIELD = Immediate(1, Type(np.dtype(np.int32)))


class AArch64(Family):
    def options(self, target: Target) -> frozenset[str]:
        """macOS and Windows may overwrite x18 at any time, and a `.togi` file may be loaded on either."""
        return frozenset({"reserve-x18"})

    def attributes(self, target: Target) -> str:
        return stack_probes(target)

    def registers_for(self, kind: Type, target: Target) -> Registers | None:
        if kind.lanes * kind.dtype.itemsize == 16 or (kind.lanes == 1 and kind.dtype.kind == "f"):
            return Registers("w", 32)
        return super().registers_for(kind, target)

    @contextmanager
    def inference_float_mode(self, builder: Builder, target: Target) -> Iterator[None]:
        saved = builder.observe("call", INT64, detail="llvm.aarch64.get.fpcr")
        builder.do("call", _INFERENCE_MODE, detail="llvm.aarch64.set.fpcr")
        yield
        builder.do("call", saved, detail="llvm.aarch64.set.fpcr")

    def pause(self, builder: Builder) -> None:
        builder.do("call", _YIELD, detail="llvm.aarch64.hint")

    def ticks(self, builder: Builder) -> Value:
        """LLVM reads the virtual timer, which every system leaves open to programs."""
        return builder.observe("call", WORD, detail="llvm.readcyclecounter")
