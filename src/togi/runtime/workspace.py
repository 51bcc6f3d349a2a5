"""The memory of one inference at a time, and the context that describes it to generated code."""

import ctypes
import math
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from togi import host
from togi.binaries import load_functions
from togi.errors import InputError
from togi.runtime import abi
from togi.runtime.abi import Context
from togi.runtime.artifact import Artifact
from togi.runtime.trace import measure_tick
from togi.runtime.workers import Workers, new_team
from togi.specs import Array, DType

# A decoder's cache grows with every token, and a new arena costs a fault for each of its pages.
_HEADROOM = 1.25
# Python handles signals only between two foreign calls, so a loop pauses this often.
_PATIENCE_SECONDS = 0.05
# Until the clock is measured. It is a millisecond on x86, and a fifth of a second with a slow Arm timer.
_FIRST_PATIENCE_TICKS = 1 << 22
_TRACE = int(Context.TRACE)
_first_byte: Callable[[Any], ctypes.c_char] = ctypes.c_char.from_buffer


class Code:
    """The entry points. Whoever may be inside them holds this, which keeps the code mapped."""

    def __init__(self, artifact: Artifact) -> None:
        self._memory = host.ExecutableMemory(_with_imports(artifact))
        run, serve = (self._memory.address + artifact.symbols[name] for name in (abi.RUN, abi.SERVE))
        self.run = host.generated_function(run, ctypes.c_int64, ctypes.c_void_p)
        self._serve = host.generated_function(serve, None, ctypes.c_void_p, ctypes.c_int64)
        self._symbols = artifact.symbols

    @cached_property
    def ticks(self) -> Callable[[], int]:
        if abi.TICKS not in self._symbols:
            raise InputError("This file was saved without a profiler's clock. Compile its model again.")
        return host.generated_function(self._memory.address + self._symbols[abi.TICKS], ctypes.c_int64)

    @cached_property
    def tick_seconds(self) -> float:
        return measure_tick(self.ticks)

    def serve(self, team: int, thread: int) -> None:
        self._serve(team, thread)


def _with_imports(artifact: Artifact) -> bytes:
    code = bytearray(artifact.code)
    for symbol, address in load_functions(artifact.binaries, artifact.imports).items():
        struct.pack_into("<Q", code, artifact.imports[symbol], address)
    return bytes(code)


@dataclass(frozen=True, eq=False)
class Measures:
    """What follows from the shapes of a call's inputs."""

    table: Array
    arena_bytes: int
    scratch_bytes: int
    outputs: list[tuple[tuple[int, ...], DType]]
    """With the variables."""

    @staticmethod
    def of(artifact: Artifact, inputs: Sequence[Array]) -> "Measures":
        if (sizes := artifact.sizes) is None:
            outputs = [(tuple(int(n or 0) for n in spec.shape), spec.dtype) for spec in artifact.results]
            return Measures(np.zeros(0, np.int64), artifact.arena_bytes, artifact.scratch_bytes, outputs)
        table = sizes.table(artifact.coverage.dimensions(inputs))
        shapes = (tuple(table[entry] for entry in shape) for shape in sizes.outputs)
        outputs = [(shape, spec.dtype) for shape, spec in zip(shapes, artifact.results, strict=True)]
        # Only an assumption's margin, which the code does not read, can be this large in a call that fits.
        words = np.array([min(max(entry, -(2**63)), 2**63 - 1) for entry in table], np.int64)
        return Measures(words, table[sizes.arena], table[sizes.scratch], outputs)


def addresses_of(tensors: Sequence[Array]) -> list[int]:
    try:
        # Several times as fast as `ctypes.data`, which takes as long as a small layer.
        return [ctypes.addressof(_first_byte(tensor)) for tensor in tensors]
    except (TypeError, ValueError):  # One is read-only or empty.
        return [tensor.ctypes.data for tensor in tensors]


class Workspace:
    def __init__(self, code: Code, artifact: Artifact, threads: int) -> None:
        self._code, self._threads, self._checks = code, threads, artifact.checks
        self._measures: Measures | None = None
        self._arena = np.zeros(0, np.uint8)
        self._failed = np.zeros(len(artifact.checks), bool)
        self.counts = np.zeros(len(artifact.sizes.counted) if artifact.sizes else 0, np.int64)
        # The context is followed by pointers to the inputs, the outputs, the checks' flags and the counts.
        reports = [array[n:].ctypes.data for array in (self._failed, self.counts) for n in range(array.size)]
        operands = len(artifact.inputs) + len(artifact.variables)
        self._tensors = slice(abi.CONTEXT_WORDS, abi.CONTEXT_WORDS + operands + len(artifact.results))
        self._words = (ctypes.c_uint64 * (self._tensors.stop + len(reports)))()
        self._words[self._tensors.stop :] = [*reports]
        self._address = ctypes.addressof(self._words)
        self._words[Context.WEIGHTS] = artifact.weights.ctypes.data
        self._words[Context.INPUTS] = self._address + abi.CONTEXT_WORDS * abi.WORD_BYTES
        self._words[Context.OUTPUTS] = self._words[Context.INPUTS] + operands * abi.WORD_BYTES
        self._words[Context.PATIENCE] = _FIRST_PATIENCE_TICKS
        self._workers = (
            Workers(code.serve, new_team(len(artifact.kernels), threads), threads) if threads > 1 else None
        )
        if self._workers:
            self._words[Context.TEAM] = self._workers.address
            self._workers.start(owner=self)

    def run(self, addresses: list[int], measures: Measures, trace: Array | None) -> None:
        """The addresses are those of the inputs and then the outputs, each with the variables."""
        if self._workers:
            self._workers.wake()
        if measures is not self._measures:
            self._fit(measures)
        words = self._words
        words[self._tensors] = addresses  # type: ignore[assignment]  # The stubs want a wider list.
        words[_TRACE] = 0 if trace is None else trace.ctypes.data
        if status := self._code.run(self._address):
            self._resume(status)
        if self._checks and self._failed.any():
            raise InputError(self._checks[self._failed.argmax()])

    def _resume(self, status: int) -> None:
        """Goes on until the inference ends. A signal's handler may raise at any point."""
        self._measures = None  # The next call then sets the context anew.
        self._words[Context.PATIENCE] = math.ceil(_PATIENCE_SECONDS / self._code.tick_seconds)
        while status:
            self._words[Context.RESUME] = status
            if self._workers:
                self._workers.wake()
            status = self._code.run(self._address)

    def _fit(self, measures: Measures) -> None:
        self._measures = None  # in case this is interrupted
        needed = measures.arena_bytes + self._threads * measures.scratch_bytes
        if needed > self._arena.size:
            try:
                self._arena = host.allocate_pages(int(needed * _HEADROOM) if self._arena.size else needed)
            except (MemoryError, OSError, OverflowError):
                raise InputError(
                    f"These inputs need {needed:,} bytes of memory, which cannot be had."
                ) from None
        self._words[Context.ARENA] = self._arena.ctypes.data
        self._words[Context.DIMENSIONS] = measures.table.ctypes.data
        self._words[Context.RESUME] = 0
        self._measures = measures
