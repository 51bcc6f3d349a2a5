"""Builds on several cores of this machine, for a board that does the timing."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from togi.export.variant import Variant, compile_variant
from togi.plan import Choices
from togi.remote import Login
from togi.targets import Target
from togi.tune.rig import Rig
from togi.tune.runners.board.driver import Driver
from togi.tune.runners.board.heats import run_heats
from togi.tune.runners.board.trials import Pairing, run_trials
from togi.tune.runners.board.workshop import Contestant, CrossWorkshop
from togi.tune.runners.crew import Crew
from togi.tune.runners.interface import Build, Heat, Outcome, Runner, Trial, TrialError
from togi.tune.runners.worker import Worker
from togi.tune.subject import Subject

_BUILDING_SECONDS = 10.0


@dataclass(frozen=True, eq=False)
class VariantBuild(Build):
    variant: Variant


class BoardRunner(Runner):
    batch = 24
    """More than elsewhere, since each batch pays for a link and a login."""
    for_export = True

    def __init__(self, login: Login, target: Target, threads: int | None = None) -> None:
        self._driver, self._threads = Driver(login, target), threads
        self._crew = Crew(CrossWorkshop)
        self._numbers = itertools.count()  # which keep apart the symbols of two builds

    def try_schedules(self, trials: Sequence[Trial]) -> list[Outcome]:
        rigs = {trial.task: Rig(trial.task) for trial in trials}
        built = self._crew.map(_build, [*(Trial(task, task.default) for task in rigs), *trials])
        defaults = dict(zip(rigs, built, strict=False))
        outcomes: dict[int, Outcome] = {}
        pairings: dict[int, Pairing] = {}
        for number, ((task, _), candidate) in enumerate(zip(trials, built[len(rigs) :], strict=True)):
            if isinstance(default := defaults[task], TrialError):
                outcomes[number] = Outcome(None, f"as the default was built, {default}")
            elif isinstance(candidate, TrialError):
                outcomes[number] = Outcome(None, f"as it was built, {candidate}")
            else:
                pairings[number] = Pairing(rigs[task], default, candidate)
        outcomes.update(zip(pairings, run_trials(self._driver, pairings.values()), strict=True))
        return [outcomes[number] for number in range(len(trials))]

    def build(self, subject: Subject, choices: Choices) -> Build:
        variant = compile_variant(subject.program, subject.named, "model", next(self._numbers), None, choices)
        return VariantBuild(variant.kernels, variant)

    def compare(self, subject: Subject, first: Build, second: Build, seconds: float) -> list[Heat]:
        assert isinstance(first, VariantBuild) and isinstance(second, VariantBuild)
        return run_heats(self._driver, subject, (first.variant, second.variant), self._threads, seconds)

    def close(self) -> None:
        self._crew.stop()


def _build(worker: Worker, trial: Trial) -> Contestant | TrialError:
    try:
        return worker.on_task("cross_build", _BUILDING_SECONDS, *trial)
    except TrialError as error:
        return error
