"""The schedules that did well enough by themselves to be tried on the whole model."""

import itertools
from collections.abc import Collection

from togi.schedule import Schedule
from togi.tune.referee import Change
from togi.tune.search import Progress, Search

PROMISING = 0.99

Judged = Collection[tuple[str, str | None]]
"""The keys and answers that the whole model has had."""


def rounds_of_finalists(search: Search, judged: Judged, rounds: int) -> list[list[Change]]:
    """Each task's best, then its second best, and so on.

    Last come the defaults, because what another model has confirmed may not suit this one.
    """
    tasks = search.tasks.values()
    tuned = (each for each in tasks if each.stake.incumbent != each.stake.task.default)
    reversals = (_change(each, each.stake.task.default) for each in tuned)
    defaults = [change for change in reversals if (change.key, None) not in judged]
    most = max(rounds - bool(defaults), 1)
    lists = ([_change(each, s) for s in _contenders(each, judged)[:most]] for each in tasks)
    ranks = [list(filter(None, rank)) for rank in itertools.zip_longest(*lists)]
    return [*ranks, defaults] if defaults else ranks


def expected_saving(search: Search, judged: Judged) -> float:
    """The seconds that the first round should take off an inference."""
    return sum(
        progress.stake.seconds * (1 - progress.ratios[schedule] / progress.incumbent)
        for progress in search.tasks.values()
        for schedule in _contenders(progress, judged)[:1]
    )


def _contenders(progress: Progress, judged: Judged) -> list[Schedule]:
    ratios, key = progress.ratios, progress.stake.task.key
    better = (schedule for schedule in ratios if ratios[schedule] < PROMISING * progress.incumbent)
    return sorted(
        (s for s in better if (key, _change(progress, s).answer) not in judged), key=ratios.__getitem__
    )


def _change(progress: Progress, schedule: Schedule) -> Change:
    stake = progress.stake
    return Change(
        stake.task.key, None if schedule == stake.task.default else str(schedule), frozenset(stake.nodes)
    )
