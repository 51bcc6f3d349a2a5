"""Sets the threads of one process against as many one-thread processes that run at once.

The processes share nothing but the machine, so they show what its cores can give.
"""

import itertools
import os
import statistics
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial

import togi
from togi.bench.engines import TOGI, Engine, Session, Workload
from togi.bench.process import EngineProcess
from togi.flow import Flow


@dataclass(frozen=True)
class Throughput:
    threads_seconds: float
    """The mean time from one result to the next, as is `processes_seconds`, in the median round."""
    processes_seconds: float
    share: float
    """The threads' throughput over the processes'. It is the median of that ratio in each round."""
    quartiles: tuple[float, float]


def compare_throughput(work: Workload, engine: Engine, *, rounds: int, seconds: float) -> Throughput:
    """The sides take turns to go first, in at least two rounds."""
    with ExitStack() as stack:
        askers = stack.enter_context(ThreadPoolExecutor(work.threads))
        threaded = [stack.enter_context(EngineProcess(engine))]
        threaded[0].load(work)
        separate = [stack.enter_context(EngineProcess(_on_core(n))) for n in range(work.threads)]
        for process in separate:
            process.load(replace(work, threads=1))

        def interval(processes: Sequence[EngineProcess]) -> float:
            timed = askers.map(lambda process: process.time_round(seconds), processes)
            return 1 / sum(1 / round_.mean_seconds for round_ in timed)

        ours: list[float] = []
        theirs: list[float] = []
        for number in range(rounds):
            for processes, times in [(threaded, ours), (separate, theirs)][:: -1 if number % 2 else 1]:
                times.append(interval(processes))
    shares = [their / our for our, their in zip(ours, theirs, strict=True)]
    low, share, high = statistics.quantiles(shares, method="inclusive")
    return Throughput(statistics.median(ours), statistics.median(theirs), share, (low, high))


def _on_core(position: int) -> Engine:
    """Left alone, all one-thread processes would be put on the same core."""
    if not hasattr(os, "sched_setaffinity"):
        return TOGI
    return replace(TOGI, load=partial(_load_on_core, sorted(os.sched_getaffinity(0))[position]))


def _load_on_core(core: int, work: Workload) -> Session:
    os.sched_setaffinity(0, [core])
    return TOGI.load(work)


def _load_stream(work: Workload) -> Session:
    flow = Flow()
    flow.add("model", togi.compile(work.path, threads=work.threads, shapes=work.shapes).run, "input")
    results = flow.run(itertools.repeat(work.inputs), threads=work.threads)
    return Session(lambda: next(results).value, lambda: next(results).value)


TOGI_STREAM = Engine("togi, as a stream", "togi", _load_stream)
