"""Builds candidates on all the nodes of a Ray cluster, and then times them on those that suit the target."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import groupby
from pickle import PicklingError
from typing import Any

from togi.codegen import Image
from togi.plan import Choices
from togi.remote.errors import RemoteError
from togi.targets import Target
from togi.tune.runners.cluster_connection import connected, gist
from togi.tune.runners.cluster_cpus import timing_cpu
from togi.tune.runners.cluster_crew import Crew, Job
from togi.tune.runners.interface import Build, Heat, Outcome, Runner, Trial, TrialError
from togi.tune.runners.local import build_artifact, time_limit
from togi.tune.runners.workshop import Workshop
from togi.tune.subject import Subject
from togi.tune.tasks import Task

_GIVEN_UP = "each node that took it failed"
_TOO_DEEP = Outcome(None, "its expression is too deep to be sent to a node")

_log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class StoredBuild(Build):
    file: Any
    """Ray's reference to it as a `.togi` file."""


class ClusterRunner(Runner):
    """Whatever holds weights goes into Ray's object store, from which each node fetches it once."""

    def __init__(
        self, address: str, target: Target, threads: int | None = None, workshop: type[Workshop] = Workshop
    ) -> None:
        self._address = address
        self._stored: dict[str, Any] = {}
        with ExitStack() as connection, self._reporting_disconnection():
            self._ray = connection.enter_context(connected(address))
            self._crew = Crew(self._ray, workshop)
            self._cpu = timing_cpu([node.cpu for node in self._crew.nodes], target)
            self._connection = connection.pop_all()
        nodes = self._crew.nodes
        timers = [node for node in nodes if node.cpu == self._cpu]
        # Fixed now, so that heats stay comparable when another node takes over.
        self._threads = threads or min(node.cores for node in timers)
        self.batch = max(Runner.batch * len(timers), 2 * sum(node.seats for node in nodes))
        if len(timers) < len(nodes):
            _log.warning("Timing only on %s: %d of %d nodes.", self._cpu.name, len(timers), len(nodes))

    def try_schedules(self, trials: Sequence[Trial]) -> list[Outcome]:
        with self._reporting_disconnection():
            sent = [trial for trial in trials if self._store(trial.task)]
            outcomes = iter(self._measure(sent, self._build(sent)))
        return [next(outcomes) if trial.task.key in self._stored else _TOO_DEEP for trial in trials]

    def build(self, subject: Subject, choices: Choices) -> Build:
        built = build_artifact(subject, choices)
        with self._reporting_disconnection():
            return StoredBuild(built.kernels, self._ray.put(built.file))

    def compare(self, subject: Subject, first: Build, second: Build, seconds: float) -> list[Heat]:
        assert isinstance(first, StoredBuild) and isinstance(second, StoredBuild)
        job = Job("compare", (first.file, second.file, subject.inputs, self._threads, seconds), seconds)
        with self._reporting_disconnection():
            [heats] = self._crew.time([job], self._cpu)
        if heats is None:
            raise TrialError(_GIVEN_UP)
        return heats

    def close(self) -> None:
        """Ray ends the stations with the connection, and their workers end with them."""
        self._connection.close()

    def _store(self, task: Task) -> bool:
        if task.key not in self._stored:
            with suppress(PicklingError):
                self._stored[task.key] = self._ray.put(task)
        return task.key in self._stored

    def _build(self, trials: Sequence[Trial]) -> list[Image | Outcome]:
        jobs = [Job("build", (self._stored[trial.task.key], trial.schedule)) for trial in trials]
        return [image or Outcome(None, f"as it was built, {_GIVEN_UP}") for image in self._crew.build(jobs)]

    def _measure(self, trials: Sequence[Trial], images: Sequence[Image | Outcome]) -> list[Outcome]:
        """A task's trials go to one node, which then prepares the default that they race against once."""
        jobs, sizes = [], []
        for task, pairs in groupby(zip(trials, images, strict=True), key=lambda pair: pair[0].task):
            candidates = [(trial.schedule, image) for trial, image in pairs]
            jobs.append(
                Job("measure", (self._stored[task.key], candidates), len(candidates) * time_limit(task))
            )
            sizes.append(len(candidates))
        replies = zip(self._crew.time(jobs, self._cpu), sizes, strict=True)
        return [each for outcomes, size in replies for each in outcomes or [Outcome(None, _GIVEN_UP)] * size]

    @contextmanager
    def _reporting_disconnection(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            # Ray has no one class for this, and Ray Client lets those of gRPC through.
            if isinstance(error, ConnectionError) or type(error).__module__.startswith(("ray.", "grpc")):
                raise RemoteError(f"The connection to {self._address} has failed: {gist(error)}.") from None
            raise
