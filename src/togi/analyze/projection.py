"""Says what more cores would buy, from times on one."""

from collections.abc import Callable, Mapping, Sequence

from togi.analyze.critical_path import Spans, sources_of, waits_within
from togi.analyze.profile import Edge, Kernel, Projection
from togi.analyze.simulation import Friction, Job, makespan
from togi.analyze.tasks import Task
from togi.analyze.units import duration

CORES = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)

# A flag and the first lines of the data each cross from one core's cache to another's.
_HANDOVER_SECONDS = 1e-6


def project(seconds_on: Callable[[int], float], measured: Mapping[int, float]) -> tuple[Projection, ...]:
    """`measured` holds seconds by the number of threads. It has no part in the projection."""
    seconds = {cores: seconds_on(cores) for cores in sorted({*CORES, *measured})}
    return tuple(
        Projection(cores, own, seconds[1] / own if own else 1.0, measured.get(cores))
        for cores, own in seconds.items()
    )


class ModelSimulation:
    """`crowding` is how many times longer kernels took while `crowd` cores each ran the model."""

    def __init__(
        self,
        tasks: Sequence[Task],
        kernels: Sequence[Kernel],
        edges: Sequence[Edge],
        spans: Spans,
        outside_seconds: float,
        crowd: int,
        crowding: float,
    ) -> None:
        sources = sources_of(edges)

        def job(span: range, number: int) -> Job:
            kernel, task = kernels[number], tasks[number]
            waits = waits_within(span, sources[number])
            return Job(
                kernel.serial_seconds / kernel.calls, waits, kernel.most_threads, task.roams, task.restart
            )

        self._spans = [([job(span, number) for number in span], count) for span, count in spans.items()]
        self._outside_seconds, self._crowd, self._crowding = outside_seconds, crowd, crowding

    def seconds_on(self, cores: int) -> float:
        reached = (min(cores, self._crowd) - 1) / max(self._crowd - 1, 1)
        friction = Friction(_HANDOVER_SECONDS, 1 + (self._crowding - 1) * reached)
        return self._outside_seconds + sum(n * makespan(jobs, cores, friction) for jobs, n in self._spans)

    @property
    def assumptions(self) -> tuple[str, ...]:
        crowded = (
            f"With {self._crowd} copies of the model running, kernels took {self._crowding:.2f} times as "
            "long as alone, which is counted. Further cores bring their own caches and bandwidth."
            if self._crowd > 1
            else "Cores do not slow each other down through their caches, their memory or their clock."
        )
        return (
            "Each kernel takes as long as it did on one thread, and splits evenly into the chunks that it "
            "was compiled with. A chain of layers computes some rows again for each further thread.",
            "An idle thread takes the first kernel that is ready, as in the executor. Kernels wait for their "
            "inputs and for arena space. The passes of a loop follow one another.",
            f"A thread loses {duration(_HANDOVER_SECONDS)} whenever it joins a shared kernel.",
            crowded,
            f"Steps in Python, and the {duration(self._outside_seconds)} outside all kernels, do not shrink.",
            "All cores are as fast as the one that was measured, and run nothing else.",
        )
