"""Races a sentence encoder against the peers, with its dimensions pinned and with them free.

The model comes from the Hugging Face hub. Compile times are taken in a fresh process with no cache.
"""

import argparse
import multiprocessing
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import togi
from togi import hub
from togi.bench.engines import PEERS, TOGI_FREE, Workload
from togi.bench.race import race
from togi.bench.report import markdown_table, milliseconds
from togi.host import cpu_name

MODELS = [f"hf:Xenova/all-MiniLM-L6-v2/onnx/{name}.onnx" for name in ("model", "model_quantized")]
NEW_SHAPES = [(1 + number % 4, 3 + 3 * number) for number in range(40)]


def sentences(batch: int, tokens: int) -> dict[str, np.ndarray]:
    ids = np.random.default_rng(0).integers(1000, 20000, (batch, tokens))
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}


def race_row(path: Path, threads: int, options: argparse.Namespace) -> list[str]:
    print(f"{path.name}, threads: {threads}", file=sys.stderr)
    work = Workload(path, sentences(1, options.tokens), threads)
    peers = [peer for peer in PEERS if peer.name != "LiteRT"]
    result = race(work, rounds=options.rounds, seconds=options.seconds, peers=[TOGI_FREE, *peers])
    for name, reason in result.left_out.items():
        print(f"  {name} is left out: {reason}", file=sys.stderr)
    times = {peer.name: peer.latency.seconds for peer in result.peers}
    ours = result.latency.seconds, times.pop(TOGI_FREE.name)
    return [
        path.name,
        str(threads),
        *map(milliseconds, ours),
        *(milliseconds(times[peer.name]) if peer.name in times else "-" for peer in peers),
        *(f"{min(times.values()) / seconds:.2f}×" if times else "-" for seconds in ours),
    ]


def compile_row(path: Path, tokens: int) -> list[str]:
    """What a new shape adds is its first call less its second."""

    def seconds(shape: tuple[int, int]) -> float:
        inputs, start = sentences(*shape), time.perf_counter()
        model.run(inputs)
        return time.perf_counter() - start

    start = time.perf_counter()
    model = togi.compile(path, cache=False)
    seconds((1, tokens))
    cold = time.perf_counter() - start
    added = sum(seconds(shape) - seconds(shape) for shape in NEW_SHAPES)
    return [path.name, f"{cold:.1f}", f"{added:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    option = parser.add_argument
    option("models", nargs="*", default=MODELS, help="files or hf: names with BERT's three inputs")
    option("--tokens", type=int, default=128, help="default: 128")
    option("--threads", type=int, nargs="+", default=[1, 2], help="default: 1 2")
    option("--rounds", type=int, default=40, help="default: 40")
    option("--seconds", type=float, default=0.04, help="for each engine in each round; default: 0.04")
    options = parser.parse_args()
    paths = [Path(hub.resolve(model)) for model in options.models]

    print(f"{cpu_name()}, {options.tokens} tokens, {options.rounds} rounds of {options.seconds} s, in ms.\n")
    headings = [
        "Model",
        "Threads",
        "togi, pinned",
        TOGI_FREE.name,
        "ONNX Runtime",
        "OpenVINO",
        "Pinned",
        "Free",
    ]
    print(markdown_table(headings, [race_row(p, n, options) for p in paths for n in options.threads]), "\n")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as fresh:
        rows = [fresh.submit(compile_row, path, options.tokens).result() for path in paths]
    print(markdown_table(["Model", "Cold compile and first call (s)", "40 new shapes add (s)"], rows))


if __name__ == "__main__":
    main()
