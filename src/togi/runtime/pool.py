"""Lends each caller of a model the memory for one inference."""

import os
import weakref
from collections.abc import Callable
from typing import Any, Generic, TypeVar

Item = TypeVar("Item")


class Pool(Generic[Item]):
    """`make(threads)` is called as callers overlap. Only the first item gets more than one thread."""

    def __init__(self, make: Callable[[int], Item], threads: int) -> None:
        self._make, self._threads = make, threads
        self.forget()
        _pools.add(self)

    def take(self) -> tuple[Item, list[Item]]:
        """An item, and the list to which it goes back.

        Popping from a list is atomic, so this needs no lock that a fork could leave held.
        """
        for home in self._shared, self._solitary:
            try:
                return home.pop(), home
            except IndexError:
                continue
        try:
            threads, home = self._team_tickets.pop(), self._shared
        except IndexError:
            threads, home = 1, self._solitary
        return self._make(threads), home

    def forget(self) -> None:
        self._team_tickets = [self._threads]
        self._shared: list[Item] = []
        self._solitary: list[Item] = []


_pools: "weakref.WeakSet[Pool[Any]]" = weakref.WeakSet()


def _after_fork() -> None:
    """A child has none of its parent's threads."""
    for pool in _pools:
        pool.forget()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
