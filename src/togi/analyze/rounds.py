"""The runs that a profile is made from. `sources/tracing.c` makes the same ones on a board."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Real
from threading import Event

from togi.analyze.timeline import Run
from togi.errors import InputError
from togi.host import usable_cores

FEWEST_ROUNDS, MOST_ROUNDS, MOST_RUNS_IN_TURN = 3, 30, 10
_TURNS = 24


@dataclass(frozen=True)
class Recording:
    """The kinds of run take turns, so that a drift in the machine's speed meets them all alike."""

    threads: int
    together: Sequence[Run]
    """On `threads` threads."""
    alone: Sequence[Run]
    """On one."""
    crowd: int = 1
    crowded: Sequence[Run] = ()
    """On one, while the other cores of the `crowd` did the same."""


def check_seconds(seconds: object) -> None:
    if not (isinstance(seconds, Real) and 0 <= float(seconds) < math.inf):
        raise InputError(f"`seconds` must be a number from 0 up, not {seconds!r}.")


def turn_seconds(seconds: float) -> float:
    return seconds / _TURNS


def record(
    trace: Callable[[int], Run], threads: int, seconds: float, copy: Callable[[], object] | None = None
) -> Recording:
    """`trace` runs on so many threads. `copy` runs on one, untraced, and may be called on several at once."""
    crowd = min(max(threads, 2), usable_cores()) if copy else 1
    together: list[Run] = []
    alone: list[Run] = []
    crowded: list[Run] = []

    def take_turn(count: int, runs: list[Run]) -> None:
        """The first run wins back the caches and the cores. If that slows it, it is not taken as typical."""
        end = time.perf_counter() + turn_seconds(seconds)
        runs.append(trace(count))
        for _ in range(MOST_RUNS_IN_TURN - 1):
            runs.append(trace(count))
            if time.perf_counter() > end:
                break

    deadline = time.perf_counter() + seconds
    for number in range(MOST_ROUNDS):
        if number >= FEWEST_ROUNDS and time.perf_counter() > deadline:
            break
        if threads > 1:
            take_turn(threads, together)
        take_turn(1, alone)
        if copy and crowd > 1:
            with _repeating(copy, crowd - 1):
                take_turn(1, crowded)
    return Recording(threads, together or alone, alone, crowd, crowded)


@contextmanager
def _repeating(call: Callable[[], object], threads: int) -> Iterator[None]:
    done = Event()

    def repeat() -> None:
        while not done.is_set():
            call()

    with ThreadPoolExecutor(threads) as pool:
        repeaters = [pool.submit(repeat) for _ in range(threads)]
        try:
            yield
        finally:
            done.set()
    for repeater in repeaters:
        repeater.result()
