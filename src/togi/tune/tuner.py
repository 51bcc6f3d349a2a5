"""One run of tuning, in stages of three steps: the plan's alternatives, the search, and the finals."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from togi.errors import InputError
from togi.plan import Choices
from togi.records import Record, RecordFile
from togi.records.store import answers_in
from togi.tune.alternatives import rounds_of_alternatives
from togi.tune.finalists import PROMISING, expected_saving, rounds_of_finalists
from togi.tune.referee import Change, Referee, Verdict
from togi.tune.runners import Runner, TrialError
from togi.tune.search import Search
from togi.tune.sketches import Rule
from togi.tune.subject import Subject
from togi.tune.tasks import find_tasks

# A long run confirms its gains this often, so that one that is stopped has something to show.
_LONGEST_STAGE_SECONDS = 300
# Shares of a stage.
_ALTERNATIVES = 0.25
_FINALS = 0.2
_MOST_FINALS = 4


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
        self._subject, self._runner, self._rules = subject, runner, rules
        self._file, self._show = records, show
        self._target = subject.named.core_key
        self._start = time.perf_counter()
        self._trials: list[Record] = []
        self._judged: set[tuple[str, str | None]] = set()
        self._latest_choice = 0.0
        self._round_seconds = 0.0
        self.report = Report()

    def run(self, budget: float) -> Report:
        """However small the budget, there is one round of trials, and its winners are judged."""
        self._file.append([])  # A file that cannot be written must show now.
        records = [record for record in self._file.read() if record.target == self._target]
        self._trials = [record for record in records if record.kind == "trial"]
        self._latest_choice = max((record.time for record in records if record.kind == "choice"), default=0)
        try:
            referee = Referee(self._subject, self._runner, answers_in(records, self._target), budget)
        except TrialError as error:
            raise InputError(f"The model cannot be timed on seeded inputs: {error}.") from None
        self.report.before = {heat.threads: heat.second.total for heat in referee.heats}
        self._confirmed(referee)
        while self._stage(referee, budget - self._elapsed):
            # A last stage often finds nothing to adopt, so that step may overrun.
            if self._elapsed + self._round_seconds + referee.seconds_to_settle(0) > budget:
                break
        return self.report

    @property
    def _elapsed(self) -> float:
        return time.perf_counter() - self._start

    def _stage(self, referee: Referee, left: float) -> bool:
        """Whether there was anything to try."""
        span = left / max(math.ceil(left / _LONGEST_STAGE_SECONDS), 1)
        start, tried = self._elapsed, (len(self._trials), len(self._judged))
        search = self._new_search(referee)  # First, so that a faulty rule shows at once.
        if self._try_alternatives(referee, start + _ALTERNATIVES * span):
            search = self._new_search(referee)
        affordable = (n for n in range(2, _MOST_FINALS + 1) if referee.seconds_to_settle(n) < _FINALS * span)
        finals = max(affordable, default=1)
        self._search(search, referee, finals, start + span)
        self._hold_finals(search, referee, finals, start + span)
        return tried != (len(self._trials), len(self._judged))

    def _new_search(self, referee: Referee) -> Search:
        subject, choices = self._subject, Choices(referee.answers)
        stakes = find_tasks(subject.plan(choices), choices, subject.target, referee.kernel_seconds)
        search = Search(stakes, self._rules, self._runner, seed=len(self._trials))
        earlier = len(self._trials) - self.report.trials
        self.report.tasks, self.report.resumed = len(stakes), search.resume(self._trials[:earlier])
        search.resume(self._trials[earlier:])
        return search

    def _try_alternatives(self, referee: Referee, deadline: float) -> bool:
        """Whether any was adopted."""
        if self._elapsed + referee.seconds_to_settle(1) > deadline:
            return False
        lost = {(record.kernel, record.answer) for record in self._trials if (record.ratio or 1) > PROMISING}
        verdicts: list[Verdict] = []
        for changes in rounds_of_alternatives(
            self._subject, referee.answers, referee.kernels, referee.kernel_seconds, lost | self._judged
        ):
            self._announce("Trying other algorithms and chains")
            verdicts += (new := self._judge(referee, changes))
            self._record(
                Record("trial", self._target, change.key, change.answer, time.time(), verdict.ratio)
                for verdict in new
                for change in verdict.changes
            )
            if self._elapsed + referee.seconds_to_settle(1) > deadline:
                break
        return bool(verdicts) and self._adopt(referee, verdicts)

    def _search(self, search: Search, referee: Referee, finals: int, end: float) -> None:
        """Until the finals need the time that is left."""
        self._announce("Searching")
        start = self._elapsed
        while records := search.round(self._target):
            self._record(records)
            self._round_seconds, start = self._elapsed - start, self._elapsed
            estimate = referee.heats[0].second.total - expected_saving(search, self._judged)
            self.report.curve.append(Point(self._elapsed, estimate, False))
            self._announce("Searching")
            rounds = min(len(rounds_of_finalists(search, self._judged, finals)), finals) or 1
            if self._elapsed + self._round_seconds + referee.seconds_to_settle(rounds) > end:
                break

    def _hold_finals(self, search: Search, referee: Referee, finals: int, end: float) -> None:
        verdicts: list[Verdict] = []
        for changes in rounds_of_finalists(search, self._judged, finals):
            self._announce("Confirming the winners on the whole model")
            verdicts += self._judge(referee, changes)
            if self._elapsed + referee.seconds_to_settle(1) > end:
                break
        self._adopt(referee, verdicts)

    def _judge(self, referee: Referee, changes: Sequence[Change]) -> list[Verdict]:
        self._judged.update((change.key, change.answer) for change in changes)
        return referee.judge(changes)

    def _adopt(self, referee: Referee, verdicts: Sequence[Verdict]) -> bool:
        replaced, changes = referee.answers, referee.adopt(verdicts)
        # Records from a machine whose clock is ahead must not overrule this.
        self._latest_choice = now = max(time.time(), math.nextafter(self._latest_choice, math.inf))
        self._file.append(Record("choice", self._target, c.key, c.answer, now) for c in changes)
        self._judged.update((c.key, beaten) for c in changes for beaten in (replaced.get(c.key), None))
        self.report.adopted |= {change.key: change.answer for change in changes}
        self._confirmed(referee)
        return bool(changes)

    def _confirmed(self, referee: Referee) -> None:
        self.report.after = {heat.threads: heat.second.total for heat in referee.heats}
        self.report.curve.append(Point(self._elapsed, referee.heats[0].second.total, True))

    def _record(self, trials: Iterable[Record]) -> None:
        trials = list(trials)
        self._file.append(trials)
        self._trials += trials
        self.report.trials += len(trials)
        self.report.failures += sum(trial.failure is not None for trial in trials)

    def _announce(self, step: str) -> None:
        self.report.step = step
        self._show(self.report)
