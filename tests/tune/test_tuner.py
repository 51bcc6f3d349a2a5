"""Whole runs on made-up times: what is adopted, and how the budget is spent."""

import itertools

import pytest
from support.small_models import scaling
from support.tuning import AVX2, MadeUpRunner, convolution, products, subject_of, tasks_of

from togi.errors import InputError
from togi.plan import Choices
from togi.records import Record, RecordFile
from togi.targets import resolve_target
from togi.tune.runners import Times, TrialError
from togi.tune.sketches import RULES
from togi.tune.tuner import Tuner

pytest.importorskip("lightgbm")

MODEL = products(64, 96, 48, rows=48)
TARGET = resolve_target(AVX2).core_key


@pytest.fixture
def tune(monkeypatch):
    def run(runner, budget=7, model=MODEL):
        runner.keep_time(monkeypatch)
        return Tuner(subject_of(model, AVX2), runner, RecordFile.from_environment(), RULES, print).run(budget)

    return run


def choices():
    return RecordFile.from_environment().answers(TARGET)


class Burdened(MadeUpRunner):
    """`burden` changes the times of a whole model that has any tuned schedule."""

    def __init__(self, burden):
        super().__init__()
        self._burden = burden

    def times(self, build, threads):
        times = super().times(build, threads)
        return self._burden(times, threads) if build.tuned else times


def tripled(times):
    return Times(3 * times.total, tuple(3 * own for own in times.kernels))


def test_gains_are_adopted_recorded_and_reported(tune):
    report = tune(runner := MadeUpRunner())
    assert report.adopted == choices() and len(choices()) == report.tasks == 2
    assert report.trials == len(runner.trials)
    first, held = runner.builds[0], next(b for b in runner.builds if b.answers == choices())
    for threads in 1, 2:
        assert report.before[threads] == pytest.approx(runner.times(first, threads).total)
        assert report.after[threads] == pytest.approx(runner.times(held, threads).total)
        assert report.after[threads] < 0.95 * report.before[threads]
    assert report.curve[0].confirmed and report.curve[-1].confirmed and not report.curve[1].confirmed
    for earlier, later in itertools.pairwise(report.curve):
        assert later.elapsed >= earlier.elapsed and later.latency <= earlier.latency * (1 + 1e-9)


@pytest.mark.parametrize(
    "burden",
    [
        lambda times, threads: tripled(times),
        lambda times, threads: tripled(times) if threads == 2 else times,
        lambda times, threads: Times(3 * times.total, times.kernels),
    ],
    ids=["slower", "slower on two threads", "slower between kernels"],
)
def test_what_is_faster_only_by_itself_is_not_adopted(burden, tune):
    report = tune(runner := Burdened(burden), 6)
    assert any(build.tuned for build in runner.builds)
    assert (report.adopted, choices(), report.after) == ({}, {}, report.before)


def test_a_loser_does_not_take_a_winner_with_it(tune):
    class Partial(MadeUpRunner):
        def times(self, build, threads):
            times = super().times(build, threads)
            return Times(times.kernels[0] + 1, (times.kernels[0], 1)) if second.key in build.tuned else times

    first, second = tasks_of(MODEL, AVX2)
    assert list(tune(Partial()).adopted) == [first.key]


def test_a_wrong_model_is_not_adopted(tune, caplog):
    class Wrong(MadeUpRunner):
        def compare(self, subject, first, second, seconds):
            heats = super().compare(subject, first, second, seconds)
            if second.tuned:
                raise TrialError("its outputs differ by 3 steps")
            return heats

    assert tune(Wrong(), 6).adopted == choices() == {}
    assert "Dropping a candidate for the whole model, because its outputs differ" in caplog.text


def test_a_model_that_cannot_run_is_an_error():
    class Broken(MadeUpRunner):
        def compare(self, *_):
            raise TrialError("it took more than 120 s")

    with pytest.raises(InputError, match="cannot be timed on seeded inputs: it took more"):
        Tuner(subject_of(MODEL), Broken(), RecordFile.from_environment(), RULES, print).run(1)


def test_a_harmful_choice_is_undone_even_if_it_is_dated_later(tune):
    harmful = Record("choice", TARGET, tasks_of(MODEL, AVX2)[0].key, "loops(i0 i1:8 k0) vector(i1)", 1e9)
    RecordFile.from_environment().append([harmful])
    tune(Burdened(lambda times, threads: Times(1.0, (0.5, 0.5))), 12)
    assert choices() == {}


@pytest.mark.parametrize("faster", [True, False])
def test_another_algorithm_is_adopted_if_it_is_faster_and_otherwise_not_tried_again(faster, tune):
    subject_of(convolution(), AVX2).plan(asked := Choices())
    (question,) = asked.questions.values()
    others = [option for option in question.options if option != question.answer]

    class Opinionated(MadeUpRunner):
        trial_seconds = 4

        def times(self, build, threads):
            seconds = 0.5 if faster and others[-1] in build.answers.values() else 1 + len(build.answers)
            return Times(seconds, (seconds / len(build.kernels),) * len(build.kernels))

    def algorithms(runner):
        return {
            a for build in runner.builds for key, a in build.answers.items() if key.startswith("algorithm")
        }

    report = tune(first := Opinionated(), 40, convolution())
    assert algorithms(first) == set(others)
    assert list(report.adopted.values()) == others[-1:] * faster
    if not faster:
        tune(second := Opinionated(), 40, convolution())
        assert not algorithms(second)


@pytest.mark.parametrize("winners", [True, False])
@pytest.mark.parametrize(
    ("budget", "build_seconds"),
    [(8, 0.2), pytest.param(60, 4, marks=pytest.mark.slow), pytest.param(700, 9, marks=pytest.mark.slow)],
)
def test_the_budget_is_used_and_kept(budget, build_seconds, winners, tune):
    runner = MadeUpRunner() if winners else Burdened(lambda times, threads: tripled(times))
    runner.trial_seconds, runner.build_seconds, start = budget / 100, build_seconds, runner.now
    report = tune(runner, budget)
    assert 0.8 * budget <= runner.now - start <= budget + build_seconds + 1
    assert sum(point.confirmed for point in report.curve) > budget / 300 + 1


def test_the_smallest_budget_has_one_round_and_its_finals(tune):
    report = tune(MadeUpRunner(), 0.001)
    assert report.trials == 12 and report.adopted


def test_a_run_ends_when_nothing_is_left_to_try(tune):
    tune(runner := MadeUpRunner(), 3600, scaling())
    assert runner.now < 60


def test_an_interrupted_run_is_resumed(tune):
    class Interrupted(MadeUpRunner):
        def try_schedules(self, trials):
            if len(self.trials) == 24:
                raise KeyboardInterrupt
            return super().try_schedules(trials)

    with pytest.raises(KeyboardInterrupt):
        tune(first := Interrupted(), 100)
    report = tune(second := MadeUpRunner(), 0.001)
    assert (report.resumed, report.trials) == (24, 12)
    earlier, later = ({(task.key, schedule) for task, schedule in run.trials} for run in (first, second))
    assert earlier.isdisjoint(later)
