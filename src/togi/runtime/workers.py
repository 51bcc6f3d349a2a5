"""The threads that help with one model's inferences."""

import ctypes
import os
import threading
from collections.abc import Callable
from contextlib import suppress

from togi import host
from togi.runtime import abi
from togi.runtime.abi import Team
from togi.specs import Array


def new_team(kernels: int, threads: int) -> Array:
    words = host.allocate_pages(abi.team_words(kernels, threads) * abi.WORD_BYTES).view("uint64")
    words[Team.THREADS] = threads
    words[Team.SPIN_TICKS] = abi.SPIN_TICKS
    words[Team.YIELD] = yield_function()
    return words


class Workers:
    """Each spins in generated code while inferences keep coming, and otherwise sleeps here."""

    def __init__(self, serve: Callable[[int, int], None], team: Array, threads: int) -> None:
        self._team = team
        self.address: int = team.ctypes.data
        self._serve = serve
        self._stopped = False
        self._calls = 0
        self._sleepers: list[threading.Lock] = []
        self._threads = [
            threading.Thread(target=self._live, args=(number,), name=f"togi-worker-{number}", daemon=True)
            for number in range(1, threads)
        ]
        for thread in self._threads:
            thread.start()

    def wake(self) -> None:
        self._calls += 1
        self._rouse()

    def stop(self) -> None:
        """Waits for the threads, so that an exiting interpreter does not unmap the code under them."""
        self._stopped = True
        self.wake()
        if threading.current_thread() not in self._threads:
            for thread in self._threads:
                thread.join()

    def _live(self, number: int) -> None:
        alarm = threading.Lock()
        alarm.acquire()
        while not self._stopped:
            calls = self._calls
            self._serve(self.address, number)
            self._sleepers.append(alarm)
            # It has waited for the GIL, which the caller may have kept until its next inference began.
            if self._calls != calls:
                self._rouse()
            alarm.acquire(blocking=not self._stopped)

    def _rouse(self) -> None:
        with suppress(IndexError):  # another thread took the last one
            while self._sleepers:
                self._sleepers.pop().release()


def yield_function() -> int:
    if not hasattr(os, "sched_yield"):
        return 0
    return ctypes.cast(ctypes.CDLL(None).sched_yield, ctypes.c_void_p).value or 0
