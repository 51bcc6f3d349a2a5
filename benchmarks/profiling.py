"""Measures what a profile costs and how far it can be trusted. It needs two idle cores.

- Overhead: an inference with a trace against one without, in alternating calls.
- Coverage: at one thread, the sum of the kernels' times against the latency without a trace.
- Projection: the time that is projected for two threads against the latency on two, without a trace.

A shared host changes its speed within seconds. So the profiles are many and brief, and each is held against
the latencies just before and after it.
"""

import argparse
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import corpus

from togi.analyze.analysis import analyze
from togi.analyze.machine import this_machine
from togi.analyze.native import Native
from togi.analyze.rounds import record
from togi.bench.report import markdown_table, milliseconds
from togi.bench.timing import time_round
from togi.host import cpu_name
from togi.specialization import Specializer
from togi.targets import resolve_target

MODELS = (
    "tflite/mobilenet_v2_224_fp32.tflite",
    "tflite/mobilenet_v1_224_fp32.tflite",
    "tflite/mobilenet_v2_224_int8.tflite",
    "tflite/mobilenet_v3_small_224_fp32.tflite",
    "onnx/light_inception_v1.onnx",
)
MOST_OVERHEAD, MOST_UNCOVERED, MOST_MISPROJECTED = 0.03, 0.05, 0.15
PROFILE_SECONDS, LATENCY_SECONDS = 0.2, 0.05


def overhead(plain: Callable[[], object], traced_seconds: Callable[[], float], seconds: float) -> float:
    """The median over pairs. Each timed call follows an untimed one, and neither follows a log's reading."""
    ratios, deadline = [], time.perf_counter() + seconds
    while time.perf_counter() < deadline or not ratios:
        plain()
        start = time.perf_counter()
        plain()
        without = time.perf_counter() - start
        ratios.append(traced_seconds() / without)
    return statistics.median(ratios) - 1


def row(path: Path, options: argparse.Namespace) -> tuple[list[str], bool]:
    """With whether every figure is within its bound."""
    arrays = list(corpus.example_inputs(path).values())
    program = Specializer(path, "native", {}, cache=True)
    subject = Native(program, program.artifact_for(arrays), arrays)
    graph, machine = subject.graph(with_assembly=False), this_machine(resolve_target("native"))
    engines = [subject.engine(threads) for threads in (1, 2)]

    def latency(threads: int) -> float:
        engine = subject.engine(threads)
        return time_round(lambda: engine.run(arrays), LATENCY_SECONDS).seconds

    overheads = [
        overhead(lambda e=engine: e.run(arrays), lambda e=engine: e.trace(arrays).seconds, options.seconds)
        for engine in engines
    ]
    rounds = []
    for _ in range(options.rounds):
        two_before, one_before = latency(2), latency(1)
        recording = record(subject.trace, 1, PROFILE_SECONDS, subject.run_alone)
        one, two = (one_before + latency(1)) / 2, (two_before + latency(2)) / 2
        profile = analyze(path.name, (), graph, recording, machine)
        projected = next(projection.seconds for projection in profile.projections if projection.cores == 2)
        rounds.append(
            (one, sum(kernel.seconds for kernel in profile.kernels) / one - 1, two, projected / two - 1)
        )
    one, uncovered, two, misprojected = map(statistics.median, zip(*rounds, strict=True))
    within = (
        max(overheads) <= MOST_OVERHEAD
        and abs(uncovered) <= MOST_UNCOVERED
        and abs(misprojected) <= MOST_MISPROJECTED
    )
    figures = milliseconds(one), f"{uncovered:+.1%}", milliseconds(two), f"{misprojected:+.1%}"
    return [path.name, *(f"{each:+.1%}" for each in overheads), *figures], within


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="*", type=Path, help="files, in place of the usual five")
    parser.add_argument("--seconds", type=float, default=2, help="for each overhead")
    parser.add_argument("--rounds", type=int, default=25, help="profiles of each model")
    options = parser.parse_args()
    paths = options.models or [corpus.DEFAULT_FOLDER / name for name in MODELS]
    with tempfile.TemporaryDirectory() as scratch:
        rows, verdicts = zip(
            *(row(corpus.with_weights(path, Path(scratch)), options) for path in paths), strict=True
        )
    headings = ["Model", "Overhead, 1 thread", "Overhead, 2", "1 thread (ms)", "Sum of kernels"]
    print(f"{cpu_name()}.\n")
    print(markdown_table([*headings, "2 threads (ms)", "Projected"], rows))
    bounds = f"{MOST_OVERHEAD:.0%}, {MOST_UNCOVERED:.0%} and {MOST_MISPROJECTED:.0%}"
    print(f"\n{sum(verdicts)} of {len(verdicts)} have their overhead, sum and projection within {bounds}.")
    return int(not all(verdicts))


if __name__ == "__main__":
    sys.exit(main())
