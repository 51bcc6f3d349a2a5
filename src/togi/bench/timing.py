"""Times one call, over and over."""

import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

_WARM_UP_SHARE = 0.2
_MIN_CALLS = 3


@dataclass(frozen=True)
class Round:
    seconds: float
    """The median time of one call."""
    cpu_seconds: float
    """The mean processor time of one call over all threads, spinning included."""
    mean_seconds: float = 0.0
    """For throughput, which the slow calls lower too."""


@dataclass(frozen=True)
class Latency:
    """Medians over rounds, so that a burst of other work on the machine spoils a round, not the result."""

    seconds: float
    cpu_seconds: float
    best_round: float
    worst_round: float

    @staticmethod
    def of(rounds: Sequence[Round], paces: Sequence[float] = ()) -> "Latency":
        """`paces` say how much slower than usual the machine was in each round."""
        times = [
            round_.seconds / pace for round_, pace in zip(rounds, paces or [1] * len(rounds), strict=True)
        ]
        cpu_seconds = statistics.median(round_.cpu_seconds for round_ in rounds)
        return Latency(statistics.median(times), cpu_seconds, min(times), max(times))


def time_round(call: Callable[[], object], seconds: float) -> Round:
    """Calls for about `seconds`, after a warm-up that refills the caches and wakes the thread pool."""
    _time_calls(call, seconds * _WARM_UP_SHARE, at_least=1)
    cpu_start = time.process_time()
    times = _time_calls(call, seconds, at_least=_MIN_CALLS)
    cpu_seconds = time.process_time() - cpu_start
    return Round(statistics.median(times), cpu_seconds / len(times), statistics.fmean(times))


def _time_calls(call: Callable[[], object], seconds: float, at_least: int) -> list[float]:
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while (start := time.perf_counter()) < deadline or len(times) < at_least:
        call()
        times.append(time.perf_counter() - start)
    return times
