"""Lends each caller of a model the memory for one inference."""

import weakref
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, Generic, TypeVar

from togi.runtime.forks import ProcessLock, in_each_child

Item = TypeVar("Item")

may_use_team = ContextVar("may_use_team", default=True)
"""A caller that keeps the other cores busy by itself clears it, and its inferences then take one thread."""


class Pool(Generic[Item]):
    """`make(threads)` is called as callers overlap. Only one item gets more than one thread."""

    _team: Callable[[], Item | None]

    def __init__(self, make: Callable[[int], Item], threads: int) -> None:
        self._make, self._threads = make, threads
        self._making = ProcessLock()
        self.forget()
        _pools.add(self)

    def take(self) -> tuple[Item, list[Item]]:
        """An item, and the list to which it goes back.

        Popping from a list is atomic, so this needs no lock that a fork could leave held.
        """
        if self._threads > 1 and may_use_team.get():
            try:
                return self._shared.pop(), self._shared
            except IndexError:
                if (item := self._make_shared()) is not None:
                    return item, self._shared
        try:
            return self._solitary.pop(), self._solitary
        except IndexError:
            return self._make(1), self._solitary

    def _make_shared(self) -> Item | None:
        """None while there is one. If an interrupt loses it, the next caller makes another."""
        if self._team() is not None:
            return None
        with self._making():
            if self._team() is not None:
                return None
            item = self._make(self._threads)
            self._team = weakref.ref(item)
            return item

    def forget(self) -> None:
        self._team = lambda: None
        self._shared: list[Item] = []
        self._solitary: list[Item] = []


_pools: "weakref.WeakSet[Pool[Any]]" = weakref.WeakSet()


def _forget_all() -> None:
    """A child has none of its parent's threads."""
    for pool in _pools:
        pool.forget()


in_each_child(_forget_all)
