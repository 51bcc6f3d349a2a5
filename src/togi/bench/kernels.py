"""Says where the time of one inference goes, and how near each kernel comes to the machine's peak."""

import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from togi.runtime.artifact import KernelInfo

_MIN_RUNS = 5


@dataclass(frozen=True)
class KernelTime:
    name: str
    seconds: float
    share_of_total: float
    operations_per_second: float
    share_of_peak: float
    """Of the FP32 peak of the cores that it may use. An integer kernel can exceed 1."""


def median_profile(profile: Callable[[], Sequence[float]], seconds: float) -> list[float]:
    """Each kernel's median time over the inferences that fit in `seconds`."""
    runs: list[Sequence[float]] = []
    deadline = time.perf_counter() + seconds
    while time.perf_counter() < deadline or len(runs) < _MIN_RUNS:
        runs.append(profile())
    return [statistics.median(times) for times in zip(*runs, strict=True)]


def kernel_times(
    kernels: Sequence[KernelInfo], times: Sequence[float], one_core_peak: float, threads: int
) -> list[KernelTime]:
    total = sum(times)

    def rate(kernel: KernelInfo, seconds: float) -> KernelTime:
        if seconds == 0:  # shorter than a tick of the clock
            return KernelTime(kernel.name, 0, 0, 0, 0)
        speed = kernel.operations / seconds
        peak = one_core_peak * (threads if kernel.parallel else 1)
        return KernelTime(kernel.name, seconds, seconds / total, speed, speed / peak)

    return [rate(kernel, seconds) for kernel, seconds in zip(kernels, times, strict=True)]
