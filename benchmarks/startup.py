"""Measures how soon a fresh process has MobileNetV2's first result, and the memory that it took.

togi starts once with an empty cache and once with a warm one; ONNX Runtime is there for comparison.
Memory is read from /proc, so this needs Linux.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import onnx

from togi.bench.engines import ONNX_RUNTIME
from togi.bench.mobilenet import mobilenet_v2
from togi.bench.race import NOT_INSTALLED
from togi.bench.report import markdown_table
from togi.host import cpu_name, usable_cores

# The high-water mark is VmHWM and not ru_maxrss, which a child inherits from its parent.
PROGRAM = """
import sys, time
path, threads = sys.argv[1], int(sys.argv[2])
start = time.perf_counter()
import numpy as np
{first_result}
seconds = time.perf_counter() - start
print(seconds, next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""

WITH_TOGI = """
import togi
model = togi.compile(path, threads=threads)
model.run({spec.name: np.ones(spec.shape, spec.dtype) for spec in model.inputs})
"""

WITH_ONNX_RUNTIME = """
import onnxruntime
onnxruntime.disable_telemetry_events()
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = threads
session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
session.run(None, {value.name: np.ones(value.shape, np.float32) for value in session.get_inputs()})
"""


class Start(NamedTuple):
    seconds: float
    """From before the first import, NumPy's included, to the first result."""
    peak_mebibytes: float


def start_once(first_result: str, model: Path, threads: int, cache: Path) -> Start:
    command = [sys.executable, "-c", PROGRAM.format(first_result=first_result), str(model), str(threads)]
    environment = os.environ | {"TOGI_CACHE_DIR": str(cache), "ORT_DISABLE_TELEMETRY": "1"}
    child = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=False)
    if child.returncode:
        sys.exit(f"The measured process ended with status {child.returncode}.")
    seconds, kibibytes = child.stdout.split()
    return Start(float(seconds), int(kibibytes) / 1024)


def measure(model: Path, threads: int, rounds: int, scratch: Path) -> dict[str, Start]:
    """The medians over rounds. Each round has a new cache, which its first start fills for the second."""
    programs = {"togi, compiling": WITH_TOGI, "togi, from the cache": WITH_TOGI}
    if ONNX_RUNTIME.installed:
        programs[ONNX_RUNTIME.name] = WITH_ONNX_RUNTIME
    else:
        print(f"{ONNX_RUNTIME.name} is left out: {NOT_INSTALLED}", file=sys.stderr)

    starts: dict[str, list[Start]] = {name: [] for name in programs}
    for number in range(1, rounds + 1):
        print(f"Round {number} of {rounds}", file=sys.stderr)
        for name, program in programs.items():
            starts[name].append(start_once(program, model, threads, scratch / f"cache{number}"))
    return {name: Start(*map(statistics.median, zip(*runs, strict=True))) for name, runs in starts.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    option = parser.add_argument
    option("--model", type=Path, help="an ONNX file with fixed float32 inputs; default: seeded MobileNetV2")
    option("--threads", type=int, default=usable_cores(), help="default: all usable cores")
    option("--rounds", type=int, default=5, help="default: 5")
    option("--json", action="store_true", help="print JSON instead of a table")
    options = parser.parse_args()
    if min(options.rounds, options.threads) < 1:
        parser.error("--rounds and --threads must be at least 1")

    with tempfile.TemporaryDirectory() as scratch:
        model = options.model or Path(scratch, "mobilenet_v2.onnx")
        if not options.model:
            onnx.save(mobilenet_v2(), model)
        starts = measure(model, options.threads, options.rounds, Path(scratch))

    if options.json:
        setting = {"cpu": cpu_name(), "model": model.name, "threads": options.threads}
        print(json.dumps(setting | {"starts": {k: v._asdict() for k, v in starts.items()}}, indent=2))
    else:
        print(f"{model.name} on {cpu_name()}, threads: {options.threads}, rounds: {options.rounds}.\n")
        rows = ([name, f"{s.seconds:.2f}", f"{s.peak_mebibytes:.0f}"] for name, s in starts.items())
        print(markdown_table(["Start", "Import to first result (s)", "Peak memory (MiB)"], rows))


if __name__ == "__main__":
    main()
