"""Places buffers in one arena, and orders the kernels that share data or space."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from togi.plan.buffers import Buffer, Region, aligned
from togi.plan.first_fit import Assignment, Freedom, Shelf, Tenants
from togi.plan.kernel import Kernel, NestKernel, Step, kernels_in
from togi.plan.lifetimes import Life, find_lives, find_users
from togi.plan.nest import Nest
from togi.plan.overwriting import Leeway, find_leeways, overread_buffers
from togi.plan.placement import pack
from togi.plan.precedence import ancestors_of, as_set
from togi.targets import Target
from togi.tensor.extent import Extent, Symbol, Symbolic, typical

# How far the arena may grow for the sake of branches that run side by side.
_MOST_GROWTH = 1.5
_SPARE_BYTES = 256 << 10
# A buffer above this fraction of the cache is better off in space that is warm, and its kernel split.
_SHARE_OF_CACHE = 4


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
    """First fit in the order of the kernels, which reuses the memory that is most likely to be in cache.

    Taking over a buffer's space means waiting for its users. So that branches can run side by side, a small
    buffer avoids the space of those that it does not wait for anyway, as far as the arena may grow.
    """
    kernels, alignment = kernels_in(steps), target.core.alignment
    lives = {
        b: life for b, life in find_lives(steps, cells.values(), (), ()).items() if b.region is Region.ARENA
    }
    in_turn = Assignment(lives, alignment, room=0, is_free_for=lambda former, buffer: True)
    room = int(_MOST_GROWTH * in_turn.typical_bytes) + _SPARE_BYTES
    freedom = _freedom(kernels, cells, target.core.l2_bytes // _SHARE_OF_CACHE)
    placed = Assignment(lives, alignment, room, freedom) if target.atomics else in_turn
    private, scratch_sizes = _place_scratch(kernels, alignment)
    return Memory(
        placed.offsets | private,
        frozenset(private),
        placed.fixed_bytes,
        placed.shelves,
        scratch_sizes,
        cells,
        _dependencies(kernels, cells, placed.evicted),
    )


def _freedom(kernels: Sequence[Kernel], cells: Mapping[Symbol, Buffer], largest: int) -> Freedom:
    ancestors = ancestors_of(_dependencies(kernels, cells, {}))
    users = {buffer: as_set(numbers) for buffer, numbers in find_users(kernels).items()}
    awaited: dict[Buffer, int] = {}
    for number, kernel in enumerate(kernels):
        for output in kernel.outputs:
            awaited[output] = awaited.get(output, -1) & ancestors[number]
    small = {buffer for buffer in awaited if typical(buffer.bytes) <= largest}
    return lambda former, buffer: buffer not in small or not users.get(former, 0) & ~awaited[buffer]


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
    tenants = Tenants()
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
