"""Breeds schedules under the cost model, and picks those to measure next."""

from collections.abc import Collection, Iterable, Mapping
from random import Random

from togi.schedule import Schedule
from togi.tune.cost_model import CostModel
from togi.tune.space import Genes, Space

_POPULATION = 48
_GENERATIONS = 3
_MEASURED_PARENTS = 8
_CROSSOVER = 0.25
_EXPLORATION = 0.1
# Parents are drawn by this power of their predicted speed, since good schedules differ by a few percent.
_SELECTION_PRESSURE = 8


def propose(
    space: Space, measured: Mapping[Schedule, float], model: CostModel, count: int, random: Random
) -> list[Schedule]:
    """At most `count` schedules that are not among `measured`, which gives each one's time."""
    pool = {s: space.genes_of(s) for s in sorted(measured, key=measured.__getitem__)[:_MEASURED_PARENTS]}
    times = {schedule: measured[schedule] for schedule in pool}

    def admit(newcomers: Iterable[Genes]) -> None:
        new = _new_schedules(space, newcomers, pool.keys() | measured.keys())
        pool.update(new)
        times.update(zip(new, model.predict(space, list(new)), strict=True))

    def child(parents: list[Genes], weights: list[float]) -> Genes:
        first, second = random.choices(parents, weights, k=2)
        return (
            space.cross(first, second, random)
            if random.random() < _CROSSOVER
            else space.mutate(first, random)
        )

    admit(space.sample(random) for _ in range(_POPULATION))
    for _ in range(_GENERATIONS):
        fittest = sorted(times, key=times.__getitem__)[:_POPULATION]
        weights = [(times[fittest[0]] / times[schedule]) ** _SELECTION_PRESSURE for schedule in fittest]
        admit([child([pool[schedule] for schedule in fittest], weights) for _ in range(_POPULATION)])

    explored = sample(space, measured, sum(random.random() < _EXPLORATION for _ in range(count)), random)
    ranked = sorted((s for s in pool if s not in measured and s not in explored), key=times.__getitem__)
    return _varied(ranked, count - len(explored)) + explored


def sample(space: Space, excluded: Collection[Schedule], count: int, random: Random) -> list[Schedule]:
    """Fewer than `count` if the space has hardly any more."""
    return list(_new_schedules(space, (space.sample(random) for _ in range(8 * count)), excluded))[:count]


def _new_schedules(
    space: Space, genes: Iterable[Genes], known: Collection[Schedule]
) -> dict[Schedule, Genes]:
    pairs = ((space.schedule_of(each), each) for each in genes)
    return {schedule: each for schedule, each in pairs if schedule and schedule not in known}


def _varied(ranked: list[Schedule], count: int) -> list[Schedule]:
    """The best, but at most two with one register tile: the model rates near twins alike."""
    twins: dict[frozenset[object], list[Schedule]] = {}
    for schedule in ranked:
        tile = frozenset(loop for loop in schedule.loops if loop.axis.startswith("i"))
        twins.setdefault(tile, []).append(schedule)
    leading = {schedule for alike in twins.values() for schedule in alike[:2]}
    return sorted(ranked, key=lambda schedule: schedule not in leading)[:count]
