"""A forked child has one thread, so a lock that any other held would stay held there for ever."""

import logging  # noqa: F401 (a fork must take its lock after ours, and so it registers first)
import os
import threading
from collections.abc import Callable


class ProcessLock:
    """Starts free in a child. It suits what is whole at every moment, such as a value that is replaced."""

    def __init__(self) -> None:
        self._locks: dict[int, threading.Lock] = {}

    def __call__(self) -> threading.Lock:
        process = os.getpid()
        return self._locks.get(process) or self._locks.setdefault(process, threading.Lock())


def lock_that_forks_await() -> "threading.RLock":
    """For work that a child could not take over half done. A fork takes the latest such lock first."""
    lock = threading.RLock()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
    return lock


def in_each_child(action: Callable[[], None]) -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=action)
