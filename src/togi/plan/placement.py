"""Packs buffers of known lives into the fewest bytes: greedily in several orders, then by hill climbing."""

import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from togi.plan.buffers import Buffer, aligned
from togi.plan.lifetimes import Life
from togi.plan.overwriting import Leeway

# Climbing stops after this many orders, or after looking at this many conflicts in all.
_MOST_CLIMBS = 400
_CLIMBING_EFFORT = 400_000


@dataclass(eq=False)
class _Block:
    buffer: Buffer
    life: Life
    size: int
    reach: int
    """How many bytes from its start must lie within the arena."""
    conflicts: list[tuple["_Block", int, int]] = field(default_factory=list)
    """It may not start strictly between these two distances from the start of the other block."""


@dataclass(frozen=True)
class _Packing:
    offsets: dict[_Block, int]
    """In the order of placing."""
    size: int


_ORDERS: tuple[Callable[[_Block], tuple[int, ...]], ...] = (
    lambda block: (-block.size, block.life.first),
    lambda block: (-block.size, -block.life.last),
    lambda block: (block.life.first, -block.size),
    lambda block: (-block.life.last, -block.size),
    lambda block: (block.life.first - block.life.last, -block.size),
    # Every other kernel's result at the bottom, which is the best there is for a line of layers.
    lambda block: (block.life.first % 2, -block.size),
)


def pack(
    lives: Mapping[Buffer, Life],
    leeways: Mapping[tuple[Buffer, Buffer], Leeway],
    overread: set[Buffer],
    alignment: int,
) -> tuple[dict[Buffer, int], int]:
    """The offsets and the arena's size. `leeways` are keyed by an output and an operand that it may overlap.

    A read past the end of an `overread` buffer may land in any other, so it needs room only at the top.
    """
    blocks = []
    for buffer, life in lives.items():
        size = aligned(int(buffer.needed_bytes), alignment)
        reach = aligned(int(buffer.bytes), alignment) if buffer in overread else size
        blocks.append(_Block(buffer, life, size, reach))
    _find_conflicts(blocks, leeways, alignment)
    best = min((_place(sorted(blocks, key=order)) for order in _ORDERS), key=lambda packing: packing.size)
    best = _climb(best)
    return {block.buffer: offset for block, offset in best.offsets.items()}, best.size


def _find_conflicts(
    blocks: Sequence[_Block], leeways: Mapping[tuple[Buffer, Buffer], Leeway], alignment: int
) -> None:
    live: list[_Block] = []
    for block in sorted(blocks, key=lambda block: block.life.first):
        live = [other for other in live if other.life.last >= block.life.first]
        for other in live:
            leeway = leeways.get((block.buffer, other.buffer)) or Leeway(block.size, other.size)
            low, high = -aligned(leeway.below, alignment), aligned(leeway.above, alignment)
            for start, end in [(low, 0), (0, high)] if leeway.in_place else [(low, high)]:
                block.conflicts.append((other, start, end))
                other.conflicts.append((block, -end, -start))
        live.append(block)


def _place(order: Sequence[_Block]) -> _Packing:
    """Gives each block in turn the lowest offset that those before it allow."""
    offsets: dict[_Block, int] = {}
    for block in order:
        barred = [(offsets[b] + low, offsets[b] + high) for b, low, high in block.conflicts if b in offsets]
        offset = 0
        for low, high in sorted(barred):
            if low < offset < high:
                offset = high
        offsets[block] = offset
    return _Packing(offsets, max((offset + block.reach for block, offset in offsets.items()), default=0))


def _climb(best: _Packing) -> _Packing:
    """Moves a block that reaches the top, or a neighbour of it, to another place in the order."""
    conflicts = sum(len(block.conflicts) + 1 for block in best.offsets)
    choices = random.Random(0)
    for _ in range(min(_MOST_CLIMBS, _CLIMBING_EFFORT // conflicts) if conflicts else 0):
        order = list(best.offsets)
        block = choices.choice([b for b in order if best.offsets[b] + b.reach == best.size])
        while block.conflicts and choices.random() < 0.6:
            block, _, _ = choices.choice(block.conflicts)
        order.remove(block)
        order.insert(choices.randint(0, len(order)), block)
        # An equal result is kept too, since several places may hold the top up.
        if (tried := _place(order)).size <= best.size:
            best = tried
    return best
