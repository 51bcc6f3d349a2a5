"""Builds candidates on several cores of this machine, and then times them while nothing else runs."""

import io
from collections.abc import Sequence
from dataclasses import dataclass

from togi.codegen import Image
from togi.compiler import compile_program
from togi.host import usable_cores
from togi.plan import Choices
from togi.runtime.artifact_file import write_artifact
from togi.specs import Array
from togi.tune.runners.crew import Crew
from togi.tune.runners.interface import Build, Heat, Outcome, Runner, Trial, TrialError
from togi.tune.runners.worker import Worker
from togi.tune.runners.workshop import Workshop
from togi.tune.subject import Subject
from togi.tune.tasks import Task, example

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
        self._threads, self._crew = threads, Crew(workshop)
        self._timekeeper = self._crew.workers[0]
        self.batch = max(Runner.batch, 4 * len(self._crew.workers))

    def try_schedules(self, trials: Sequence[Trial]) -> list[Outcome]:
        images = self._crew.map(build, trials)
        return [measure(self._timekeeper, trial, image) for trial, image in zip(trials, images, strict=True)]

    def build(self, subject: Subject, choices: Choices) -> Build:
        return build_artifact(subject, choices)

    def compare(self, subject: Subject, first: Build, second: Build, seconds: float) -> list[Heat]:
        assert isinstance(first, ArtifactBuild) and isinstance(second, ArtifactBuild)
        return compare(self._timekeeper, (first.file, second.file), subject.inputs, self._threads, seconds)

    def close(self) -> None:
        self._crew.stop()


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
