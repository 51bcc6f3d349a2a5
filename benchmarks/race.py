"""Races togi against ONNX Runtime, LiteRT and OpenVINO on a set of models, and prints a Markdown table.

python benchmarks/race.py --set fp32
python benchmarks/race.py --quick --threads 1 --models v2_224_fp32.onnx
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import corpus

import togi
from togi.bench.engines import PEERS, Workload
from togi.bench.race import RaceResult, race
from togi.bench.report import markdown_table, milliseconds, race_as_json
from togi.cli.models import open_program, settled_artifact
from togi.host import cpu_name
from togi.seeded import seeded_inputs
from togi.specs import Array


class Entry(NamedTuple):
    model: str
    threads: int
    result: RaceResult


class Summary(NamedTuple):
    threads: int
    models: int
    geometric_mean: float
    minimum: float


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    option = parser.add_argument
    option("--set", choices=corpus.SETS, default="fp32")
    option("--models", nargs="+", metavar="MODEL", help="files, or parts of the names in the set")
    option("--models-dir", type=Path, default=corpus.DEFAULT_FOLDER, help="default: ../shared/models")
    option("--threads", type=positive_int, nargs="+", default=[1, 2], help="default: 1 2")
    option("--target", default="native", help="for togi; the peers use all that the CPU has")
    option("--rounds", type=positive_int, help="default: 40")
    option("--seconds", type=float, help="for each engine in each round; default: 0.04")
    option("--quick", action="store_true", help="10 rounds")
    option("--tune", metavar="BUDGET", help="first run `togi tune` on each model; by default none is tuned")
    option("--json", action="store_true", help="print JSON instead of a table")
    parser.set_defaults(rounds=10 if parser.parse_args().quick else 40, seconds=0.04)
    return parser.parse_args()


def positive_int(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def choose_models(options: argparse.Namespace) -> list[Path]:
    members = [options.models_dir / name for name in corpus.SETS[options.set]]
    chosen = [] if options.models else members
    for wanted in options.models or ():
        matches = [Path(wanted)] if Path(wanted).is_file() else [p for p in members if wanted in p.name]
        if not matches:
            raise togi.TogiError(f"'{wanted}' is neither a file nor part of a name in the {options.set} set.")
        chosen += matches
    for path in chosen:
        if not path.is_file():
            raise togi.TogiError(f"{path} is missing. Give the folder of the models with --models-dir.")
    return list(dict.fromkeys(chosen))


def tune(path: Path, inputs: Mapping[str, Array], options: argparse.Namespace) -> None:
    shapes = (f"--shapes={name}={'x'.join(map(str, array.shape))}" for name, array in inputs.items())
    flags = f"--budget={options.tune}", f"--target={options.target}", f"--threads={max(options.threads)}"
    command = [sys.executable, "-m", "togi", "tune", path, *flags, *shapes]
    if subprocess.run(command, stdout=sys.stderr).returncode:
        raise togi.TogiError("Tuning failed.")


def race_model(original: Path, options: argparse.Namespace) -> Iterator[Entry]:
    with tempfile.TemporaryDirectory() as scratch:
        path = corpus.with_weights(original, Path(scratch))
        os.environ["TOGI_RECORDS"] = str(Path(scratch, "tuning.jsonl"))
        artifact = settled_artifact(open_program(path, options.target, shapes=None, cache=True))
        inputs = seeded_inputs(artifact.inputs)
        if options.tune:
            tune(path, inputs, options)
        for threads in options.threads:
            print(f"{path.name}, threads: {threads}", file=sys.stderr)
            work = Workload(path, inputs, threads, options.target)
            result = race(work, rounds=options.rounds, seconds=options.seconds)
            for peer, reason in result.left_out.items():
                print(f"  {peer} is left out: {reason}", file=sys.stderr)
            yield Entry(path.name, threads, result)


def summarise(entries: Sequence[Entry]) -> Iterator[Summary]:
    for threads in sorted({entry.threads for entry in entries}):
        speedups = [e.result.speedup for e in entries if e.threads == threads and e.result.speedup]
        if speedups:
            yield Summary(threads, len(speedups), statistics.geometric_mean(speedups), min(speedups))


def table_row(entry: Entry) -> list[str]:
    result, fastest = entry.result, entry.result.fastest_peer
    times = {peer.name: milliseconds(peer.latency.seconds) for peer in result.peers}
    return [
        entry.model,
        str(entry.threads),
        milliseconds(result.latency.seconds),
        *(times.get(peer.name, "-") for peer in PEERS),
        *((f"{result.speedup:.2f}×", str(fastest.difference)) if fastest else ("-", "-")),
    ]


def as_markdown(entries: Sequence[Entry], options: argparse.Namespace) -> str:
    setting = (
        f"{cpu_name()}, target {options.target}, {options.rounds} rounds of {options.seconds} s. "
        f"{f'Each model was tuned for {options.tune}.' if options.tune else 'Nothing is tuned.'} "
        "Times are in ms; the speed-up and the difference in outputs are against the fastest peer."
    )
    results = markdown_table(
        ["Model", "Threads", "togi", *(peer.name for peer in PEERS), "Speed-up", "Difference"],
        (table_row(entry) for entry in sorted(entries, key=lambda entry: entry.threads)),
    )
    summary = markdown_table(
        ["Threads", "Models", "Geometric mean", "Minimum"],
        (
            [str(s.threads), str(s.models), f"{s.geometric_mean:.2f}×", f"{s.minimum:.2f}×"]
            for s in summarise(entries)
        ),
    )
    return "\n\n".join([setting, results, summary])


def as_document(entries: Sequence[Entry], options: argparse.Namespace) -> dict[str, Any]:
    return {
        "cpu": cpu_name(),
        "target": options.target,
        "tuned_for": options.tune,
        "rounds": options.rounds,
        "seconds": options.seconds,
        "races": [{"model": e.model, "threads": e.threads, **race_as_json(e.result)} for e in entries],
        "summary": [summary._asdict() for summary in summarise(entries)],
    }


def main() -> int:
    options = parse_arguments()
    try:
        models = choose_models(options)
    except togi.TogiError as error:
        print(error, file=sys.stderr)
        return 2

    entries: list[Entry] = []
    failed = False
    for path in models:
        try:
            entries += race_model(path, options)
        except togi.TogiError as error:  # minutes of other results are still worth printing
            print(f"{path.name} FAILED: {error}", file=sys.stderr)
            failed = True
    print(
        json.dumps(as_document(entries, options), indent=2) if options.json else as_markdown(entries, options)
    )
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
