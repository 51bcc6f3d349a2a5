"""Keeps a station on each node of a cluster, and shares jobs among those that survive."""

import logging
import time
from collections import Counter, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from togi.errors import TogiError
from togi.remote.errors import RemoteError
from togi.runtime.cache import code_version
from togi.tune.runners.cluster_connection import gist
from togi.tune.runners.cluster_cpus import Cpu
from togi.tune.runners.cluster_station import Station
from togi.tune.runners.interface import TrialError
from togi.tune.runners.workshop import Workshop

# Each seat is a process with LLVM and its own copy of the weights.
_MOST_SEATS = 16
_START_SECONDS = 60
# Workers end their own jobs sooner, so a node that is silent for so long has frozen.
_SILENCE_SECONDS = 300
# A job that was there at the loss of two stations may well be the cause.
_MOST_ATTEMPTS = 2

_log = logging.getLogger(__name__)


class Job(NamedTuple):
    method: str
    """Of `Station`."""
    arguments: tuple[object, ...]
    seconds: float = 0
    """How much longer than usual it may take."""


@dataclass(eq=False)
class Node:
    entry: Mapping[str, Any]
    """As `ray.nodes` gives it."""
    station: Any
    cpu: Cpu
    cores: int

    @property
    def seats(self) -> int:
        return min(self.cores, _MOST_SEATS)


class _Assignment(NamedTuple):
    job: int
    node: Node
    seat: int
    deadline: float


class Crew:
    """The nodes that are there and free at the start."""

    def __init__(self, ray: Any, workshop: type[Workshop]) -> None:
        self._ray, self._workshop = ray, workshop
        entries = self._with_our_code([entry for entry in ray.nodes() if entry["Alive"]])
        self.nodes = self._enlist([entry for entry in entries if _cpus(entry)])
        if not self.nodes:
            raise RemoteError(
                "The cluster has no free node. togi needs all the CPUs of each one that it uses."
            )

    def build(self, jobs: Sequence[Job]) -> list[Any]:
        """On every seat of every node. The result of a job that was given up is None, as in `time`."""
        return self._share(jobs, None)

    def time(self, jobs: Sequence[Job], cpu: Cpu) -> list[Any]:
        """On the nodes that have this CPU, each of which does nothing but one job at a time."""
        return self._share(jobs, cpu)

    def _share(self, jobs: Sequence[Job], timing: Cpu | None) -> list[Any]:
        results: list[Any] = [None] * len(jobs)
        waiting, attempts = deque(range(len(jobs))), Counter[int]()
        running: dict[Any, _Assignment] = {}
        while waiting or running:
            taken = {(each.node, each.seat) for each in running.values()}
            for node, seat in [place for place in self._seats(timing) if place not in taken][: len(waiting)]:
                job = jobs[number := waiting.popleft()]
                attempts[number] += 1
                reply = getattr(node.station, job.method).remote(seat, *job.arguments)
                running[reply] = _Assignment(
                    number, node, seat, time.monotonic() + job.seconds + _SILENCE_SECONDS
                )
            reply = self._next_due(running)
            try:
                results[running[reply].job] = self._result(reply)
                del running[reply]
            except self._ray.exceptions.RayError as error:
                lost = running[reply].node
                held = [running.pop(key).job for key, each in list(running.items()) if each.node is lost]
                waiting.extend(number for number in held if attempts[number] < _MOST_ATTEMPTS)
                self._replace(lost, error)
        return results

    def _seats(self, timing: Cpu | None) -> list[tuple[Node, int]]:
        nodes = [node for node in self.nodes if timing in (None, node.cpu)]
        if not nodes:
            raise RemoteError(
                f"The cluster has lost every node that can {'time' if timing else 'build'} candidates. "
                "The trials so far are kept, and the same command goes on from them."
            )
        seats = range(1 if timing else _MOST_SEATS)
        return [(node, seat) for seat in seats for node in nodes if seat < node.seats]

    def _next_due(self, running: Mapping[Any, _Assignment]) -> Any:
        """A reply that has come, or else one that is overdue."""
        soonest = min(running, key=lambda reply: running[reply].deadline)
        ready, _ = self._ray.wait(list(running), timeout=max(running[soonest].deadline - time.monotonic(), 0))
        return ready[0] if ready else soonest

    def _result(self, reply: Any) -> Any:
        """A `RayError` means that the station has failed."""
        try:
            if not self._ray.wait([reply], timeout=0)[0]:
                raise self._ray.exceptions.RayError("it did not answer in time")
            return self._ray.get(reply)
        except self._ray.exceptions.RayTaskError as error:
            if isinstance(error.cause, TrialError | TogiError):
                raise error.cause from None
            raise

    def _replace(self, node: Node, error: Exception) -> None:
        _log.warning("Lost the worker on %s: %s.", _name(node.entry), gist(error))
        self._ray.kill(node.station)
        place = self.nodes.index(node)
        self.nodes[place : place + 1] = self._enlist([node.entry])

    def _enlist(self, entries: Sequence[Mapping[str, Any]]) -> list[Node]:
        stations = [self._open_station(entry) for entry in entries]
        replies = [station.describe.remote() for station in stations]
        nodes = []
        for entry, station, answer in zip(entries, stations, self._answers(replies), strict=True):
            if isinstance(answer, Exception):
                _warn_of_absence(entry, answer)
                self._ray.kill(station)
            else:
                cpu, cores = answer
                nodes.append(Node(entry, station, cpu, min(cores, _cpus(entry))))
        return nodes

    def _open_station(self, entry: Mapping[str, Any]) -> Any:
        """It holds all the node's CPUs, so that Ray puts no other work beside a measurement."""
        seats = min(_cpus(entry), _MOST_SEATS)
        actor = self._pinned(Station, entry, num_cpus=_cpus(entry), max_concurrency=seats)
        return actor.remote(seats, self._workshop)

    def _with_our_code(self, entries: Sequence[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
        """Those that answer. One with other code is an error."""

        # A nested function is sent as code, so it runs where togi is missing too.
        def version_there() -> str:
            from togi.runtime import cache

            return cache.code_version()

        replies = [self._pinned(version_there, entry, num_cpus=0).remote() for entry in entries]
        alike, faults = [], []
        for entry, answer in zip(entries, self._answers(replies), strict=True):
            if isinstance(answer, self._ray.exceptions.RayTaskError):
                faults.append(f"{_name(entry)} cannot load it: {gist(answer.cause)}")
            elif isinstance(answer, Exception):
                _warn_of_absence(entry, answer)
            elif answer != code_version():
                faults.append(f"{_name(entry)} has {answer[:12]}")
            else:
                alike.append(entry)
        if faults:
            raise RemoteError(
                f"Every node needs the same togi and llvmlite as this machine, whose digest is "
                f"{code_version()[:12]}. Install them there, and start Ray again:\n  " + "\n  ".join(faults)
            )
        return alike

    def _pinned(self, code: object, entry: Mapping[str, Any], **options: int) -> Any:
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        there = NodeAffinitySchedulingStrategy(entry["NodeID"], soft=False)
        return self._ray.remote(code).options(scheduling_strategy=there, **options)

    def _answers(self, replies: Sequence[Any]) -> list[Any]:
        """Each is a result, or the error that came in its place."""
        if replies:
            self._ray.wait(list(replies), num_returns=len(replies), timeout=_START_SECONDS)
        answers = []
        for reply in replies:
            try:
                answers.append(self._result(reply))
            except self._ray.exceptions.RayError as error:
                answers.append(error)
        return answers


def _warn_of_absence(entry: Mapping[str, Any], error: Exception) -> None:
    _log.warning("Going on without %s, which is busy or gone: %s.", _name(entry), gist(error))


def _cpus(entry: Mapping[str, Any]) -> int:
    return int(entry["Resources"].get("CPU", 0))


def _name(entry: Mapping[str, Any]) -> str:
    return f"node {entry['NodeID'][:8]} ({entry['NodeManagerHostname']})"
