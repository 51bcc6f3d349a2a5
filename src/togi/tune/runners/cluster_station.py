"""The Ray actor on each node. Candidates run in its workers, so that it outlives their crashes."""

from collections.abc import Sequence

from togi.codegen import Image
from togi.host import usable_cores
from togi.schedule import Schedule
from togi.specs import Array
from togi.tune.runners import local
from togi.tune.runners.cluster_cpus import Cpu
from togi.tune.runners.interface import Heat, Outcome, Trial
from togi.tune.runners.worker import Worker
from togi.tune.runners.workshop import Workshop
from togi.tune.tasks import Task


class Station:
    """Each job names a seat, which has a worker of its own. The caller gives a seat one job at a time."""

    def __init__(self, seats: int, workshop: type[Workshop]) -> None:
        self._workers = [Worker(workshop) for _ in range(seats)]

    def describe(self) -> tuple[Cpu, int]:
        return Cpu.of_this_machine(), usable_cores()

    def build(self, seat: int, task: Task, schedule: Schedule) -> Image | Outcome:
        return local.build(self._workers[seat], Trial(task, schedule))

    def measure(
        self, seat: int, task: Task, candidates: Sequence[tuple[Schedule, Image | Outcome]]
    ) -> list[Outcome]:
        worker = self._workers[seat]
        return [local.measure(worker, Trial(task, schedule), image) for schedule, image in candidates]

    def compare(
        self, seat: int, first: bytes, second: bytes, inputs: Sequence[Array], threads: int, seconds: float
    ) -> list[Heat]:
        return local.compare(self._workers[seat], (first, second), inputs, threads, seconds)
