"""Runs the four INT8 MLPerf Tiny models on an emulated microcontroller, and prints a Markdown table.

python benchmarks/microcontroller.py --targets cortex-m4 cortex-m0

Sizes are in bytes. The stack is given as the library's bound and as measured. Instructions are a count
for one inference, and not a time.
"""

import argparse
import json
import sys
from dataclasses import asdict
from pathlib import Path

import corpus

import togi
from togi.bench.report import markdown_table
from togi.remote import Job, Qemu

MODELS = {
    "Keyword spotting": "tflite/mlperf_tiny_kws_int8.tflite",
    "Image classification": "tflite/mlperf_tiny_resnet8_int8.tflite",
    "Visual wake words": "tflite/mlperf_tiny_vww_int8.tflite",
    "Anomaly detection": "tflite/mlperf_tiny_anomaly_int8.tflite",
}
COLUMNS = {
    "arena_bytes": "Arena",
    "flash_bytes": "Flash",
    "weights_bytes": "Weights",
    "code_bytes": "Code",
    "stack_bytes": "Stack bound",
    "used_stack_bytes": "Stack used",
    "instructions": "Instructions",
}


def measure(path: Path, target: str) -> dict[str, int]:
    print(f"{path.stem} on {target}", file=sys.stderr)
    qemu = Qemu()
    inference, functions = qemu.count(Job(path, qemu.target(target)), corpus.example_inputs(path))
    return asdict(inference.footprint) | {
        "flash_bytes": inference.footprint.flash_bytes,
        "used_stack_bytes": inference.used_stack_bytes,
        "instructions": functions.total(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--targets", nargs="+", default=["cortex-m4"])
    parser.add_argument("--models-dir", type=Path, default=corpus.DEFAULT_FOLDER)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()

    results = [
        {"model": title, "target": target, **measure(options.models_dir / name, target)}
        for target in options.targets
        for title, name in MODELS.items()
    ]
    if options.json:
        print(json.dumps(results, indent=2))
    else:
        rows = [[row["model"], row["target"], *(f"{row[key]:,}" for key in COLUMNS)] for row in results]
        print(markdown_table(["Model", "Target", *COLUMNS.values()], rows))


if __name__ == "__main__":
    try:
        main()
    except togi.TogiError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
