"""What the tuner asks of a machine. Every time is taken beside another, because machines drift."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from togi.plan import Choices
from togi.runtime.artifact import KernelInfo
from togi.schedule import Schedule
from togi.tune.subject import Subject
from togi.tune.tasks import Task


class TrialError(Exception):
    """A candidate crashed, hung or was wrong. The text says which, as in "it gave a wrong answer"."""


class Trial(NamedTuple):
    task: Task
    schedule: Schedule


class Outcome(NamedTuple):
    ratio: float | None
    """Its time over that of the task's default."""
    failure: str | None = None


@dataclass(frozen=True, eq=False)
class Build:
    """A whole model. Each runner adds the form in which it runs one."""

    kernels: tuple[KernelInfo, ...]


class Times(NamedTuple):
    """In seconds, for one inference."""

    total: float
    kernels: tuple[float, ...]


class Heat(NamedTuple):
    """Two builds side by side, on one number of threads."""

    threads: int
    first: Times
    second: Times


class Runner(ABC):
    batch = 12
    """How many trials it takes to keep it busy."""
    for_export = False
    """Whether it runs models as `togi export` makes them, and so for fixed shapes."""

    @abstractmethod
    def try_schedules(self, trials: Sequence[Trial]) -> list[Outcome]:
        """A candidate's failure is its outcome alone. That of the machine is a `TogiError`."""

    @abstractmethod
    def build(self, subject: Subject, choices: Choices) -> Build: ...

    @abstractmethod
    def compare(self, subject: Subject, first: Build, second: Build, seconds: float) -> list[Heat]:
        """On one thread and then, if there are more, on all.

        Raises:
            TrialError: A build fails, or the second gives other outputs than the first.
        """

    @abstractmethod
    def close(self) -> None: ...
