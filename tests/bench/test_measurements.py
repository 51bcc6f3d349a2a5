import itertools
import json
import math

import pytest

from togi.bench import timing
from togi.bench.compare import Difference
from togi.bench.kernels import KernelTime, kernel_times, median_profile
from togi.bench.report import as_json, markdown_table, milliseconds
from togi.bench.timing import Latency, Round, time_round
from togi.runtime.artifact import KernelInfo


class FakeClock:
    def __init__(self, durations):
        self.now, self._durations = 0, iter(durations)

    def call(self):
        self.now += next(self._durations)

    def perf_counter(self):
        return self.now

    def process_time(self):
        return 2 * self.now


def test_a_round_is_the_median_of_the_calls_after_the_warm_up(monkeypatch):
    clock = FakeClock([100, 1, 2, 6])
    monkeypatch.setattr(timing, "time", clock)
    assert time_round(clock.call, seconds=5) == Round(seconds=2, cpu_seconds=6, mean_seconds=3)


def test_latency_is_the_median_of_the_rounds():
    assert Latency.of([Round(2, 4), Round(50, 60), Round(1, 3)]) == Latency(
        2, 4, best_round=1, worst_round=50
    )


def test_a_profile_ignores_one_slow_run():
    runs = itertools.chain([[90, 90]], itertools.repeat([1, 2]))
    assert median_profile(lambda: next(runs), seconds=0) == [1, 2]


def test_a_kernel_is_measured_against_the_peak_of_the_cores_that_it_uses():
    kernels = [
        KernelInfo(name, nodes=(), schedule="", operations=60, bytes_moved=0, parallel=name == "parallel")
        for name in ("serial", "parallel", "instant")
    ]
    assert kernel_times(kernels, [3, 1, 0], one_core_peak=40, threads=2) == [
        KernelTime("serial", 3, share_of_total=0.75, operations_per_second=20, share_of_peak=0.5),
        KernelTime("parallel", 1, share_of_total=0.25, operations_per_second=60, share_of_peak=0.75),
        KernelTime("instant", 0, share_of_total=0, operations_per_second=0, share_of_peak=0),
    ]


@pytest.mark.parametrize(
    ("seconds", "text"), [(2.5e-6, "0.00250"), (7.416e-3, "7.42"), (1.5, "1500"), (0, "0")]
)
def test_milliseconds_keep_three_digits(seconds, text):
    assert milliseconds(seconds) == text


def test_an_infinite_difference_is_valid_json():
    text = json.dumps(as_json(Difference(math.inf, None)), allow_nan=False)
    assert json.loads(text) == {"relative_l2": "inf", "largest_step": None}


def test_markdown_columns_line_up():
    assert markdown_table(["Model", "ms"], [["a", "10.5"]]).splitlines() == [
        "| Model |   ms |",
        "| ----- | ---: |",
        "| a     | 10.5 |",
    ]
