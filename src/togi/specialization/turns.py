"""One thread at a time is inside the compiler, and a fork waits until none is.

A child would inherit a compile's locks: those of LLVM, of modules that are half imported and of cached
properties. Little is lost by taking turns, since a compile holds either the GIL or LLVM's own lock.
"""

import threading
from functools import cache

from togi.runtime.errands import run_errand
from togi.runtime.forks import lock_that_forks_await

_turn = lock_that_forks_await()


def compiler_turn() -> "threading.RLock":
    """For a `with` statement, round whatever imports or uses the compiler."""
    _load_compiler()
    return _turn


@cache
def _load_compiler() -> None:
    """After an import that was interrupted, onnx cannot be imported again."""

    def load() -> None:
        import togi.compiler  # noqa: F401

    run_errand(load)
