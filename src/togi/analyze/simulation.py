"""Plays a task graph on imaginary cores, by the executor's rules, and finds its longest path."""

import bisect
import heapq
from collections.abc import Sequence
from dataclasses import dataclass, field

_PIECES_PER_OWNER = 2
"""The executor's chunks are finer, but this is enough to let a thread that comes late share the work."""


@dataclass(frozen=True)
class Job:
    seconds: float
    """On one thread."""
    waits: tuple[int, ...] = ()
    """The earlier jobs that must end before it starts."""
    most_chunks: int = 1
    """It is made of so many equal parts, which threads can share."""
    roams: bool = True
    """Whether any thread may run it, and not only the first few."""
    restart: float = 0.0
    """The share of its work that each further thread repeats."""


@dataclass(frozen=True)
class Friction:
    handover_seconds: float = 0.0
    """What a thread loses when it joins a shared job, or takes over data from another thread."""
    crowding: float = 1.0
    """How many times longer work takes while other cores are busy."""


def makespan(jobs: Sequence[Job], cores: int, friction: Friction = Friction()) -> float:
    """Each idle thread takes a piece of the first job that is ready, and that it may run."""
    states = [_State.of(job, cores) for job in jobs]
    for number, job in enumerate(jobs):
        for earlier in job.waits:
            states[earlier].followers.append(number)
    ready = [number for number, job in enumerate(jobs) if not job.waits]
    idle, now = list(range(cores)), 0.0
    running: list[tuple[float, int, int]] = []
    while ready or running:
        taken = [(thread, number) for number in ready for thread in states[number].claim(idle)]
        crowding = friction.crowding if len(taken) + len(running) > 1 else 1.0
        for thread, number in taken:
            state = states[number]
            seconds = state.pieces.pop() * crowding
            sources = (states[earlier].threads for earlier in jobs[number].waits)
            if thread not in state.threads and (state.owners > 1 or any(s != {thread} for s in sources)):
                seconds += friction.handover_seconds
            state.threads.add(thread)
            heapq.heappush(running, (now + seconds, thread, number))
        ready = [number for number in ready if states[number].pieces]

        now = running[0][0]
        while running and running[0][0] == now:
            _, thread, number = heapq.heappop(running)
            bisect.insort(idle, thread)
            state = states[number]
            state.running -= 1
            for follower in () if state.running or state.pieces else state.followers:
                states[follower].waiting -= 1
                if not states[follower].waiting:
                    bisect.insort(ready, follower)
    return now


def longest_path(jobs: Sequence[Job]) -> list[int]:
    """The chain of jobs, each waiting for the one before, whose seconds have the largest sum."""
    ends: list[float] = []
    before: list[int | None] = []
    for job in jobs:
        before.append(latest := max(job.waits, key=ends.__getitem__, default=None))
        ends.append(job.seconds + (0 if latest is None else ends[latest]))
    path, number = [], max(reversed(range(len(jobs))), key=ends.__getitem__, default=None)
    while number is not None:
        path.append(number)
        number = before[number]
    return path[::-1]


@dataclass
class _State:
    owners: int
    roams: bool
    pieces: list[float]
    """The seconds of those that are left, the next one last."""
    waiting: int
    running: int = 0
    followers: list[int] = field(default_factory=list)
    threads: set[int] = field(default_factory=set)

    @staticmethod
    def of(job: Job, cores: int) -> "_State":
        owners = min(job.most_chunks, cores)
        count = min(job.most_chunks, _PIECES_PER_OWNER * owners) if owners > 1 else 1
        each = job.seconds * (1 + job.restart * (owners - 1)) / job.most_chunks
        pieces = [each * ((job.most_chunks + number) // count) for number in range(count)]
        return _State(owners, job.roams, pieces, len(job.waits))

    def claim(self, idle: list[int]) -> list[int]:
        """Removes from `idle`, which is sorted, the threads that start a piece now."""
        wanted = min(len(self.pieces), self.owners - self.running)
        threads = [thread for thread in idle[:wanted] if self.roams or thread < self.owners]
        del idle[: len(threads)]
        self.running += len(threads)
        return threads
