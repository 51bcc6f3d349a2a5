"""What a family of cores may offer. The defaults suit one that offers nothing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from togi.codegen.loops import WORD, Builder, Type, Value, word
from togi.targets import Target

# A rough figure for one pass of a loop that polls two shared words and pauses.
_CYCLES_PER_POLL = 16


class Registers(NamedTuple):
    constraint: str
    """LLVM's name for the class, as an operand of `asm`."""
    available: int
    scalable: bool = False
    """Whether `asm` takes them only as vectors whose length is a multiple of the core's."""


def stack_probes(target: Target) -> str:
    """On Windows LLVM can only call `__chkstk`, and `codegen.stack` does that work instead."""
    return '"no-stack-arg-probe"' if target.system == "windows" else '"probe-stack"="inline-asm"'


class Family:
    truncates_vectors = True
    """Whether to use its instruction that converts floats to integers, rounding toward zero."""

    def options(self, target: Target) -> frozenset[str]:
        """LLVM features that steer code generation, and that a CPU need not have."""
        return frozenset()

    def attributes(self, target: Target) -> str:
        """For every function."""
        return ""

    def registers_for(self, kind: Type, target: Target) -> Registers | None:
        """The registers of which one holds a value of this type."""
        if kind.lanes == 1 and kind.dtype.kind in "iu" and kind.dtype.itemsize <= target.word_bytes:
            # A few are left for a frame pointer, a base pointer and the like.
            return Registers("r", target.integer_registers - 3)
        return None

    @contextmanager
    def inference_float_mode(self, builder: Builder, target: Target) -> Iterator[None]:
        """Rounds to nearest and flushes subnormals, and puts the caller's mode back after."""
        yield

    def pause(self, builder: Builder) -> None:
        """Tells the core that this thread is waiting for another."""

    def ticks(self, builder: Builder) -> Value:
        """A steady clock of any frequency, or zero where a program may not read one."""
        return word(0)

    def idle_clock(self, builder: Builder) -> Callable[[], Value]:
        """A clock for a loop that reads it on each pass, roughly in cycles."""
        cycles = builder.variable(word(0))

        def now() -> Value:
            builder.set(
                cycles, later := builder.pure("add", WORD, builder.get(cycles), word(_CYCLES_PER_POLL))
            )
            return later

        return now
