"""The cost model, evolution and the sharing of trials among tasks, on made-up times."""

import itertools
import statistics
from collections import Counter
from random import Random

import pytest
from support.small_models import scaling
from support.tuning import AVX2, MadeUpRunner, made_up_ratio, products, stakes_of, subject_of, tasks_of

from togi.records import Record
from togi.tune.cost_model import CostModel
from togi.tune.evolution import sample
from togi.tune.runners import Outcome
from togi.tune.search import Search
from togi.tune.sketches import RULES
from togi.tune.space import Space

pytest.importorskip("lightgbm")


def search_of(model, runner, seed=0):
    subject = subject_of(model, AVX2)
    return Search(stakes_of(subject.program, subject.target), RULES, runner, seed)


def share_in_order(model, space, schedules):
    points = [(made_up_ratio(space.task, s), *model.predict(space, [s])) for s in schedules]
    return statistics.fmean((a < b) == (x < y) for (a, x), (b, y) in itertools.combinations(points, 2))


def test_the_cost_model_learns_what_the_estimate_misses_and_carries_it_to_another_task():
    seen, unseen = (Space(task, RULES) for task in tasks_of(products(64, 96, 128, rows=48), AVX2))
    training, model = sample(seen, (), 150, Random(0)), CostModel()
    held_out = [(space, sample(space, training, 50, Random(1))) for space in (seen, unseen)]
    before = [share_in_order(model, *each) for each in held_out]
    for schedule in training:
        model.observe(seen, schedule, made_up_ratio(seen.task, schedule))
    model.train()
    for untrained, each in zip(before, held_out, strict=True):
        assert untrained < 0.9 < share_in_order(model, *each)


def test_evolution_beats_random_sampling_at_equal_trials():
    guided, blind = [], []
    for seed in range(3):
        search = search_of(products(64, 96, rows=48), runner := MadeUpRunner(), seed)
        for _ in range(6):
            search.round("cpu")
        (progress,) = search.tasks.values()
        assert len(set(runner.trials)) == len(runner.trials) == 36
        guided.append(progress.best)
        sampled = sample(progress.space, (), 36, Random(seed))
        blind.append(min(made_up_ratio(progress.stake.task, schedule) for schedule in sampled))
    assert statistics.fmean(guided) < 0.97 * statistics.fmean(blind)


def test_trials_go_where_the_model_spends_its_time():
    runner = MadeUpRunner()
    runner.batch = 1
    search = search_of(products(256, 192, 96, 2), runner)
    for _ in range(10):
        search.round("cpu")
    counts = Counter(trial.task.key for trial in runner.trials)
    dearest, middling, cheapest = (counts[key] for key in search.tasks)
    assert dearest > middling > cheapest


def test_a_repeated_layer_is_one_task_with_the_time_of_all():
    once, thrice = (search_of(products(*[32] * n, 8), MadeUpRunner()).tasks for n in (3, 7))
    assert once.keys() == thrice.keys()
    assert sum(p.stake.calls for p in thrice.values()) == 7
    assert max(p.seconds for p in thrice.values()) > 2.9 * max(p.seconds for p in once.values())


def test_a_small_space_runs_out():
    search = search_of(scaling(), runner := MadeUpRunner())
    assert any(not search.round("cpu") for _ in range(30))
    assert len(set(runner.trials)) == len(runner.trials) > 0


def test_a_failure_is_recorded_and_neither_wins_nor_is_repeated():
    class Failing(MadeUpRunner):
        def try_schedules(self, trials):
            return [Outcome(None, "it crashed") for _ in super().try_schedules(trials)]

    search = search_of(products(32, 40), runner := Failing())
    records = search.round("cpu") + search.round("cpu")
    assert {(record.ratio, record.failure) for record in records} == {(None, "it crashed")}
    assert len(set(runner.trials)) == 12
    assert [progress.best for progress in search.tasks.values()] == [1]


def test_earlier_trials_are_taken_in_and_not_repeated():
    first, second = (search_of(products(32, 40), MadeUpRunner()) for _ in range(2))
    records = first.round("cpu")
    useless = [
        ("another kernel", records[0].answer),
        (records[0].kernel, "loops(i0)"),
        (records[0].kernel, "?"),
    ]
    assert second.resume(records + [Record("trial", "cpu", *pair, 1, 0.01) for pair in useless]) == 6
    assert [p.ratios for p in second.tasks.values()] == [
        pytest.approx(p.ratios) for p in first.tasks.values()
    ]
    assert {r.answer for r in records}.isdisjoint(r.answer for r in second.round("cpu"))
