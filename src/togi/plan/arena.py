"""Places buffers in one arena, and orders the kernels that share data or space."""

import bisect
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from togi.plan.buffers import Buffer, Region, aligned
from togi.plan.kernel import Kernel, NestKernel, Step, kernels_in
from togi.plan.lifetimes import Life, find_lives, find_users
from togi.plan.nest import Nest
from togi.plan.overwriting import Leeway, find_leeways, overread_buffers
from togi.plan.placement import pack
from togi.targets import Target
from togi.tensor.extent import LONGEST, Extent, Symbol, Symbolic, count, typical


@dataclass(frozen=True)
class Shelf:
    """Room for buffers whose sizes depend on the free dimensions. It holds one at a time."""

    start: Symbol
    sizes: dict[Extent, None]


@dataclass(frozen=True)
class Memory:
    offsets: dict[Buffer, Extent]
    per_thread: frozenset[Buffer]
    """Those whose offsets are within a thread's scratch. The others' are within the arena."""
    fixed_bytes: int
    shelves: tuple[Shelf, ...]
    """They follow the fixed part of the arena, each as long as its largest size."""
    scratch_sizes: tuple[Extent, ...]
    """A thread's scratch is as long as the largest."""
    cells: Mapping[Symbol, Buffer]
    """Where each count and each loop's step is kept."""
    dependencies: tuple[tuple[int, ...], ...]
    """For each kernel, the earlier ones that must finish before it starts."""
    in_place: frozenset[Nest] = frozenset()
    """The nests whose output and one of whose operands are the same bytes."""
    descending: frozenset[Kernel] = frozenset()
    """The serial kernels that must start at their last row, because the output lies above an operand."""

    def __str__(self) -> str:
        def largest(sizes: Sequence[Extent]) -> str:
            return f"max({', '.join(map(str, sizes))})" if len(sizes) > 1 else str(sizes[0])

        arena = " + ".join([str(self.fixed_bytes), *(largest([*shelf.sizes]) for shelf in self.shelves)])
        return f"arena: {arena} bytes; scratch: {largest(self.scratch_sizes)} bytes a thread"


def plan_memory(steps: Sequence[Step], cells: Mapping[Symbol, Buffer], target: Target) -> Memory:
    """First fit in the order of the kernels, which reuses the memory that is most likely to be in cache."""
    kernels, alignment = kernels_in(steps), target.core.alignment
    lives = {
        b: life for b, life in find_lives(steps, cells.values(), (), ()).items() if b.region is Region.ARENA
    }
    births, deaths = defaultdict(list), defaultdict(list)
    for buffer, life in lives.items():
        births[life.first].append(buffer)
        deaths[life.last].append(buffer)

    offsets: dict[Buffer, Extent] = {}
    evicted: dict[Buffer, list[Buffer]] = {}
    fixed, shelves = _FirstFit(alignment), _Shelves()
    for number in range(len(kernels)):
        for buffer in births[number]:
            part = shelves if isinstance(buffer.bytes, Symbolic) else fixed
            offsets[buffer], evicted[buffer] = part.take(buffer)
        for live in fixed.live, shelves.live:
            live.difference_update(deaths[number])
    private, scratch_sizes = _place_scratch(kernels, alignment)
    dependencies = _dependencies(kernels, cells, evicted)
    return Memory(
        offsets | private,
        frozenset(private),
        fixed.size,
        tuple(shelves.shelves),
        scratch_sizes,
        cells,
        dependencies,
    )


def plan_tight_memory(
    steps: Sequence[Step],
    cells: Mapping[Symbol, Buffer],
    target: Target,
    inputs: Sequence[Buffer],
    results: Sequence[Buffer],
) -> Memory:
    """The smallest arena, for fixed shapes. It also holds the scratch of kernels that one thread runs."""
    kernels, alignment = kernels_in(steps), target.core.alignment
    nested = {number: kernel for number, kernel in enumerate(kernels) if isinstance(kernel, NestKernel)}
    shared = [kernel for kernel in nested.values() if target.atomics and not kernel.serial]
    private, scratch_sizes = _place_scratch(shared, alignment)
    lives = {
        b: life for b, life in find_lives(steps, cells.values(), inputs, results).items() if b not in private
    }

    leeways: dict[tuple[Buffer, Buffer], Leeway] = {}
    for number, kernel in nested.items():
        (output,) = kernel.outputs
        if lives[output].first == number:
            spent = [b for b in kernel.buffers if b in lives and _is_spent(lives[b], number)]
            leeways |= {(output, b): leeway for b, leeway in find_leeways(kernel, spent).items()}
    overread = {b for kernel in nested.values() for nest in kernel.nests for b in overread_buffers(nest)}
    offsets, size = pack(lives, leeways, overread, alignment)

    in_place, descending = set(), set()
    for (output, operand), leeway in leeways.items():
        kernel, distance = nested[lives[output].first], offsets[output] - offsets[operand]
        if leeway.in_place and distance == 0:
            in_place.add(kernel.nests[-1])
        elif not leeway.in_place and -leeway.below < distance < int(operand.needed_bytes):
            descending.add(kernel)
    tenants = _Tenants()
    evicted = {
        buffer: tenants.move_in(buffer, offsets[buffer], offsets[buffer] + int(buffer.needed_bytes))
        for buffer in sorted(lives, key=lambda buffer: lives[buffer].first)
    }
    dependencies = _dependencies(kernels, cells, evicted)
    return Memory(
        {**offsets, **private},
        frozenset(private),
        size,
        (),
        scratch_sizes,
        cells,
        dependencies,
        frozenset(in_place),
        frozenset(descending),
    )


def _is_spent(life: Life, kernel: int) -> bool:
    return life.first < kernel == life.last and not life.read_again


def _dependencies(
    kernels: Sequence[Kernel], cells: Mapping[Symbol, Buffer], evicted: Mapping[Buffer, list[Buffer]]
) -> tuple[tuple[int, ...], ...]:
    """A kernel waits for the writers of what it reads, and for the users of the space that it takes over."""
    users = find_users(kernels)
    writers: dict[Buffer, list[int]] = defaultdict(list)
    dependencies = []
    for number, kernel in enumerate(kernels):
        read = kernel.buffers_read | {cells[symbol] for symbol in kernel.symbols if symbol in cells}
        written = [*kernel.outputs, *_scratch_of(kernel)]
        waits = {writer for buffer in read for writer in writers[buffer]}
        waits |= {user for buffer in written for former in evicted.get(buffer, ()) for user in users[former]}
        dependencies.append(tuple(sorted(waits - {number})))
        for output in kernel.outputs:
            writers[output].append(number)
    return tuple(dependencies)


def _scratch_of(kernel: Kernel) -> list[Buffer]:
    return [buffer for buffer in kernel.buffers if buffer.region is Region.SCRATCH]


def _place_scratch(
    kernels: Iterable[Kernel], alignment: int
) -> tuple[dict[Buffer, Extent], tuple[Extent, ...]]:
    """The offsets within a thread's scratch, and the sizes that this must reach."""
    offsets: dict[Buffer, Extent] = {}
    sizes = []
    for kernel in kernels:
        size: Extent = 0
        for buffer in _scratch_of(kernel):
            offsets[buffer], size = size, size + aligned(buffer.bytes, alignment)
        sizes.append(size)
    longest = max((size for size in sizes if not isinstance(size, Symbolic)), default=0)
    return offsets, (longest, *dict.fromkeys(size for size in sizes if isinstance(size, Symbolic)))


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


class _Tenants:
    def __init__(self) -> None:
        self.spans: list[_Span] = []
        """The latest tenant of every byte, in address order."""

    def move_in(self, buffer: Buffer, start: int, end: int) -> list[Buffer]:
        """The buffers whose space it takes over."""
        if start == end:
            return []
        first = bisect.bisect_right(self.spans, start, key=lambda span: span.end)
        after = bisect.bisect_left(self.spans, end, key=lambda span: span.start)
        overlapped = self.spans[first:after]
        below = [_Span(span.start, start, span.tenant) for span in overlapped[:1] if span.start < start]
        above = [_Span(end, span.end, span.tenant) for span in overlapped[-1:] if span.end > end]
        self.spans[first:after] = [*below, _Span(start, end, buffer), *above]
        return [span.tenant for span in overlapped]


class _FirstFit:
    def __init__(self, alignment: int) -> None:
        self.live: set[Buffer] = set()
        self.size = 0
        self._alignment = alignment
        self._tenants = _Tenants()

    def take(self, buffer: Buffer) -> tuple[Extent, list[Buffer]]:
        """The buffer's offset, and the dead buffers whose space it takes over."""
        size = aligned(int(buffer.bytes), self._alignment)
        start = 0
        for span in self._tenants.spans:
            if span.tenant in self.live and span.start < start + size:
                start = span.end
        self.live.add(buffer)
        self.size = max(self.size, start + size)
        return start, self._tenants.move_in(buffer, start, start + size)
