"""Builds candidates on several cores of this machine, and then times them while nothing else runs."""

import io
import queue
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from togi.codegen import Image
from togi.compiler import compile_program
from togi.host import usable_cores
from togi.plan import Choices
from togi.runtime.artifact_file import write_artifact
from togi.specs import Array
from togi.tune.runners.interface import Build, Heat, Outcome, Runner, Trial, TrialError
from togi.tune.runners.worker import Worker
from togi.tune.runners.workshop import Workshop
from togi.tune.subject import Subject
from togi.tune.tasks import Task, example

_MOST_WORKERS = 8
_TRIAL_SECONDS = 5.0
# A candidate may be this slow before it counts as hung, over all the passes that it is timed for.
_SLOWEST_OPERATIONS_PER_SECOND = 5e7
_MODEL_SECONDS = 120.0


@dataclass(frozen=True, eq=False)
class ArtifactBuild(Build):
    file: bytes
    """As a `.togi` file."""


class LocalRunner(Runner):
    def __init__(self, threads: int | None = None, workshop: type[Workshop] = Workshop) -> None:
        self._threads = threads
        self._workers = [Worker(workshop) for _ in range(min(usable_cores(), _MOST_WORKERS))]
        self._pool = ThreadPoolExecutor(len(self._workers))
        self._idle = queue.SimpleQueue[Worker]()
        for worker in self._workers:
            self._idle.put(worker)
        self.batch = max(Runner.batch, 4 * len(self._workers))

    def try_schedules(self, trials: Sequence[Trial]) -> list[Outcome]:
        images = list(self._pool.map(self._build, trials))
        return [measure(self._workers[0], trial, image) for trial, image in zip(trials, images, strict=True)]

    def build(self, subject: Subject, choices: Choices) -> Build:
        return build_artifact(subject, choices)

    def compare(self, subject: Subject, first: Build, second: Build, seconds: float) -> list[Heat]:
        assert isinstance(first, ArtifactBuild) and isinstance(second, ArtifactBuild)
        return compare(self._workers[0], (first.file, second.file), subject.inputs, self._threads, seconds)

    def close(self) -> None:
        # The first pass ends the jobs under way, and the second any process that a thread started meanwhile.
        for wait in False, True:
            self._pool.shutdown(wait, cancel_futures=True)
            for worker in self._workers:
                worker.stop()

    def _build(self, trial: Trial) -> Image | Outcome:
        worker = self._idle.get()
        try:
            return build(worker, trial)
        finally:
            self._idle.put(worker)


def build(worker: Worker, trial: Trial) -> Image | Outcome:
    try:
        return worker.on_task("build", _TRIAL_SECONDS, *trial)
    except TrialError as error:
        return Outcome(None, f"as it was built, {error}")


def measure(worker: Worker, trial: Trial, image: Image | Outcome) -> Outcome:
    if isinstance(image, Outcome):
        return image
    try:
        return Outcome(worker.on_task("measure", time_limit(trial.task), *trial, image))
    except TrialError as error:
        return Outcome(None, str(error))


def time_limit(task: Task) -> float:
    return _TRIAL_SECONDS + example(task.nest.operations) / _SLOWEST_OPERATIONS_PER_SECOND


def build_artifact(subject: Subject, choices: Choices) -> ArtifactBuild:
    artifact, file = compile_program(subject.program, subject.target, choices=choices), io.BytesIO()
    write_artifact(artifact, file)
    return ArtifactBuild(artifact.kernels, file.getvalue())


def compare(
    worker: Worker, files: Sequence[bytes], inputs: Sequence[Array], threads: int | None, seconds: float
) -> list[Heat]:
    counts = sorted({1, threads or usable_cores()})
    return worker.call("compare", _MODEL_SECONDS + seconds, files, inputs, counts, seconds)
