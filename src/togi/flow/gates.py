"""The concurrency limit of a node."""

from bisect import bisect_left
from collections.abc import Sequence
from heapq import heappop, heappush

from togi.flow.frames import Key, Task


class Gate:
    """Lets a number of tasks through at a time, and holds the others back."""

    def __init__(self, limit: int) -> None:
        self._room = limit
        self.waiting: list[Task] = []

    def arrive(self, task: Task) -> None:
        heappush(self.waiting, task)

    def admit(self) -> Task | None:
        if not (self._room and self.waiting):
            return None
        self._room -= 1
        return heappop(self.waiting)

    def leave(self) -> None:
        self._room += 1


class Turnstile(Gate):
    """Lets one task through at a time, in the order of frames and items."""

    def __init__(self) -> None:
        super().__init__(1)
        self._turns: list[Key] = []
        """Sorted. A scope whose split has yet to run holds the place of its items."""

    def expect(self, key: Key) -> None:
        self._turns.append(key)

    def divide(self, key: Key, items: Sequence[Key]) -> None:
        position = bisect_left(self._turns, key)
        self._turns[position : position + 1] = items

    def admit(self) -> Task | None:
        if self.waiting and self.waiting[0].key == self._turns[0] and (task := super().admit()):
            del self._turns[0]
            return task
        return None
