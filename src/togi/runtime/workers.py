"""The threads that help with one model's inferences."""

import atexit
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress

from togi import host
from togi.runtime import abi
from togi.runtime.abi import Team
from togi.runtime.forks import in_each_child
from togi.specs import Array


def new_team(kernels: int, threads: int) -> Array:
    words = host.allocate_pages(abi.team_words(kernels, threads) * abi.WORD_BYTES).view("uint64")
    words[Team.THREADS] = threads
    words[Team.SPIN_TICKS] = abi.SPIN_TICKS
    words[Team.YIELD] = host.yield_for_generated_code()
    return words


class Workers:
    """Each spins in generated code while inferences keep coming, and otherwise sleeps here."""

    def __init__(self, serve: Callable[[int, int], None], team: Array, threads: int) -> None:
        self._team = team.view("int64")
        self._team[Team.CROWDED] = threads > host.usable_cores()
        self.address: int = team.ctypes.data
        self._serve, self._count = serve, threads - 1
        self._dismissed = False
        self._calls = 0
        self._asleep: set[threading.Lock] = set()
        """Each sleeper's alarm. The sleeper takes it out, so a caller that is interrupted loses no worker."""
        self._threads: list[threading.Thread] = []

    def start(self, owner: object) -> None:
        """They leave when `owner` is freed, and until then they keep the code mapped."""
        weakref.finalize(owner, self._dismiss)
        _started.add(self)
        # No inference waits for an absent worker, so a process that may have no more threads does without.
        with suppress(RuntimeError):
            for number in range(1, self._count + 1):
                thread = threading.Thread(
                    target=self._live, args=(number,), name=f"togi-worker-{number}", daemon=True
                )
                thread.start()
                self._threads.append(thread)

    def wake(self) -> None:
        self._calls += 1
        if self._asleep:
            for alarm in self._asleep.copy():
                with suppress(RuntimeError):  # It is ringing already.
                    alarm.release()

    def stop(self) -> None:
        self._dismiss()
        for thread in self._threads:
            thread.join()

    def _dismiss(self) -> None:
        """It waits for nothing, because the garbage collector may call it in any thread, under any lock."""
        self._dismissed = True
        self._team[Team.SPIN_TICKS] = -1
        self.wake()

    def _live(self, number: int) -> None:
        alarm = threading.Lock()
        alarm.acquire()
        while not self._dismissed:
            calls = self._calls
            self._serve(self.address, number)
            self._asleep.add(alarm)
            # It has waited for the GIL, which the caller may have kept until its next inference began.
            alarm.acquire(blocking=self._calls == calls and not self._dismissed)
            self._asleep.remove(alarm)


_started: "weakref.WeakSet[Workers]" = weakref.WeakSet()
in_each_child(_started.clear)


@atexit.register
def _stop_all() -> None:
    """Or the interpreter would end them in the middle of a call."""
    for workers in list(_started):
        workers.stop()
