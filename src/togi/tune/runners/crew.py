"""A worker for each of several cores."""

import queue
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from togi.host import usable_cores
from togi.tune.runners.interface import Trial
from togi.tune.runners.worker import Worker
from togi.tune.runners.workshop import Workshop

Result = TypeVar("Result")

# Each holds its own copy of the weights of the tasks that it works on.
_MOST_WORKERS = 8


class Crew:
    def __init__(self, workshop: type[Workshop]) -> None:
        self.workers = [Worker(workshop) for _ in range(min(usable_cores(), _MOST_WORKERS))]
        self._pool = ThreadPoolExecutor(len(self.workers))
        self._idle = queue.SimpleQueue[Worker]()
        for worker in self.workers:
            self._idle.put(worker)

    def map(self, job: Callable[[Worker, Trial], Result], trials: Iterable[Trial]) -> list[Result]:
        def on_idle_worker(trial: Trial) -> Result:
            worker = self._idle.get()
            try:
                return job(worker, trial)
            finally:
                self._idle.put(worker)

        return list(self._pool.map(on_idle_worker, trials))

    def stop(self) -> None:
        # The first pass ends the jobs under way, and the second any process that a thread started meanwhile.
        for wait in False, True:
            self._pool.shutdown(wait, cancel_futures=True)
            for worker in self.workers:
                worker.stop()
