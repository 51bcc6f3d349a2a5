"""Sets the throughput of threads in one process against that of as many one-thread processes at once.

Single inferences are split over the model's threads. A stream goes through a flow graph, whose frames run
side by side.

python benchmarks/threads.py
python benchmarks/threads.py --single --stream v3_small --rounds 10
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import corpus

import togi
from togi.bench.engines import TOGI, Engine, Workload
from togi.bench.report import markdown_table, milliseconds
from togi.bench.throughput import TOGI_STREAM, Throughput, compare_throughput
from togi.host import cpu_name, usable_cores

SINGLE = (
    "onnx/light_inception_v1.onnx",
    "tflite/mobilenet_v1_224_fp32.tflite",
    "tflite/mobilenet_v2_224_fp32.tflite",
)
STREAM = ("tflite/mobilenet_v3_small_224_fp32.tflite",)


class Comparison(NamedTuple):
    model: str
    form: str
    throughput: Throughput


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    option = parser.add_argument
    option("--single", nargs="*", metavar="MODEL", default=SINGLE, help="files, or parts of known names")
    option("--stream", nargs="*", metavar="MODEL", default=STREAM, help="the same, for streams")
    option("--models-dir", type=Path, default=corpus.DEFAULT_FOLDER, help="default: ../shared/models")
    option("--threads", type=int, default=2, help="default: 2")
    option("--rounds", type=int, default=30, help="default: 30")
    option("--seconds", type=float, default=0.25, help="for each side in each round; default: 0.25")
    option("--json", action="store_true", help="print JSON instead of a table")
    options = parser.parse_args()
    if options.rounds < 2:
        parser.error("--rounds must be at least 2")
    if not 1 <= options.threads <= usable_cores():
        parser.error(f"--threads must be from 1 to {usable_cores()}, the cores that this process may use")
    return options


def find_models(wanted: Sequence[str], folder: Path) -> Iterator[Path]:
    for text in wanted:
        known = [folder / name for name in (*SINGLE, *STREAM) if text in name]
        for path in [Path(text)] if Path(text).is_file() else known or [Path(text)]:
            if not path.is_file():
                raise togi.TogiError(f"{path} is missing. Give the folder of the models with --models-dir.")
            yield path


def compare(original: Path, form: str, engine: Engine, options: argparse.Namespace) -> Comparison:
    print(f"{original.name}, {form}", file=sys.stderr)
    with tempfile.TemporaryDirectory() as scratch:
        path = corpus.with_weights(original, Path(scratch))
        work = Workload(path, corpus.example_inputs(path), options.threads)
        throughput = compare_throughput(work, engine, rounds=options.rounds, seconds=options.seconds)
    return Comparison(path.name, form, throughput)


def as_markdown(comparisons: Sequence[Comparison], options: argparse.Namespace) -> str:
    count = options.threads
    table = markdown_table(
        ["Model", "Form", f"{count} threads", f"{count} processes", "Share", "Quartiles"],
        (
            [
                model,
                form,
                milliseconds(each.threads_seconds),
                milliseconds(each.processes_seconds),
                f"{each.share:.0%}",
                "-".join(f"{share:.0%}" for share in each.quartiles),
            ]
            for model, form, each in comparisons
        ),
    )
    return (
        f"{cpu_name()}, {options.rounds} rounds of {options.seconds} s. Times are the mean ms between "
        f"results. The share is the threads' throughput over the processes'.\n\n{table}"
    )


def main() -> int:
    options = parse_arguments()
    forms = (("single inferences", TOGI, options.single), ("stream", TOGI_STREAM, options.stream))
    try:
        cases = [
            (path, form, engine)
            for form, engine, wanted in forms
            for path in find_models(wanted, options.models_dir)
        ]
        comparisons = [compare(*case, options) for case in cases]
    except togi.TogiError as error:
        print(error, file=sys.stderr)
        return 2
    rows = [{"model": model, "form": form, **asdict(each)} for model, form, each in comparisons]
    document = {"cpu": cpu_name(), "threads": options.threads, "comparisons": rows}
    print(json.dumps(document, indent=2) if options.json else as_markdown(comparisons, options))
    return 0


if __name__ == "__main__":
    sys.exit(main())
