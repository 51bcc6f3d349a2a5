"""The simulator, on graphs whose times can be worked out on paper."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from togi.analyze.simulation import Friction, Job, longest_path, makespan

DIAMOND = [Job(1), Job(5, (0,)), Job(2, (0,)), Job(1, (1, 2))]


@pytest.mark.parametrize(
    ("jobs", "cores", "seconds"),
    [
        ([], 4, 0),
        (DIAMOND, 1, 9),
        (DIAMOND, 2, 7),
        (DIAMOND, 64, 7),
        ([replace(job, roams=False) for job in DIAMOND], 2, 9),
        ([Job(8, most_chunks=64)], 4, 2),
        ([Job(8, most_chunks=2)], 64, 4),
        ([Job(7, most_chunks=7)], 2, 4),
        ([Job(1), Job(8, (0,), most_chunks=64)], 8, 2),
        ([Job(2), Job(8, most_chunks=64)], 2, 6),
        ([Job(8, most_chunks=64, restart=0.25)], 4, 3.5),
        ([Job(1)] * 5, 2, 3),
    ],
)
def test_makespan(jobs, cores, seconds):
    assert makespan(jobs, cores) == pytest.approx(seconds)


def test_friction_is_paid_only_where_threads_meet():
    friction, line = Friction(handover_seconds=0.5, crowding=1.5), [Job(1), Job(1, (0,))]
    assert makespan(DIAMOND, 1, friction) == 9
    assert makespan(line, 2, friction) == 2
    assert makespan([Job(8, most_chunks=2)], 2, friction) == 4 * 1.5 + 0.5


def test_the_longest_path_is_the_heaviest_and_not_the_one_of_most_jobs():
    assert longest_path(DIAMOND) == [0, 1, 3]
    assert longest_path([Job(1), Job(1, (0,)), Job(1, (1,)), Job(4), Job(0, (2, 3))]) == [3, 4]
    assert longest_path([]) == []


@st.composite
def graphs(draw):
    return [
        Job(
            draw(st.integers(0, 20)),
            tuple(draw(st.sets(st.integers(0, number - 1), max_size=3))) if number else (),
            draw(st.integers(1, 9)),
        )
        for number in range(draw(st.integers(1, 12)))
    ]


@given(graphs(), st.integers(1, 12))
def test_the_makespan_lies_within_grahams_bounds(jobs, cores):
    work = sum(job.seconds for job in jobs)
    finest = [replace(job, seconds=job.seconds / job.most_chunks) for job in jobs]
    shortest, longest = (sum(each[n].seconds for n in longest_path(each)) for each in (finest, jobs))
    assert max(work / cores, shortest) - 1e-9 <= makespan(jobs, cores) <= work / cores + longest + 1e-9
