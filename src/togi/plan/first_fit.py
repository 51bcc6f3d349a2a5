"""Gives each buffer, as it is born, the first place in the arena that suits it."""

import bisect
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from togi.plan.buffers import Buffer, aligned
from togi.plan.lifetimes import Life
from togi.tensor.extent import LONGEST, Extent, Symbol, Symbolic, count, typical

Freedom = Callable[[Buffer, Buffer], bool]
"""Whether the second buffer can have the space of the first, which is dead, without a new wait."""


@dataclass(frozen=True)
class Shelf:
    """Room for buffers whose sizes depend on the free dimensions. It holds one at a time."""

    start: Symbol
    sizes: dict[Extent, None]


@dataclass(frozen=True)
class _Span:
    start: int
    end: int
    tenant: Buffer


class Tenants:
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


class Assignment:
    """A buffer keeps to space that `is_free_for` it while the arena stays within `room` bytes."""

    def __init__(self, lives: Mapping[Buffer, Life], alignment: int, room: int, is_free_for: Freedom) -> None:
        self.offsets: dict[Buffer, Extent] = {}
        self.evicted: dict[Buffer, list[Buffer]] = {}
        """The dead buffers whose space each takes over."""
        self.fixed_bytes = 0
        self._alignment, self._room, self._is_free_for = alignment, room, is_free_for
        self._tenants = Tenants()
        self._shelves: list[_TakenShelf] = []
        self._live: set[Buffer] = set()

        births, deaths = defaultdict(list), defaultdict(list)
        for buffer, life in lives.items():
            births[life.first].append(buffer)
            deaths[life.last].append(buffer)
        for number in sorted(births.keys() | deaths.keys()):
            for buffer in births[number]:
                place = self._on_shelf if isinstance(buffer.bytes, Symbolic) else self._in_fixed_part
                self.offsets[buffer], self.evicted[buffer] = place(buffer)
                self._live.add(buffer)
            self._live.difference_update(deaths[number])

    @property
    def shelves(self) -> tuple[Shelf, ...]:
        return tuple(taken.shelf for taken in self._shelves)

    @property
    def typical_bytes(self) -> int:
        return self.fixed_bytes + sum(taken.length for taken in self._shelves)

    def _in_fixed_part(self, buffer: Buffer) -> tuple[Extent, list[Buffer]]:
        size = aligned(int(buffer.bytes), self._alignment)

        def lowest(is_in_the_way: Callable[[Buffer], bool]) -> int:
            start = 0
            for span in self._tenants.spans:
                if span.start >= start + size:
                    break
                if is_in_the_way(span.tenant):
                    start = span.end
            return start

        start = lowest(lambda tenant: tenant in self._live or not self._is_free_for(tenant, buffer))
        if start + size > self.fixed_bytes and not self._may_grow(start + size - self.fixed_bytes):
            start = lowest(self._live.__contains__)
        self.fixed_bytes = max(self.fixed_bytes, start + size)
        return start, self._tenants.move_in(buffer, start, start + size)

    def _on_shelf(self, buffer: Buffer) -> tuple[Extent, list[Buffer]]:
        """The shelf that suits it best at the typical shapes."""
        size = typical(buffer.bytes)
        empty = [taken for taken in self._shelves if taken.tenant not in self._live]
        free = [taken for taken in empty if self._is_free_for(taken.tenant, buffer)]
        choices = free if free or self._may_grow(size) else empty
        if not choices:
            shelf = Shelf(count(f"shelf{len(self._shelves)}", LONGEST), {buffer.bytes: None})
            self._shelves.append(_TakenShelf(shelf, buffer, size))
            return shelf.start.extent, []
        best = min(choices, key=lambda taken: (taken.length < size, abs(taken.length - size)))
        former, best.tenant, best.length = best.tenant, buffer, max(best.length, size)
        best.shelf.sizes[buffer.bytes] = None
        return best.shelf.start.extent, [former]

    def _may_grow(self, more: int) -> bool:
        return self.typical_bytes + more <= self._room


@dataclass
class _TakenShelf:
    shelf: Shelf
    tenant: Buffer
    """The latest."""
    length: int
    """At the typical shapes."""
