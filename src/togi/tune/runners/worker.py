"""A workshop in a process of its own, so that a crash or a hang costs one job."""

import math
from subprocess import DEVNULL, PIPE
from typing import Any

from togi.errors import TogiError
from togi.host.children import Child, Parent, describe_exit
from togi.host.deadline import OUT_OF_TIME, Deadline
from togi.tune.runners.interface import TrialError
from togi.tune.runners.workshop import Workshop
from togi.tune.tasks import Task

# A task holds its weights, so each worker would otherwise end up with a copy of the model.
_MOST_TASKS = 8


class Worker:
    """For one thread at a time. The process starts with the first job, and again after it is lost."""

    def __init__(self, workshop: type[Workshop] = Workshop) -> None:
        self._workshop = workshop
        self._running: Child | None = None
        self._known: list[str] = []
        """The keys of the tasks that the process holds, the latest last."""

    def on_task(self, job: str, limit: float, task: Task, *arguments: object) -> Any:
        if task.key not in self._known:
            if len(self._known) == _MOST_TASKS:
                self.call("forget", limit, self._known.pop(0))
            self.call("learn", limit, task)
        self._known = [*(key for key in self._known if key != task.key), task.key]
        return self.call(job, limit, task.key, *arguments)

    def call(self, job: str, limit: float, *arguments: object) -> Any:
        """Runs a method of the workshop for at most `limit` seconds, or raises `TrialError`."""
        process = self._running or self._start()
        try:
            succeeded, result = process.ask((self._workshop, job, limit, arguments))
        except RecursionError:
            raise TrialError("its expression is too deep to be sent to a worker") from None
        except EOFError:
            status = process.wait()
            self.stop()
            raise TrialError(_cause_of_death(status, limit)) from None
        if not succeeded:
            raise result
        return result

    def stop(self) -> None:
        """From any thread."""
        running, self._running, self._known = self._running, None, []
        if running:
            running.close()

    def _start(self) -> Child:
        streams = {"stdin": PIPE, "stdout": PIPE, "stderr": DEVNULL}
        self._running = Child(__name__, "serve", variables={"OPENBLAS_NUM_THREADS": "1"}, **streams)
        return self._running


def serve() -> None:
    """It ends with an `EOFError` when the tuner has gone."""
    parent, workshop = Parent(), None
    while True:
        kind, job, limit, arguments = parent.request()
        workshop = workshop or kind()
        deadline = Deadline(limit)
        try:
            reply = True, getattr(workshop, job)(*arguments)
        except (TrialError, TogiError) as error:
            reply = False, error
        except Exception as error:
            reply = False, TrialError(f"it raised {type(error).__name__}: {error}")
        deadline.cancel()
        parent.reply(reply)


def _cause_of_death(status: int, limit: float) -> str:
    if status == OUT_OF_TIME:
        return f"it took more than {math.ceil(limit)} s"
    return f"it crashed: {describe_exit(status)}"
