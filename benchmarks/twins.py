"""Times each INT8 MobileNet beside its FP32 twin, both in togi on one thread, and prints a Markdown table.

python benchmarks/twins.py --targets x86-64-v2 x86-64-v3 native
"""

import argparse
import functools
import statistics
import sys
from pathlib import Path

import corpus

import togi
from togi.bench.report import markdown_table, milliseconds
from togi.bench.timing import Latency, time_round
from togi.host import cpu_name
from togi.seeded import seeded_inputs

TWINS = [
    (name, twin)
    for name in corpus.SETS["fp32"]
    if (twin := name.replace("fp32", "int8")) in corpus.SETS["int8"]
]


def seconds_each(paths: list[Path], target: str, rounds: int, seconds: float) -> list[float]:
    models = [togi.compile(path, target=target, threads=1) for path in paths]
    calls = [functools.partial(model.run, seeded_inputs(model.inputs)) for model in models]
    alternating = [[time_round(call, seconds) for call in calls] for _ in range(rounds)]
    return [Latency.of(times).seconds for times in zip(*alternating, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--targets", nargs="+", default=["x86-64-v2", "x86-64-v3", "native"])
    parser.add_argument("--models-dir", type=Path, default=corpus.DEFAULT_FOLDER)
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--seconds", type=float, default=0.04, help="for each model in each round")
    options = parser.parse_args()

    rows = []
    for target in options.targets:
        gains = []
        for pair in TWINS:
            paths = [options.models_dir / name for name in pair]
            floats, integers = seconds_each(paths, target, options.rounds, options.seconds)
            gains.append(floats / integers)
            rows.append(
                [paths[1].name, target, milliseconds(floats), milliseconds(integers), f"{gains[-1]:.2f}×"]
            )
        rows.append(["Geometric mean", target, "", "", f"{statistics.geometric_mean(gains):.2f}×"])
    print(f"{cpu_name()}, one thread. Times are in ms.\n")
    print(markdown_table(["Model", "Target", "FP32", "INT8", "Speed-up"], rows))


if __name__ == "__main__":
    try:
        main()
    except togi.TogiError as error:
        sys.exit(str(error))
