"""Judges changes on the whole model, where caches and threads may undo what a kernel gained by itself."""

import logging
import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from togi.plan import Choices
from togi.runtime.artifact import KernelInfo
from togi.tune.runners import Build, Heat, Runner, Times, TrialError
from togi.tune.subject import Answers, Subject

# A change must gain this much of its region's time on average, and may lose this much on any thread count.
_LEAST_GAIN = 0.015
_MOST_LOSS = 0.01
# One comparison takes this share of the budget, within these bounds.
_COMPARING = 1 / 40
_SHORTEST_SECONDS, _LONGEST_SECONDS = 0.25, 1.0

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Change:
    key: str
    answer: str | None
    """None for the default."""
    nodes: frozenset[str]
    """Of the source model, whose kernels it bears on."""


@dataclass(frozen=True)
class Verdict:
    """On changes that touch the same kernels, and so can only be judged together."""

    changes: tuple[Change, ...]
    nodes: frozenset[str]
    ratio: float
    """The time of those kernels after, over that before."""
    saving: float
    """As a share of an inference. It is zero for a gain that could be noise."""


class Referee:
    """Holds the fastest whole model that is known, and the answers that make it."""

    def __init__(self, subject: Subject, runner: Runner, answers: Answers, budget: float) -> None:
        self._subject, self._runner, self.answers = subject, runner, dict(answers)
        self._seconds = min(max(_COMPARING * budget, _SHORTEST_SECONDS), _LONGEST_SECONDS)
        start = time.perf_counter()
        self._build = runner.build(subject, Choices(answers))
        # The first comparison is left out, since it also starts the runner.
        self._overhead = time.perf_counter() - start
        self.heats = runner.compare(subject, self._build, self._build, _SHORTEST_SECONDS)
        """`second` is the model that is held."""

    def seconds_to_settle(self, rounds: int) -> float:
        """What it takes to judge so many sets of changes, and to adopt the best."""
        return (rounds + 1) * self._overhead + (rounds + 2) * self._seconds

    @property
    def kernels(self) -> tuple[KernelInfo, ...]:
        return self._build.kernels

    @property
    def kernel_seconds(self) -> Sequence[float]:
        """On one thread."""
        return self.heats[0].second.kernels

    def judge(self, changes: Sequence[Change]) -> list[Verdict]:
        """Makes all the changes at once, and tells their effects apart by the kernels' times."""
        build, heats = self._challenge(changes, self._seconds)
        groups = [frozenset(kernel.nodes) for kernel in self.kernels + build.kernels]
        groups += (change.nodes for change in changes)
        verdicts = []
        for region in _regions(groups) if heats else ():
            if within := tuple(change for change in changes if change.nodes & region):
                before, after = (_time_in(region, each.kernels) for each in (self._build, build))
                ratios = [after(heat.second) / before(heat.first) for heat in heats]
                ratio, share = statistics.fmean(ratios), before(heats[0].first) / heats[0].first.total
                gains = ratio < 1 - _LEAST_GAIN and max(ratios) < 1 + _MOST_LOSS
                verdicts.append(Verdict(within, region, ratio, gains * share * (1 - ratio)))
        return verdicts

    def adopt(self, verdicts: Iterable[Verdict]) -> list[Change]:
        """The best changes that do not overlap, if together they are faster on every number of threads."""
        changes: list[Change] = []
        taken: set[str] = set()
        for verdict in sorted(verdicts, key=lambda verdict: -verdict.saving):
            if verdict.saving and taken.isdisjoint(verdict.nodes):
                changes += verdict.changes
                taken |= verdict.nodes
        if not changes:
            return []
        build, heats = self._challenge(changes, 2 * self._seconds)
        if not heats or any(heat.second.total >= heat.first.total for heat in heats):
            return []
        self._build, self.answers = build, _changed(self.answers, changes)
        # The machine's pace drifts, so the new times are put on the scale of the first.
        self.heats = [_rescaled(new, old.second.total) for old, new in zip(self.heats, heats, strict=True)]
        return changes

    def _challenge(self, changes: Sequence[Change], seconds: float) -> tuple[Build, list[Heat]]:
        start = time.perf_counter()
        build = self._runner.build(self._subject, Choices(_changed(self.answers, changes)))
        try:
            heats = self._runner.compare(self._subject, self._build, build, seconds)
        except TrialError as error:
            _log.warning("Dropping a candidate for the whole model, because %s.", error)
            return build, []
        self._overhead = time.perf_counter() - start - seconds
        return build, heats


def _changed(answers: Answers, changes: Iterable[Change]) -> dict[str, str]:
    merged: Mapping[str, str | None] = {**answers, **{change.key: change.answer for change in changes}}
    return {key: answer for key, answer in merged.items() if answer is not None}


def _regions(groups: Iterable[frozenset[str]]) -> list[frozenset[str]]:
    """Groups that share a node are joined."""
    region_of: dict[str, frozenset[str]] = {}
    for group in groups:
        joined = group.union(*(region_of.get(node, ()) for node in group))
        region_of.update(dict.fromkeys(joined, joined))
    return sorted(set(region_of.values()), key=min)


def _time_in(region: frozenset[str], kernels: Sequence[KernelInfo]) -> Callable[[Times], float]:
    inside = [number for number, kernel in enumerate(kernels) if not region.isdisjoint(kernel.nodes)]
    return lambda times: max(sum(times.kernels[n] for n in inside), 1e-9)


def _rescaled(heat: Heat, first_total: float) -> Heat:
    scale = first_total / heat.first.total
    return Heat(
        heat.threads,
        *(Times(t.total * scale, tuple(k * scale for k in t.kernels)) for t in heat[1:]),
    )
