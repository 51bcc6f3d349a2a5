"""One run of tuning: the plan's alternatives, then the search for schedules, then the finals."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from togi.errors import InputError
from togi.plan import Choices
from togi.records import Record, RecordFile
from togi.records.store import answers_in
from togi.tune.alternatives import rounds_of_alternatives
from togi.tune.referee import Change, Referee, Verdict
from togi.tune.runners import Runner, TrialError
from togi.tune.search import Search
from togi.tune.sketches import Rule
from togi.tune.subject import Subject
from togi.tune.tasks import find_tasks

# Shares of the budget.
_ALTERNATIVES = 0.25
_FINALS = 0.2
_MOST_FINALS = 4
_PROMISING = 0.99


class Point(NamedTuple):
    elapsed: float
    latency: float
    """On one thread, in seconds."""
    confirmed: bool
    """Whether it was measured on the whole model, and not added up from trials."""


@dataclass
class Report:
    """It grows as the run goes on."""

    step: str = "Timing the model"
    tasks: int = 0
    trials: int = 0
    failures: int = 0
    resumed: int = 0
    adopted: dict[str, str | None] = field(default_factory=dict)
    before: dict[int, float] = field(default_factory=dict)
    """Seconds by the number of threads, as is `after`."""
    after: dict[int, float] = field(default_factory=dict)
    curve: list[Point] = field(default_factory=list)


class Tuner:
    def __init__(
        self,
        subject: Subject,
        runner: Runner,
        records: RecordFile,
        rules: Sequence[Rule],
        show: Callable[[Report], None],
    ) -> None:
        self._subject, self._runner, self._file, self._rules, self._show = (
            subject,
            runner,
            records,
            rules,
            show,
        )
        self._target = subject.named.core_key
        self._start = time.perf_counter()
        self.report = Report()

    def run(self, budget: float) -> Report:
        """However small the budget, there is one round of trials, and its winners are judged."""
        self._file.append([])  # A file that cannot be written must show now.
        records = self._file.read()
        trials = [record for record in records if record.kind == "trial" and record.target == self._target]
        try:
            referee = Referee(self._subject, self._runner, answers_in(records, self._target))
        except TrialError as error:
            raise InputError(f"The model cannot be timed on seeded inputs: {error}.") from None
        self.report.before = {heat.threads: heat.second.total for heat in referee.heats}
        self._confirmed(referee)
        self._try_alternatives(referee, trials, self._elapsed + _ALTERNATIVES * budget)

        choices = Choices(referee.answers)
        stakes = find_tasks(
            self._subject.plan(choices), choices, self._subject.target, referee.kernel_seconds
        )
        search = Search(stakes, self._rules, self._runner, seed=len(trials))
        self.report.tasks, self.report.resumed = len(stakes), search.resume(trials)
        finals = min(max(int(_FINALS * budget / referee.round_seconds) - 1, 1), _MOST_FINALS)
        self._search(search, referee, budget - (finals + 1.5) * referee.round_seconds)

        self._announce("Confirming the winners on the whole model")
        self._adopt(referee, [v for changes in _finalists(search, finals) for v in referee.judge(changes)])
        return self.report

    @property
    def _elapsed(self) -> float:
        return time.perf_counter() - self._start

    def _try_alternatives(self, referee: Referee, earlier: Iterable[Record], deadline: float) -> None:
        lost = {(record.kernel, record.answer) for record in earlier if (record.ratio or 1) > _PROMISING}
        verdicts: list[Verdict] = []
        for changes in rounds_of_alternatives(
            self._subject, referee.answers, referee.kernels, referee.kernel_seconds, lost
        ):
            if self._elapsed + 2 * referee.round_seconds > deadline:
                break
            self._announce("Trying other algorithms and chains")
            verdicts += (new := referee.judge(changes))
            self._record(
                Record("trial", self._target, change.key, change.answer, time.time(), verdict.ratio)
                for verdict in new
                for change in verdict.changes
            )
        self._adopt(referee, verdicts)

    def _search(self, search: Search, referee: Referee, deadline: float) -> None:
        while records := search.round(self._target):
            self._record(records)
            self.report.curve.append(
                Point(self._elapsed, referee.heats[0].second.total - search.saving, False)
            )
            self._announce("Searching")
            if self._elapsed > deadline:
                break

    def _adopt(self, referee: Referee, verdicts: Sequence[Verdict]) -> None:
        changes, now = referee.adopt(verdicts), time.time()
        self._file.append(Record("choice", self._target, c.key, c.answer, now) for c in changes)
        self.report.adopted |= {change.key: change.answer for change in changes}
        self._confirmed(referee)

    def _confirmed(self, referee: Referee) -> None:
        self.report.after = {heat.threads: heat.second.total for heat in referee.heats}
        self.report.curve.append(Point(self._elapsed, referee.heats[0].second.total, True))

    def _record(self, trials: Iterable[Record]) -> None:
        trials = list(trials)
        self._file.append(trials)
        self.report.trials += len(trials)
        self.report.failures += sum(trial.failure is not None for trial in trials)

    def _announce(self, step: str) -> None:
        self.report.step = step
        self._show(self.report)


def _finalists(search: Search, rounds: int) -> Iterator[list[Change]]:
    """Each task's best, then its second best, and so on.

    Last come the defaults, because what another model has confirmed may not suit this one.
    """
    ranks: list[list[Change]] = [[] for _ in range(rounds + 1)]
    for key, progress in search.tasks.items():
        stake, ratios = progress.stake, progress.ratios
        better = sorted(
            (s for s in ratios if ratios[s] < _PROMISING * progress.incumbent), key=ratios.__getitem__
        )
        for changes, schedule in zip(ranks[:-1], better, strict=False):
            answer = None if schedule == stake.task.default else str(schedule)
            changes.append(Change(key, answer, frozenset(stake.nodes)))
        if stake.incumbent != stake.task.default:
            ranks[-1].append(Change(key, None, frozenset(stake.nodes)))
    return filter(None, ranks)
