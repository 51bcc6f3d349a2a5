"""Work that Ctrl-C cannot stop, or must not: a long call into LLVM, or the import of a native module.

Another thread does it, so that the caller can be interrupted as it waits. The work then runs to its end, and
the next errand, a fork and the interpreter's exit all wait for that.
"""

import threading
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import TypeVar

from togi.runtime.forks import lock_that_forks_await

T = TypeVar("T")

# A signal does not end a wait on Windows, nor anywhere if the system hands it to another thread.
_SECONDS_BETWEEN_LOOKS = 0.05

_turn = lock_that_forks_await()


def run_errand(work: Callable[[], T]) -> T:
    outcomes: SimpleQueue[tuple[T] | BaseException] = SimpleQueue()

    def attempt() -> None:
        try:
            with _turn:
                outcomes.put((work(),))
        except BaseException as error:
            outcomes.put(error)

    try:
        threading.Thread(target=attempt, name="togi-errand", daemon=False).start()
    except RuntimeError:  # The process may have no more threads, or is ending.
        attempt()
    while True:
        with suppress(Empty):
            outcome = outcomes.get(timeout=_SECONDS_BETWEEN_LOOKS)
            break
    if isinstance(outcome, BaseException):
        raise outcome
    return outcome[0]
