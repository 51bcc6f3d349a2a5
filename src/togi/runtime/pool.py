"""Lends each caller of a model the memory for one inference."""

import os
import weakref
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, Generic, TypeVar

Item = TypeVar("Item")

may_use_team = ContextVar("may_use_team", default=True)
"""A caller that keeps the other cores busy by itself clears it, and its inferences then take one thread."""


class Pool(Generic[Item]):
    """`make(threads)` is called as callers overlap. Only one item gets more than one thread."""

    def __init__(self, make: Callable[[int], Item], threads: int) -> None:
        self._make, self._threads = make, threads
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
                if threads := self._claim_team():
                    return self._make(threads), self._shared
        try:
            return self._solitary.pop(), self._solitary
        except IndexError:
            return self._make(1), self._solitary

    def _claim_team(self) -> int | None:
        try:
            return self._team_tickets.pop()
        except IndexError:
            return None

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
