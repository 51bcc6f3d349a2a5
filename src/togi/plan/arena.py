"""Places buffers in one arena, and orders the kernels that share data or space."""

import bisect
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from togi.plan.buffers import Buffer, Region
from togi.plan.kernel import Kernel

ALIGNMENT = 64


@dataclass(frozen=True)
class Memory:
    offsets: dict[Buffer, int]
    """Within the arena or within a thread's scratch, as the buffer's region says."""
    arena_bytes: int
    scratch_bytes: int
    dependencies: tuple[tuple[int, ...], ...]
    """For each kernel, the earlier ones that must finish before it starts."""


def aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


def plan_memory(kernels: Sequence[Kernel]) -> Memory:
    users: dict[Buffer, list[int]] = defaultdict(list)
    for number, kernel in enumerate(kernels):
        for buffer in kernel.buffers:
            users[buffer].append(number)

    offsets: dict[Buffer, int] = {}
    arena = _Arena()
    scratch_bytes = 0
    writers: dict[Buffer, list[int]] = defaultdict(list)
    evicted: dict[Buffer, list[Buffer]] = defaultdict(list)
    dependencies = []
    for number, kernel in enumerate(kernels):
        scratch = 0
        for buffer in kernel.buffers:
            if buffer.region is Region.SCRATCH:
                offsets[buffer], scratch = scratch, scratch + aligned(buffer.bytes)
            elif buffer.region is Region.ARENA and buffer not in offsets:
                offsets[buffer], evicted[buffer] = arena.take(buffer)
        scratch_bytes = max(scratch_bytes, scratch)
        waits = {writer for buffer in kernel.buffers_read for writer in writers[buffer]}
        waits |= {user for former in evicted[kernel.output] for user in users[former]}
        dependencies.append(tuple(sorted(waits)))
        writers[kernel.output].append(number)
        arena.live -= {buffer for buffer in kernel.buffers if users[buffer][-1] == number}
    return Memory(offsets, arena.size, scratch_bytes, tuple(dependencies))


@dataclass(frozen=True)
class _Span:
    start: int
    end: int
    tenant: Buffer


class _Arena:
    """First fit from the bottom, which also reuses the memory that is most likely to be in cache."""

    def __init__(self) -> None:
        self.live: set[Buffer] = set()
        self.size = 0
        self._spans: list[_Span] = []
        """The latest tenant of every byte, in address order."""

    def take(self, buffer: Buffer) -> tuple[int, list[Buffer]]:
        """The buffer's offset, and the dead buffers whose space it takes over."""
        size = aligned(buffer.bytes)
        start = 0
        for span in self._spans:
            if span.tenant in self.live and span.start < start + size:
                start = span.end
        end = start + size
        overlapped = [span for span in self._spans if span.start < end and start < span.end]
        self._spans = [span for span in self._spans if span not in overlapped]
        leftovers = [_Span(end, span.end, span.tenant) for span in overlapped if span.end > end]
        for span in _Span(start, end, buffer), *leftovers:
            bisect.insort(self._spans, span, key=lambda span: span.start)
        self.live.add(buffer)
        self.size = max(self.size, end)
        return start, [span.tenant for span in overlapped]
