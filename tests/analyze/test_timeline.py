import numpy as np
import pytest

from togi.analyze import analysis
from togi.analyze.critical_path import find_spans
from togi.analyze.profile import Event, Kernel
from togi.analyze.timeline import EVENT, NO_ITEM, Run, typical_run


def run_of(seconds, *events):
    return Run(seconds, np.array([(*event, NO_ITEM) for event in events], EVENT))


def test_threads_that_share_a_kernel_or_run_two():
    # Two threads overlap in kernel 0, then kernel 1 has two chunks with kernel 2 beside the first.
    run = run_of(12, (0, 0, 1, 4), (0, 1, 2, 5), (1, 0, 6, 8), (1, 0, 8, 10), (2, 1, 6, 8))
    assert run.wall_seconds(4).tolist() == [4, 4, 2, 0]
    assert run.busy_seconds(4).tolist() == [6, 4, 2, 0]
    assert run.concurrency(4).tolist() == [1.5, 1.5, 2, 1]
    assert (run.idle_seconds, run.margin_seconds) == (4, 3)
    assert run.joined_events() == [
        Event(0, 0, 1, 4),
        Event(0, 1, 2, 5),
        Event(1, 0, 6, 10),
        Event(2, 1, 6, 8),
    ]


def test_a_run_without_events():
    run = run_of(2)
    assert (run.wall_seconds(0).size, run.idle_seconds, run.margin_seconds, run.joined_events()) == (
        0,
        2,
        2,
        [],
    )


def test_the_typical_run_is_not_an_interrupted_one_of_median_length():
    def two(first, second):
        return run_of(first + second, (0, 0, 0, first), (1, 0, first, first + second))

    runs = [two(1, 20), two(9, 5), two(1.1, 5), two(1, 30), two(1, 5.2)]
    assert typical_run(runs, 2) in (runs[2], runs[4])


def test_a_long_timeline_is_cut_and_says_so(monkeypatch):
    monkeypatch.setattr(analysis, "MOST_EVENTS", 3)
    events, (note,) = analysis.events_to_show(run_of(9, *((n % 2, 0, n, n + 1) for n in range(8))))
    assert len(events) == 3 and "3.00 s, after 3 of the 8 events" in note


@pytest.mark.parametrize(
    ("order", "spans"),
    [
        ([0, 1, 2], {range(3): 1}),
        ([0, 1, 2, 1, 2, 1, 2, 3], {range(1): 1, range(1, 3): 3, range(3, 4): 1}),
        ([0, 2, 3], {range(1): 1, range(2, 4): 1}),
        ([], {}),
    ],
)
def test_loops_and_branches_cut_a_run_into_spans(order, spans):
    assert find_spans(order, [Kernel("k", 0, calls=order.count(n)) for n in range(4)]) == spans
