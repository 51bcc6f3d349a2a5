"""Real workers, on this machine."""

import itertools
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from support.faulty_workshop import FAULTS, FaultyWorkshop, with_fault
from support.tuning import PATIENCE, products, subject_of, tasks_of

from togi.plan import Choices
from togi.tune.runners import Trial, TrialError, local
from togi.tune.runners.local import LocalRunner
from togi.tune.runners.stopwatch import check_outputs, paired_heat, time_ratio
from togi.tune.runners.worker import Worker

CAUSES = {
    "crash in building": "as it was built, it crashed: Abort",
    "raise": "as it was built, it raised KeyError: 'k9'",
    "crash": "it crashed: Segmentation fault",
    "hang": "it took more than 1 s",
    "wrong": "it gave a wrong answer",
    "stray": "it wrote outside its output",
}
KILLING = {"crash in building", "crash", "hang"}


@pytest.fixture(scope="module")
def runner():
    with closing(LocalRunner(2, FaultyWorkshop)) as runner:
        yield runner


@pytest.mark.parametrize(
    "fault", [pytest.param(f, marks=[pytest.mark.slow] * (f in KILLING)) for f in FAULTS]
)
def test_a_bad_candidate_costs_one_trial(fault, runner, monkeypatch):
    (task,) = tasks_of(products(32, 40))
    limits = iter([PATIENCE, 1, PATIENCE] if fault == "hang" else [PATIENCE] * 3)
    monkeypatch.setattr(local, "_TRIAL_SECONDS", PATIENCE)
    monkeypatch.setattr(local, "time_limit", lambda _: next(limits))
    schedules = task.default, with_fault(task.default, fault), replace(task.default, prefetch=True)
    before, bad, after = runner.try_schedules([Trial(task, schedule) for schedule in schedules])
    assert bad.ratio is None and bad.failure.startswith(CAUSES[fault])
    assert before.ratio > 0 < after.ratio


def test_whole_models_are_timed_on_each_thread_count_and_checked(runner):
    subject, other = (subject_of(products(32, 40, 8, seed=seed)) for seed in (0, 1))
    right, wrong = (runner.build(each, Choices()) for each in (subject, other))
    heats = runner.compare(subject, right, right, 0)
    assert [(heat.threads, len(heat.second.kernels)) for heat in heats] == [(1, 2), (2, 2)]
    with pytest.raises(TrialError, match="its outputs differ by"):
        runner.compare(subject, right, wrong, 0)


@pytest.mark.parametrize(
    ("first", "second"),
    [([1.0, 2.0], [1.0, 2.001]), ([1.0], [np.nan]), ([1, 5], [1, 7]), ([1.0], [1.0, 1.0])],
)
def test_outputs_that_differ_are_refused(first, second):
    check_outputs([np.array(second)], [np.array(second)])
    with pytest.raises(TrialError):
        check_outputs([np.array(first)], [np.array(second)])


@pytest.mark.parametrize("interrupted", range(4))
@pytest.mark.parametrize("ratio", [0.8, 1.2, 3])
def test_one_interruption_does_not_change_a_trial(ratio, interrupted):
    samples = (ratio + 50 * (number == interrupted) for number in itertools.count())
    assert time_ratio(SimpleNamespace(seconds=samples.__next__), SimpleNamespace(seconds=lambda: 1)) == ratio


def test_slow_spells_of_the_machine_are_divided_out():
    pace = np.array([[1], [1], [3], [3], [1], [9], [3]])
    first, second = pace * [10.0, 4, 6], pace * [9.0, 3, 6]
    second[0] *= 5  # An interruption, which one side alone suffers
    heat = paired_heat(1, first, second)
    assert heat.second.total / heat.first.total == pytest.approx(0.9)
    assert np.divide(heat.second.kernels, heat.first.kernels) == pytest.approx([0.75, 1])


@pytest.mark.slow
def test_a_worker_holds_few_tasks_and_learns_the_others_again(monkeypatch):
    monkeypatch.setattr("togi.tune.runners.worker._MOST_TASKS", 2)
    tasks, worker, held = tasks_of(products(8, 9, 10, 11)), Worker(FaultyWorkshop), []
    for number in 0, 1, 0, 2, 1:
        worker.on_task("build", PATIENCE, tasks[number], tasks[number].default)
        held.append({[task.key for task in tasks].index(key) for key in worker.call("holdings", PATIENCE)})
    worker.stop()
    assert held == [{0}, {0, 1}, {0, 1}, {0, 2}, {1, 2}]
