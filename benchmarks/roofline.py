"""Holds each kernel of a set of models against the roofline, on one thread, and lists where most is lost.

A kernel's roof is the longer of its operations at the core's peak and its bytes at the speed at which the
core reads as much memory as the whole model uses.
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

import corpus

from togi.bench.kernels import median_profile
from togi.bench.report import markdown_table, milliseconds
from togi.cli.models import open_program, settled_artifact
from togi.codegen.peak import measure_peak, reading_probes, run_probes
from togi.host import cpu_name
from togi.runtime.engine import Engine
from togi.seeded import seeded_inputs
from togi.targets import resolve_target


def bytes_per_second(size: int) -> float:
    target = resolve_target("native")
    return run_probes(reading_probes(target, [max(size, 1 << 18)]), target)[0]


def row(path: Path, peak: float, options: argparse.Namespace) -> list[str]:
    with tempfile.TemporaryDirectory() as scratch:
        program = open_program(corpus.with_weights(path, Path(scratch)), "native", shapes=None, cache=True)
        artifact = settled_artifact(program)
    engine, inputs = Engine(artifact, 1), list(seeded_inputs(artifact.inputs).values())
    times = median_profile(lambda: engine.profile(inputs), options.seconds)
    bandwidth = bytes_per_second(artifact.weights.nbytes + artifact.arena_bytes)
    lost = Counter[str]()
    for kernel, seconds in zip(artifact.kernels, times, strict=True):
        lost[kernel.name] += max(seconds - max(kernel.operations / peak, kernel.bytes_moved / bandwidth), 0)
    total = sum(times)
    worst = ", ".join(
        f"`{name}` {seconds / total:.0%}" for name, seconds in lost.most_common(options.kernels)
    )
    return [path.name, milliseconds(total), f"{1 - lost.total() / total:.0%}", worst]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path, help="files, in place of the set")
    parser.add_argument("--set", choices=corpus.SETS, default="fp32", help="int8 also raises the peak")
    parser.add_argument("--kernels", type=int, default=1, help="how many to list for each model")
    parser.add_argument("--seconds", type=float, default=1.5, help="for each model")
    options = parser.parse_args()
    target = resolve_target("native")
    peak = measure_peak(target) * (target.dot_products[0].group if options.set == "int8" else 1)
    paths = options.models or [corpus.DEFAULT_FOLDER / name for name in corpus.SETS[options.set]]
    rows = [row(path, peak, options) for path in paths]
    print(f"{cpu_name()}, with a peak of {peak / 1e9:.0f} Gop/s.\n")
    print(markdown_table(["Model", "Time (ms)", "Of the roof", "Loses most, as a share of the time"], rows))


if __name__ == "__main__":
    main()
