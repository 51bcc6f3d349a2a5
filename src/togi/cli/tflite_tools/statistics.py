"""Times runs, and sums them up in `benchmark_model`'s words."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Pace:
    max_secs: float
    run_delay: float
    run_frequency: float


def time_runs(run: Callable[[], object], least_runs: int, least_seconds: float, pace: Pace) -> list[int]:
    """The microseconds that each run took."""
    times: list[int] = []
    start, elapsed = time.perf_counter(), 0.0
    while (len(times) < least_runs or elapsed < least_seconds) and elapsed <= pace.max_secs:
        before = time.perf_counter()
        run()
        after = time.perf_counter()
        times.append(round(1e6 * (after - before)))
        pause = start + len(times) / pace.run_frequency - after if pace.run_frequency > 0 else pace.run_delay
        if pause > 0:
            time.sleep(pause)
        elapsed = time.perf_counter() - start
    return times


def average(times: Sequence[int]) -> float:
    return sum(times) / max(len(times), 1)


def summary(times: Sequence[int], *, percentiles: bool = False) -> str:
    count, ordered = len(times), sorted(times)
    if not count:
        return "count=0"
    if ordered[0] == ordered[-1]:
        text = f"count={count} curr={times[-1]}{'(all same)' if count > 1 else ''}"
    else:
        text = (
            f"count={count} first={times[0]} curr={times[-1]} min={ordered[0]} max={ordered[-1]} "
            f"avg={average(times):g} std={int(np.std(times))}"
        )
    for name, percent in {"p5": 5, "median": 50, "p95": 95}.items() if percentiles else ():
        text += f" {name}={ordered[count * percent // 100]}"
    return text
