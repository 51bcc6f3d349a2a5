"""A workshop for the nodes of a loopback cluster, which logs its jobs and fails on demand."""

import json
import os
import signal
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from support.ray_node import NODE_PID
from togi.tune.runners.workshop import Workshop

FOLDER = "TOGI_TEST_WATCH_FOLDER"
"""The variable that names where the log and the planted faults are."""


class Entry(NamedTuple):
    node: int
    job: str
    start: float
    end: float


class Watch:
    def __init__(self):
        self._folder = Path(os.environ[FOLDER])

    def clear(self):
        for file in self._folder.iterdir():
            file.unlink()

    def plant(self, job, victim, times=1, node="any"):
        """The next such jobs kill their `process`, their Ray `worker` or their whole `node`."""
        for number in range(times):
            (self._folder / f"{job}-{node}-{number}.{victim}").touch()

    def unsprung(self):
        return list(self._folder.glob("*-*"))

    def entries(self):
        return [Entry(*json.loads(line)) for line in (self._folder / "log").read_text().splitlines()]

    @contextmanager
    def over(self, job):
        node, start = int(os.environ[NODE_PID]), time.monotonic()
        for fault in [*self._folder.glob(f"{job}-any-*"), *self._folder.glob(f"{job}-{node}-*")]:
            try:
                fault.unlink()
            except FileNotFoundError:  # Another process has taken it.
                continue
            if fault.suffix == ".node":
                os.kill(node, signal.SIGTERM)
                signal.pause()
            if fault.suffix == ".worker":
                os.kill(os.getppid(), signal.SIGKILL)
            os.kill(os.getpid(), signal.SIGKILL)
        yield
        with (self._folder / "log").open("a") as log:
            log.write(json.dumps(Entry(node, job, start, time.monotonic())) + "\n")


class WatchedWorkshop(Workshop):
    def build(self, *arguments):
        with Watch().over("build"):
            return super().build(*arguments)

    def measure(self, *arguments):
        with Watch().over("measure"):
            return super().measure(*arguments)

    def compare(self, *arguments):
        with Watch().over("compare"):
            return super().compare(*arguments)
