"""Which thread ran which kernel when, as generated code logged it."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from togi.runtime import abi
from togi.specs import Array

EVENT = np.dtype([("kernel", np.int64), ("thread", np.int64), ("start", np.float64), ("end", np.float64)])

_CALIBRATION_SECONDS = 0.002
_READINGS = 5


@dataclass(frozen=True, eq=False)
class Trace:
    events: Array
    """An `EVENT` for each chunk of a kernel, by its start, in seconds since the call began."""
    seconds: float
    """Of the whole call, with what it does outside generated code."""
    dropped: int = 0
    """How many events found no room in the log."""

    def kernel_seconds(self, kernels: int) -> Array:
        """Each kernel's part of the elapsed time. Chunks that run at the same moment share it equally."""
        starts, ends = self.events["start"], self.events["end"]
        moments = np.sort(np.concatenate([[0], starts, ends]))
        begun, ended = (np.searchsorted(np.sort(times), moments[:-1], "right") for times in (starts, ends))
        earned = np.concatenate([[0], np.cumsum(np.diff(moments) / np.maximum(begun - ended, 1))])
        shares = np.interp(ends, moments, earned) - np.interp(starts, moments, earned)
        return np.bincount(self.events["kernel"], shares, kernels).astype(np.float64)


def new_log(threads: int, capacity: int) -> Array:
    # Filled, and not allocated as zeros, so that no page fault falls inside the inference.
    log = np.full(abi.trace_words(threads, capacity), 0, np.int64)
    log[abi.Trace.CAPACITY] = capacity
    return log


def event_counts(log: Array) -> Array:
    """For each thread, with the events that it dropped."""
    return _rows(log)[:, 0]


def read_log(log: Array, began: int, ended: int, tick_seconds: float) -> Trace:
    """`log` may have words of any size. `began` and `ended` are the clock's readings round the call."""
    rows = _rows(log)
    records = rows[:, 1:].reshape(len(rows), -1, abi.EVENT_WORDS)
    threads, places = np.nonzero(np.arange(records.shape[1]) < rows[:, :1])
    kernels, starts, ends = records[threads, places].T

    def since_began(ticks: Array) -> Array:
        """A clock of 32 bits wraps round."""
        unsigned = np.dtype(f"u{log.itemsize}")
        return (ticks.astype(unsigned) - np.array(began).astype(unsigned)) * tick_seconds

    events = np.empty(len(kernels), EVENT)
    events["kernel"], events["thread"] = kernels, threads
    # The clocks of two cores may differ by a few ticks, but no worker starts that soon after the call.
    events["start"], events["end"] = since_began(starts), since_began(ends)
    return Trace(
        events[np.argsort(events["start"], kind="stable")],
        float(since_began(np.array([ended]))[0]),
        int(rows[:, 0].sum()) - len(events),
    )


def _rows(log: Array) -> Array:
    return log[abi.Trace.LOGS :].reshape(-1, 1 + abi.EVENT_WORDS * int(log[abi.Trace.CAPACITY]))


def measure_tick(ticks: Callable[[], int]) -> float:
    """In seconds, against the system's clock."""

    def reading() -> tuple[float, float, int]:
        before, count, after = time.perf_counter(), ticks(), time.perf_counter()
        return after - before, (before + after) / 2, count

    # The quickest of several, since the thread may lose its core in the middle of one.
    _, then, first = min(reading() for _ in range(_READINGS))
    time.sleep(_CALIBRATION_SECONDS)
    _, now, last = min(reading() for _ in range(_READINGS))
    return (now - then) / (last - first)
