"""Rounds of trials, each spent on the tasks from which the whole model can gain most."""

import math
import time
from collections.abc import Iterable, Sequence
from random import Random

from togi.records import Record
from togi.schedule import Schedule
from togi.schedule.legality import fault_in
from togi.tune.cost_model import CostModel
from togi.tune.evolution import propose
from togi.tune.runners import Runner, Trial
from togi.tune.sketches import Rule
from togi.tune.space import Space
from togi.tune.tasks import Stake, example

TRIALS_EACH = 6
# Ansor's weight for what a task has lately gained, against what it might yet gain, and over how many rounds.
_HINDSIGHT = 0.2
_RECENT_ROUNDS = 3
_LEAST_HEADROOM = 0.1
_FAILED = 100.0


class Progress:
    """How far one task has come. Times are ratios to that of its default."""

    def __init__(self, stake: Stake, rules: Sequence[Rule]) -> None:
        self.stake, self.space = stake, Space(stake.task, rules)
        self.ratios = {stake.task.default: 1.0}
        self.history: list[float] = []
        """The best before each round."""
        self.exhausted = not stake.seconds  # No gain can be confirmed in a branch that is not taken.

    @property
    def best(self) -> float:
        return min(self.ratios.values())

    @property
    def incumbent(self) -> float:
        ratio = self.ratios.get(self.stake.incumbent, _FAILED)
        return 1.0 if ratio == _FAILED else ratio

    @property
    def seconds(self) -> float:
        """What it would add to an inference with its best schedule."""
        return self.stake.seconds * self.best / self.incumbent

    @property
    def speed(self) -> float:
        return self.seconds and example(self.stake.task.nest.operations) * self.stake.calls / self.seconds

    def gradient(self, fastest: float) -> float:
        """The seconds that one more round may save. `fastest` is the best speed of any like task."""
        recent = [*self.history[-_RECENT_ROUNDS:], self.best]
        lately = (recent[0] / self.best - 1) / max(len(recent) - 1, 1)
        headroom = max(1 - self.speed / fastest, _LEAST_HEADROOM) / (1 + len(self.ratios) / TRIALS_EACH)
        return self.seconds * (_HINDSIGHT * lately + (1 - _HINDSIGHT) * headroom)


class Search:
    def __init__(self, stakes: Iterable[Stake], rules: Sequence[Rule], runner: Runner, seed: int = 0) -> None:
        self.tasks = {stake.task.key: Progress(stake, rules) for stake in stakes}
        self.model = CostModel()
        self._runner, self._random = runner, Random(seed)

    def resume(self, trials: Iterable[Record]) -> int:
        """Takes in earlier trials, of this model or of any other, and says how many apply."""
        count = 0
        for record in trials:
            progress, schedule = self.tasks.get(record.kernel), Schedule.parse(record.answer or "")
            if (
                progress
                and schedule
                and not fault_in(schedule, progress.space.task.nest, progress.space.task.target)
            ):
                self._observe(progress, schedule, record.ratio)
                count += 1
        return count

    def round(self, target: str) -> list[Record]:
        """Empty when every schedule has been tried. `target` is for the records."""
        self.model.train()
        trials: list[Trial] = []
        for progress in sorted(self._open_tasks(), key=self._gradient, reverse=True):
            if len(trials) >= self._runner.batch:
                break
            schedules = propose(progress.space, progress.ratios, self.model, TRIALS_EACH, self._random)
            progress.history.append(progress.best)
            progress.exhausted = not schedules
            trials += [Trial(progress.stake.task, schedule) for schedule in schedules]
        records = []
        for trial, outcome in zip(trials, self._runner.try_schedules(trials), strict=True):
            self._observe(self.tasks[trial.task.key], trial.schedule, outcome.ratio)
            what = target, trial.task.key, str(trial.schedule)
            records.append(Record("trial", *what, time.time(), outcome.ratio, outcome.failure))
        return records

    def _open_tasks(self) -> list[Progress]:
        return [progress for progress in self.tasks.values() if not progress.exhausted]

    def _gradient(self, progress: Progress) -> float:
        def kind(each: Progress) -> object:
            reduction = each.stake.task.nest.reduction
            return reduction and reduction.dtype

        alike = (other.speed for other in self.tasks.values() if kind(other) == kind(progress))
        return progress.gradient(max(alike) or math.inf)

    def _observe(self, progress: Progress, schedule: Schedule, ratio: float | None) -> None:
        """A second measurement is averaged with the first. A failure stands."""
        if ratio is not None:
            self.model.observe(progress.space, schedule, ratio)
        earlier = progress.ratios.get(schedule, ratio or _FAILED)
        progress.ratios[schedule] = math.sqrt(earlier * ratio) if ratio and earlier != _FAILED else _FAILED
