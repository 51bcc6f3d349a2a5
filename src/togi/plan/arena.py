"""Places buffers in one arena, and orders the kernels that share data or space."""

import bisect
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from togi.plan.buffers import Buffer, Region
from togi.plan.kernel import Either, Kernel, Step, While, each_step, kernels_in
from togi.tensor.extent import LONGEST, Extent, Symbol, Symbolic, count, typical

ALIGNMENT = 64

_Size = TypeVar("_Size", int, Extent)


@dataclass(frozen=True)
class Shelf:
    """Room for buffers whose sizes depend on the free dimensions. It holds one at a time."""

    start: Symbol
    sizes: dict[Extent, None]


@dataclass(frozen=True)
class Memory:
    offsets: dict[Buffer, Extent]
    """Within the arena or within a thread's scratch, as the buffer's region says."""
    fixed_bytes: int
    shelves: tuple[Shelf, ...]
    """They follow the fixed part of the arena, each as long as its largest size."""
    scratch_sizes: tuple[Extent, ...]
    """A thread's scratch is as long as the largest."""
    cells: Mapping[Symbol, Buffer]
    """Where each count and each loop's step is kept."""
    dependencies: tuple[tuple[int, ...], ...]
    """For each kernel, the earlier ones that must finish before it starts."""

    def __str__(self) -> str:
        def largest(sizes: Sequence[Extent]) -> str:
            return f"max({', '.join(map(str, sizes))})" if len(sizes) > 1 else str(sizes[0])

        arena = " + ".join([str(self.fixed_bytes), *(largest([*shelf.sizes]) for shelf in self.shelves)])
        return f"arena: {arena} bytes; scratch: {largest(self.scratch_sizes)} bytes a thread"


def aligned(size: _Size) -> _Size:
    return -(-size // ALIGNMENT) * ALIGNMENT


def plan_memory(
    steps: Sequence[Step],
    cells: Mapping[Symbol, Buffer],
    inputs: Sequence[Buffer] = (),
    results: Sequence[Buffer] = (),
) -> Memory:
    """`inputs` are filled before the first kernel, and `results` are read after the last."""
    kernels = kernels_in(steps)
    read = [kernel.buffers_read | {cells[s] for s in kernel.symbols if s in cells} for kernel in kernels]
    users: dict[Buffer, list[int]] = defaultdict(list)
    for number, kernel in enumerate(kernels):
        for buffer in kernel.buffers:
            users[buffer].append(number)
    births, deaths = defaultdict(list), defaultdict(list)
    for buffer, (first, last) in _lifetimes(steps, users, cells, inputs, results).items():
        births[first].append(buffer)
        deaths[last].append(buffer)

    offsets: dict[Buffer, Extent] = {}
    fixed, shelves = _FirstFit(), _Shelves()
    writers: dict[Buffer, list[int]] = defaultdict(list)
    evicted: dict[Buffer, list[Buffer]] = defaultdict(list)
    scratch_sizes, dependencies = [], []
    for buffer in births[-1]:
        offsets[buffer], _ = fixed.take(buffer)
    fixed.live.difference_update(deaths[-1])
    for number, kernel in enumerate(kernels):
        for buffer in births[number]:
            part = shelves if isinstance(buffer.bytes, Symbolic) else fixed
            offsets[buffer], evicted[buffer] = part.take(buffer)
        scratch_sizes.append(_place_scratch(kernel, offsets))
        waits = {writer for buffer in read[number] for writer in writers[buffer]}
        waits |= {user for output in kernel.outputs for former in evicted[output] for user in users[former]}
        dependencies.append(tuple(sorted(waits)))
        for output in kernel.outputs:
            writers[output].append(number)
        for live in fixed.live, shelves.live:
            live.difference_update(deaths[number])
    longest = max((size for size in scratch_sizes if not isinstance(size, Symbolic)), default=0)
    scratch: tuple[Extent, ...] = (
        longest,
        *dict.fromkeys(size for size in scratch_sizes if isinstance(size, Symbolic)),
    )
    return Memory(offsets, fixed.size, tuple(shelves.shelves), scratch, cells, tuple(dependencies))


def _lifetimes(
    steps: Sequence[Step],
    users: Mapping[Buffer, list[int]],
    cells: Mapping[Symbol, Buffer],
    inputs: Sequence[Buffer],
    results: Sequence[Buffer],
) -> dict[Buffer, tuple[int, int]]:
    """The first and the last kernel during which each buffer of the arena must keep its place."""
    lives = {buffer: (numbers[0], numbers[-1]) for buffer, numbers in users.items()}
    lives |= {buffer: (-1, lives.get(buffer, (-1, -1))[1]) for buffer in inputs}
    lasting, end = list(cells.values()), 0
    for step in each_step(steps):
        end += isinstance(step, Kernel)
        lasting += [step.flag] if isinstance(step, While | Either) else []
        if isinstance(step, While):
            # What is carried into a pass, or out of one, must outlast the temporaries of the next.
            body = kernels_in(step.body)
            start = end - len(body)
            for buffer in {buffer for kernel in body for buffer in kernel.buffers}:
                first, last = lives[buffer]
                if first < start or buffer in step.stacks:
                    lives[buffer] = min(first, start), max(last, end - 1)
    lives |= {buffer: (lives.get(buffer, (-1, -1))[0], end) for buffer in results}
    lives |= {buffer: (-1 if buffer in inputs else 0, end) for buffer in lasting}
    return {buffer: life for buffer, life in lives.items() if buffer.region is Region.ARENA}


def _place_scratch(kernel: Kernel, offsets: dict[Buffer, Extent]) -> Extent:
    size: Extent = 0
    for buffer in kernel.buffers:
        if buffer.region is Region.SCRATCH:
            offsets[buffer], size = size, size + aligned(buffer.bytes)
    return size


class _Shelves:
    """A buffer takes the free shelf that suits it best at the typical shapes."""

    def __init__(self) -> None:
        self.live: set[Buffer] = set()
        self.shelves: list[Shelf] = []
        self._tenants: list[Buffer] = []
        self._lengths: list[int] = []

    def take(self, buffer: Buffer) -> tuple[Extent, list[Buffer]]:
        size = typical(buffer.bytes)
        free = [number for number, tenant in enumerate(self._tenants) if tenant not in self.live]
        self.live.add(buffer)
        if not free:
            self.shelves.append(Shelf(count(f"shelf{len(self.shelves)}", LONGEST), {buffer.bytes: None}))
            self._tenants.append(buffer)
            self._lengths.append(size)
            return self.shelves[-1].start.extent, []
        best = min(free, key=lambda n: (self._lengths[n] < size, abs(self._lengths[n] - size)))
        former, self._tenants[best] = self._tenants[best], buffer
        self._lengths[best] = max(self._lengths[best], size)
        self.shelves[best].sizes[buffer.bytes] = None
        return self.shelves[best].start.extent, [former]


@dataclass(frozen=True)
class _Span:
    start: int
    end: int
    tenant: Buffer


class _FirstFit:
    """First fit from the bottom, which also reuses the memory that is most likely to be in cache."""

    def __init__(self) -> None:
        self.live: set[Buffer] = set()
        self.size = 0
        self._spans: list[_Span] = []
        """The latest tenant of every byte, in address order."""

    def take(self, buffer: Buffer) -> tuple[Extent, list[Buffer]]:
        """The buffer's offset, and the dead buffers whose space it takes over."""
        size = aligned(int(buffer.bytes))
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
