"""The values of a frame that is in flight, and the calls that are made for it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from togi.flow.nodes import Level

Key = tuple[int, ...]
"""A frame's number, and then an item's position in each split. It sorts as a plain loop would run."""

FAILED: Any = object()
"""The value of a call that raised, and of each that would have needed it.

It travels along the edges like any other, so the calls that a bad frame gets never depend on timing.
"""


class Scope:
    """The values of a frame, or of one of its items."""

    __slots__ = ("awaited", "items", "key", "outer", "values")

    def __init__(self, key: Key, outer: tuple["Scope", ...]) -> None:
        self.key = key
        self.outer = outer
        """The scopes around it, from the frame's inwards."""
        self.values: dict[int, Any] = {}
        """By step."""
        self.items: dict[int, list[Scope]] = {}
        """By the split that gave them."""
        self.awaited: dict[int, int] = {}
        """For each gather, how many items it still lacks."""

    def at_depth(self, depth: int) -> "Scope":
        return self if depth == len(self.outer) else self.outer[depth]

    def within(self, level: Level) -> Iterator["Scope"]:
        """The scopes at this level that lie in this one, as far as the splits have run."""
        depth = len(self.outer)
        if depth == len(level):
            yield self
        else:
            for item in self.items.get(level[depth], ()):
                yield from item.within(level)

    def release(self) -> None:
        """Items refer to the scopes around them, so their arrays would wait for the garbage collector."""
        for items in self.items.values():
            for item in items:
                item.release()
        self.items.clear()


@dataclass(slots=True)
class Frame:
    scope: Scope
    unfinished: int = 0
    """Its tasks that have their operands and have not ended."""
    failure: tuple[int, Key, Exception] | None = None
    """The first, by step and then by item."""
    is_complete: bool = False
    """Whether the caller has learnt that no task is left."""


class Task(NamedTuple):
    """One call. Tasks sort by their first two fields: the oldest frame goes first, so results come early."""

    key: Key
    step: int
    scope: Scope
    frame: Frame
