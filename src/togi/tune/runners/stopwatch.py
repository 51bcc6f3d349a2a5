"""Checks and times code in this process, which must be one that can be lost."""

import ctypes
import statistics
import time
from collections.abc import Sequence

import numpy as np

from togi import host
from togi.bench.compare import IncomparableError, difference
from togi.codegen import Image
from togi.runtime.artifact import Artifact
from togi.runtime.engine import Engine
from togi.specs import Array
from togi.tune.rig import ENTRY, Rig
from togi.tune.runners.interface import Heat, Times, TrialError

_SAMPLE_SECONDS = 1e-4
_LONGEST_SAMPLE_SECONDS = 1e-3
# After so many pairs of samples, a candidate goes on only if its ratio is below this. Of two ratios the
# lower counts, so that one interruption does not write it off.
_HURDLES = {2: 1.5, 5: 1.04, 11: 0.99, 25: 0.0}
_TURN_SECONDS = 0.004
_FEWEST_TURNS = 7
# The bar that Winograd's forms are held to.
_MOST_RELATIVE_ERROR = 1e-4


class Contestant:
    """A schedule's code and weights, ready to run."""

    def __init__(self, image: Image, weights: Array, arena: Array) -> None:
        self._code, self._weights, self._arena = host.ExecutableMemory(image.code), weights, arena
        entry = self._code.address + image.symbols[ENTRY]
        self._entry = host.generated_function(entry, None, *[ctypes.c_void_p] * 2, *[ctypes.c_int64] * 2)
        self._passes, self._stride = 1, 0

    def result(self, rig: Rig) -> Array:
        self._arena[:] = rig.arena
        self._entry(self._arena.ctypes.data, self._weights.ctypes.data, 1, 0)
        return self._arena.copy()

    def repeat(self, passes: int, cold: bool) -> None:
        """Cold, each pass has its own copy of the weights."""
        self._passes = passes
        if cold and passes > 1:
            self._stride, once = self._weights.size, self._weights
            self._weights = host.allocate_pages(passes * once.size)
            self._weights.reshape(passes, once.size)[:] = once

    def seconds(self) -> float:
        arguments = self._arena.ctypes.data, self._weights.ctypes.data, self._passes, self._stride
        start = time.perf_counter()
        self._entry(*arguments)
        return time.perf_counter() - start


def passes_for(rig: Rig, seconds: float, weight_bytes: int) -> int:
    """Enough for the clock and, where that does not take long, for cold weights to leave the cache."""
    evicting = rig.task.target.core.l2_bytes / weight_bytes if rig.task.cold and weight_bytes else 0
    return max(round(max(_SAMPLE_SECONDS / seconds, min(evicting, _LONGEST_SAMPLE_SECONDS / seconds))), 1)


def time_ratio(candidate: Contestant, default: Contestant) -> float:
    candidate.seconds(), default.seconds()
    ratios: list[float] = []
    while not ratios or statistics.median_low(ratios) < _HURDLES.get(len(ratios), np.inf):
        ratios.append(candidate.seconds() / default.seconds())
    return statistics.median_low(ratios)


def run_heat(artifacts: Sequence[Artifact], inputs: Sequence[Array], threads: int, seconds: float) -> Heat:
    """They take turns of several inferences, so that each has the caches and the cores to itself."""
    engines = [Engine(artifact, threads) for artifact in artifacts]
    check_outputs(*(engine.run(inputs) for engine in engines))
    turns: list[list[Array]] = []
    deadline = time.perf_counter() + seconds
    while len(turns) < _FEWEST_TURNS or time.perf_counter() < deadline:
        turns.append([_turn(engine, inputs) for engine in engines])
    return paired_heat(threads, *(np.array(own) for own in zip(*turns, strict=True)))


def paired_heat(threads: int, first: Array, second: Array) -> Heat:
    """Each has a row for each turn: the total, and then the kernels' times. Slow spells are divided out."""
    pace = first[:, :1] + second[:, :1]
    medians = ((np.median(own / pace, axis=0) * np.median(pace)).tolist() for own in (first, second))
    return Heat(threads, *(Times(total, tuple(kernels)) for total, *kernels in medians))


def check_outputs(first: Sequence[Array], second: Sequence[Array]) -> None:
    expected, found = ({str(n): array for n, array in enumerate(arrays)} for arrays in (first, second))
    try:
        gap = difference(found, expected)
    except IncomparableError:
        raise TrialError("its outputs have other shapes") from None
    if (gap.relative_l2 or 0) > _MOST_RELATIVE_ERROR or (gap.largest_step or 0) > 1:
        raise TrialError(f"its outputs differ by {gap}")


def _turn(engine: Engine, inputs: Sequence[Array]) -> Array:
    engine.run(inputs)
    profiles: list[list[float]] = []
    deadline = time.perf_counter() + _TURN_SECONDS
    while not profiles or time.perf_counter() < deadline:
        start = time.perf_counter()
        kernels = engine.profile(inputs)
        profiles.append([time.perf_counter() - start, *kernels])
    return np.median(profiles, axis=0)
