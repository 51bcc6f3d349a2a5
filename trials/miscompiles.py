"""Compiles random graphs in random ways, and compares each with ONNX Runtime. See docs/reliability.md.

python trials/miscompiles.py run 0 10000 --log graphs.jsonl    # goes on from what the log holds
python trials/miscompiles.py shrink 1234 --save small.onnx
"""

import argparse
import json
import sys
from collections import Counter
from dataclasses import asdict
from pathlib import Path

import onnx

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.random_graphs.cases import draw_case
from support.random_graphs.isolation import Checker
from support.random_graphs.shrinking import shrink


def run(arguments):
    """Seeds that have passed are skipped, and those that have failed are tried again."""
    lines = arguments.log.read_text().splitlines() if arguments.log.exists() else []
    records = {record["seed"]: record for record in map(json.loads, lines)}
    seeds = range(arguments.start, arguments.stop)
    with Checker() as checker, arguments.log.open("a", buffering=1) as log:
        for seed in seeds:
            if seed not in records or records[seed]["fault"]:
                records[seed] = {"seed": seed, **asdict(checker.outcome(seed))}
                log.write(json.dumps(records[seed]) + "\n")
                if fault := records[seed]["fault"]:
                    print(f"seed {seed}: {fault}", flush=True)
    return report([records[seed] for seed in seeds])


def report(records):
    failed = [record["seed"] for record in records if record["fault"]]
    nodes, seconds = (sum(record[field] for record in records) for field in ("nodes", "seconds"))
    print(
        f"{len(records)} graphs of {nodes} nodes in {seconds:.0f} s of CPU time; failed: {failed or 'none'}"
    )
    for feature, count in Counter(word for record in records for word in record["reached"]).most_common():
        print(f"{count:7} {feature}")
    return bool(failed)


def shrink_seed(arguments):
    case = draw_case(arguments.seed)
    with Checker() as checker:
        if checker.outcome(case).fault:
            case = shrink(case, lambda smaller: checker.outcome(smaller).fault)
        fault = checker.outcome(case).fault
    model = case.final_network().model()
    print(onnx.printer.to_text(model.graph))
    print({name: value for name, value in vars(case).items() if name != "network"})
    print(fault or "It passes.")
    if arguments.save:
        onnx.save(model, arguments.save)
    return bool(fault)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(required=True)
    running = commands.add_parser("run", help="check the seeds from START up to STOP")
    running.add_argument("start", type=int)
    running.add_argument("stop", type=int)
    running.add_argument("--log", type=Path, required=True, help="a line of JSON for each seed")
    running.set_defaults(command=run)
    shrinking = commands.add_parser("shrink", help="replay one seed, and print its smallest failing form")
    shrinking.add_argument("seed", type=int)
    shrinking.add_argument("--save", type=Path, help="where to write the model")
    shrinking.set_defaults(command=shrink_seed)
    arguments = parser.parse_args()
    return arguments.command(arguments)


if __name__ == "__main__":
    sys.exit(main())
