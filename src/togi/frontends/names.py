"""Hands out names that differ from each other."""

from collections import Counter
from collections.abc import Iterable


class UniqueNames:
    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)
        self._last_suffix: Counter[str] = Counter()

    def claim(self, wanted: str) -> str:
        """`wanted` if it is free, otherwise the first free one of `wanted_1`, `wanted_2` and so on."""
        name = wanted
        while name in self._taken:
            self._last_suffix[wanted] += 1
            name = f"{wanted}_{self._last_suffix[wanted]}"
        self._taken.add(name)
        return name
