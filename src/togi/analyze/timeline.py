"""The events of one run, and what they say of each kernel."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from togi.analyze.profile import Event
from togi.runtime.trace import Trace
from togi.specs import Array

EVENT = np.dtype([("kernel", "i8"), ("thread", "i8"), ("start", "f8"), ("end", "f8"), ("item", "i8")])
NO_ITEM = -1

_JOINED_GAP_SECONDS = 1e-6


@dataclass(frozen=True, eq=False)
class Run:
    seconds: float
    events: Array
    """Of the type `EVENT`, counted from the start of the run."""
    dropped: int = 0
    """How many events found no room in the log."""

    @staticmethod
    def of(trace: Trace) -> "Run":
        events = np.full(len(trace.events), NO_ITEM, EVENT)
        events[["kernel", "thread", "start", "end"]] = trace.events
        return Run(trace.seconds, events, trace.dropped)

    @cached_property
    def in_order(self) -> Array:
        return self.events[np.argsort(self.events["start"], kind="stable")]

    def counts(self, kernels: int) -> Array:
        return np.bincount(self.events["kernel"], minlength=kernels)

    def busy_seconds(self, kernels: int) -> Array:
        events = self.events
        return np.bincount(events["kernel"], events["end"] - events["start"], kernels).astype(float)

    def wall_seconds(self, kernels: int) -> Array:
        """How long at least one thread was in each kernel."""
        owners, starts, ends = self._stretches
        return np.bincount(owners, ends - starts, kernels).astype(float)

    def concurrency(self, kernels: int) -> Array:
        """The mean number of busy threads while each kernel ran."""
        owners, starts, ends = self._stretches
        moments, busy = self._occupancy
        worked = np.concatenate([[0], np.cumsum(busy * np.diff(moments))])
        during = np.interp(ends, moments, worked) - np.interp(starts, moments, worked)
        wall = self.wall_seconds(kernels)
        return np.divide(np.bincount(owners, during, kernels), wall, np.ones(kernels), where=wall > 0)

    def costs(self, kernels: int) -> Array:
        """Each kernel's part of the run. Those that run side by side share that time."""
        return self.busy_seconds(kernels) / np.maximum(self.concurrency(kernels), 1)

    @property
    def idle_seconds(self) -> float:
        """How long no thread was in any kernel."""
        moments, busy = self._occupancy
        return max(self.seconds - float(np.diff(moments)[busy > 0].sum()), 0.0)

    @property
    def margin_seconds(self) -> float:
        """The part of that which lies before the first kernel and after the last."""
        starts, ends = self.events["start"], self.events["end"]
        return max(self.seconds - float(ends.max() - starts.min()), 0.0) if len(ends) else self.seconds

    def extents(self, kernels: int) -> tuple[Array, Array]:
        """Each kernel's first start and last end. One that did not run has infinities."""
        starts, ends = np.full(kernels, np.inf), np.full(kernels, -np.inf)
        np.minimum.at(starts, self.events["kernel"], self.events["start"])
        np.maximum.at(ends, self.events["kernel"], self.events["end"])
        return starts, ends

    def joined_events(self) -> list[Event]:
        """By their starts. The chunks of a kernel that a thread runs without a break are one event."""
        events = self.events[np.lexsort((self.events["start"], self.events["thread"]))]
        continues = np.zeros(len(events), bool)
        continues[1:] = events["start"][1:] - events["end"][:-1] < _JOINED_GAP_SECONDS
        for name in ("kernel", "thread", "item"):
            continues[1:] &= events[name][1:] == events[name][:-1]
        joined = events[~continues]
        joined["end"] = events["end"][~np.roll(continues, -1)]
        rows = Run(self.seconds, joined).in_order.tolist()
        return [Event(n, thread, a, b, None if item == NO_ITEM else item) for n, thread, a, b, item in rows]

    @cached_property
    def _stretches(self) -> tuple[Array, Array, Array]:
        """The parts of events that no earlier event of the same kernel covers: kernels, starts and ends."""
        events = self.events[np.lexsort((self.events["start"], self.events["kernel"]))]
        # Each kernel is moved to an era of its own, so that one running maximum serves them all.
        eras = events["kernel"] * 2 * events["end"].max(initial=0)
        covered = np.concatenate([[0], np.maximum.accumulate(events["end"] + eras)[:-1]]) - eras
        return events["kernel"], np.clip(covered, events["start"], events["end"]), events["end"]

    @cached_property
    def _occupancy(self) -> tuple[Array, Array]:
        """Moments, and how many threads are busy from each to the next."""
        starts, ends = np.sort(self.events["start"]), np.sort(self.events["end"])
        moments = np.unique(np.concatenate([[0], starts, ends]))
        busy = np.searchsorted(starts, moments, "right") - np.searchsorted(ends, moments, "right")
        return moments, busy[:-1]


def undisturbed(samples: ArrayLike) -> Array:
    """The lower quartile of the rows, which are runs. Other work on the machine only ever adds time."""
    return np.asarray(np.quantile(np.asarray(samples), 0.25, axis=0, method="lower"))


def typical_run(runs: Sequence[Run], kernels: int) -> Run:
    """The one that is nearest to the undisturbed time of every kernel, and of what lies between them.

    The run of median length may owe its place to a single interruption, which would then look like a kernel.
    """
    times = np.array([[*run.wall_seconds(kernels), run.idle_seconds] for run in runs])
    return runs[int(np.abs(times - undisturbed(times)).sum(axis=1).argmin())]
