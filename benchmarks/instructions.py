"""Counts the instructions of one inference of each TFLite MobileNet under QEMU, and prints Markdown tables.

python benchmarks/instructions.py --models v1_224 --targets rv64gc --kernels

These are counts and not times: a vector instruction, a division and a load that misses all count as one.
"""

import argparse
import json
import math
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import corpus
import tflite

import togi
from togi.bench.report import markdown_table
from togi.remote import Job, Qemu
from togi.specs import ROUNDINGS, Rounding

MOBILENETS = [
    name for kind in ("fp32", "int8") for name in corpus.SETS[kind] if name.startswith("tflite/mobilenet")
]
SCALAR_OF = {"rv64gcv": "rv64gc"}


@dataclass(frozen=True)
class Count:
    model: str
    target: str
    multiply_adds: int
    functions: Counter[str]

    @property
    def instructions(self) -> int:
        return self.functions.total()


def multiply_adds(path: Path) -> int:
    """Those of the convolutions and dense layers as the file states them, however they are computed."""
    model = tflite.Model.GetRootAs(path.read_bytes())
    graph, codes, total = model.Subgraphs(0), tflite.BuiltinOperator, 0
    for operator in map(graph.Operators, range(graph.OperatorsLength())):
        code = model.OperatorCodes(operator.OpcodeIndex()).BuiltinCode()
        if code in (codes.CONV_2D, codes.DEPTHWISE_CONV_2D, codes.FULLY_CONNECTED):
            weights = graph.Tensors(operator.Inputs(1)).ShapeAsNumpy().tolist()
            *positions, _channels = graph.Tensors(operator.Outputs(0)).ShapeAsNumpy().tolist()
            total += math.prod(positions) * math.prod(weights)
    return total


def count(path: Path, target: str, rounding: Rounding | None) -> Count:
    print(f"{path.stem} on {target}", file=sys.stderr)
    qemu = Qemu()
    _, functions = qemu.count(Job(path, qemu.target(target), rounding), corpus.example_inputs(path))
    return Count(path.stem, target, multiply_adds(path), functions)


def summaries(counts: list[Count]) -> list[dict]:
    totals = {(c.model, c.target): c.instructions for c in counts}

    def ratio(count: Count, model: str, target: str | None) -> float | None:
        other = (model, target)
        return (
            count.instructions / totals[other]
            if other in totals.keys() - {(count.model, count.target)}
            else None
        )

    return [
        {
            "model": c.model,
            "target": c.target,
            "instructions": c.instructions,
            "multiply_adds": c.multiply_adds,
            "per_multiply_add": c.instructions / c.multiply_adds,
            "over_fp32": ratio(c, c.model.replace("int8", "fp32"), c.target),
            "over_scalar": ratio(c, c.model, SCALAR_OF.get(c.target)),
        }
        for c in counts
    ]


def summary_table(counts: list[Count]) -> str:
    rows = [
        [row["model"], row["target"], f"{row['instructions']:,}"]
        + [f"{row[key]:.3f}" if row[key] else "" for key in ("per_multiply_add", "over_fp32", "over_scalar")]
        for row in summaries(counts)
    ]
    headings = ["Model", "Target", "Instructions", "Per multiply-add", "INT8 / FP32", "RVV / scalar"]
    return markdown_table(headings, rows)


def function_table(count: Count) -> str:
    rows = [[name, f"{n:,}", f"{n / count.instructions:.1%}"] for name, n in count.functions.most_common()]
    return markdown_table([f"{count.model} on {count.target}", "Instructions", "Share"], rows)


def find_models(wanted: list[str], folder: Path) -> list[Path]:
    paths = []
    for word in wanted:
        matches = [Path(word)] if Path(word).is_file() else [folder / m for m in MOBILENETS if word in m]
        if not matches:
            raise togi.TogiError(f"{word!r} is neither a file nor part of a MobileNet's name.")
        paths += matches
    if missing := [path for path in paths if not path.exists()]:
        raise togi.TogiError(f"'{missing[0]}' is missing. Say where the models are with --models-dir.")
    return list(dict.fromkeys(paths))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--models", nargs="+", default=MOBILENETS, help="TFLite files, or parts of names")
    parser.add_argument("--targets", nargs="+", default=["rv64gc", "rv64gcv", "aarch64"])
    parser.add_argument("--rounding", choices=ROUNDINGS)
    parser.add_argument("--models-dir", type=Path, default=corpus.DEFAULT_FOLDER)
    parser.add_argument("--kernels", action="store_true", help="break each count down by generated function")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()

    paths = find_models(options.models, options.models_dir)
    counts = [count(path, target, options.rounding) for target in options.targets for path in paths]
    if options.json:
        details = [{"functions": dict(c.functions.most_common())} if options.kernels else {} for c in counts]
        print(
            json.dumps([row | more for row, more in zip(summaries(counts), details, strict=True)], indent=2)
        )
    else:
        print(*map(function_table, counts if options.kernels else ()), summary_table(counts), sep="\n\n")


if __name__ == "__main__":
    try:
        main()
    except togi.TogiError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
