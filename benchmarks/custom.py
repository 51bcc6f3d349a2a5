"""Times the custom operator of examples/transposed_matmul.py beside Gemm and Clip, and prints a table.

python benchmarks/custom.py --threads 1 2

It fails if the custom operator is more than 10% slower.
"""

import argparse
import functools
import runpy
import sys
from pathlib import Path

import numpy as np
import onnx

import togi
from togi.bench.report import markdown_table, milliseconds
from togi.bench.timing import Latency, time_round
from togi.host import cpu_name
from togi.seeded import seeded_inputs

EXAMPLE = Path(__file__).resolve().parents[1] / "examples" / "transposed_matmul.py"
SIZES = [(1, 1024, 1000), (128, 384, 1536), (512, 512, 512), (3136, 24, 144)]
"""Rows, depth and columns: a classifier, a transformer's layer, a square and a pointwise convolution."""
SLOWEST = 1.1
BODIES = (
    "y = com.example.TransposedMatMul<limit = 6.0>(x, weights, bias)",
    "sums = Gemm<transB = 1>(x, weights, bias) y = Clip(sums, low, high)",
)


def twins(rows: int, depth: int, columns: int) -> list[onnx.ModelProto]:
    """The custom layer and the built-in one, with the same weights."""
    random = np.random.default_rng(0)
    constants = {
        "weights": random.standard_normal((columns, depth), np.float32) / np.float32(depth**0.5),
        "bias": random.standard_normal(columns, np.float32),
        "low": np.float32(0),
        "high": np.float32(6),
    }
    heading = f"""<ir_version: 10, opset_import: ["" : 21, "com.example" : 1]>
        layer (float[{rows}, {depth}] x) => (float[{rows}, {columns}] y)"""
    models = [onnx.parser.parse_model(f"{heading} {{ {body} }}") for body in BODIES]
    for model in models:
        model.graph.initializer.extend(onnx.numpy_helper.from_array(v, name) for name, v in constants.items())
    return models


def seconds_each(size: tuple[int, int, int], threads: int, rounds: int, seconds: float) -> list[float]:
    models = [togi.compile(model, threads=threads) for model in twins(*size)]
    inputs = seeded_inputs(models[0].inputs)
    np.testing.assert_allclose(*(model.run(inputs)["y"] for model in models), atol=1e-4)
    calls = [functools.partial(model.run, inputs) for model in models]
    alternating = [[time_round(call, seconds) for call in calls] for _ in range(rounds)]
    return [Latency.of(times).seconds for times in zip(*alternating, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--rounds", type=int, default=30)
    parser.add_argument("--seconds", type=float, default=0.03, help="for each model in each round")
    options = parser.parse_args()

    runpy.run_path(str(EXAMPLE))
    rows, ratios = [], []
    for threads in options.threads:
        for size in SIZES:
            custom, built_in = seconds_each(size, threads, options.rounds, options.seconds)
            ratios.append(custom / built_in)
            times = milliseconds(custom), milliseconds(built_in), f"{ratios[-1]:.2f}"
            rows.append(["×".join(map(str, size)), str(threads), *times])
    print(f"{cpu_name()}. Times are in ms.\n")
    print(markdown_table(["Rows × depth × columns", "Threads", "Custom", "Built-in", "Ratio"], rows))
    if max(ratios) > SLOWEST:
        sys.exit(f"The custom operator took up to {max(ratios):.2f} times as long as the built-in one.")


if __name__ == "__main__":
    try:
        main()
    except togi.TogiError as error:
        sys.exit(str(error))
