"""The few things outside arithmetic that generated code needs from an x86 core."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from togi.codegen.loops import POINTER, WORD, Builder, Immediate, Type, Value
from togi.codegen.loops.ir import Register

_CONTROL = Type(np.dtype(np.uint32))
# Round to nearest, all exceptions masked, subnormal results and operands taken as zero.
_INFERENCE_MODE = 0x9FC0


@contextmanager
def inference_float_mode(builder: Builder) -> Iterator[None]:
    """Flushes subnormals, which are up to a hundred times slower, and puts the caller's mode back after."""
    saved, wanted = (builder.variable(Immediate(mode, _CONTROL)) for mode in (0, _INFERENCE_MODE))
    builder.do("call", _address(saved), detail="llvm.x86.sse.stmxcsr")
    builder.do("call", _address(wanted), detail="llvm.x86.sse.ldmxcsr")
    yield
    builder.do("call", _address(saved), detail="llvm.x86.sse.ldmxcsr")


def pause(builder: Builder) -> None:
    builder.do("call", detail="llvm.x86.sse2.pause")


def ticks(builder: Builder) -> Value:
    """A clock that runs at the core's nominal frequency."""
    return builder.observe("call", WORD, detail="llvm.readcyclecounter")


def _address(variable: Register) -> Register:
    return Register(variable.number, POINTER, variable.depth)
