"""Races the guided search against random sampling, and scores the cost model on unseen programs.

python benchmarks/search.py --save measured.json
python benchmarks/search.py --load measured.json    # scores the cost model again, and measures nothing
"""

import argparse
import itertools
import json
import statistics
import sys
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

import togi
from togi.bench.report import markdown_table, milliseconds
from togi.host import cpu_name
from togi.plan import Choices
from togi.schedule import Schedule
from togi.specialization import Specializer
from togi.targets import resolve_target
from togi.tune.cost_model import CostModel
from togi.tune.evolution import sample
from togi.tune.features import estimated_cycles
from togi.tune.referee import Referee
from togi.tune.runners import Runner, Trial
from togi.tune.runners.local import LocalRunner
from togi.tune.search import Search
from togi.tune.sketches import RULES
from togi.tune.space import Space
from togi.tune.subject import Subject
from togi.tune.tasks import Stake, Task, find_tasks

ANSOR_ACCURACY = 0.85

# The ONNX operator, the shapes of its input and of any weights, and its attributes.
OPERATORS = {
    "convolution": ("Conv", [1, 48, 56, 56], [[64, 48, 3, 3]], {"pads": [1] * 4, "strides": [2, 2]}),
    "matmul": ("MatMul", [128, 384], [[384, 384]], {}),
    "transposed": ("ConvTranspose", [1, 96, 16, 16], [[96, 48, 4, 4]], {"pads": [1] * 4, "strides": [2, 2]}),
    "dilated": ("Conv", [1, 48, 32, 32], [[48, 48, 3, 3]], {"pads": [2] * 4, "dilations": [2, 2]}),
    "3d": ("Conv", [1, 16, 8, 14, 14], [[32, 16, 3, 3, 3]], {"pads": [1] * 6}),
    "grouped": ("Conv", [1, 128, 28, 28], [[128, 16, 3, 3]], {"pads": [1] * 4, "group": 8}),
    "norm": ("ReduceL2", [1024, 1536], [], {}),
}

Ratios = dict[str, float]
"""Times over the default's, by schedule. Trials that failed are left out."""


class Measurements(NamedTuple):
    """Of one operator's dominant task."""

    key: str
    seconds: float
    trials: int
    guided: Ratios
    random: Ratios
    held_out: Ratios
    speedups: Sequence[float]
    """Of the guided winner and of the random one, measured again."""


def subject_of(name: str) -> Subject:
    operator, shape, weight_shapes, attributes = OPERATORS[name]
    random = np.random.default_rng(0)
    weights = [numpy_helper.from_array(random.standard_normal(s, np.float32), "w") for s in weight_shapes]
    node = helper.make_node(operator, ["x", *(w.name for w in weights)], ["y"], name, **attributes)
    x, y = (
        helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, s) for n, s in (("x", shape), ("y", None))
    )
    graph = helper.make_graph([node], name, [x], [y], weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)])
    return Subject.of(Specializer(model, "native", {}, cache=False), resolve_target("native"))


def stakes_of(subject: Subject, seconds: Sequence[float] | None = None) -> list[Stake]:
    plan = subject.plan(choices := Choices())
    return find_tasks(plan, choices, subject.target, seconds or [1] * len(plan.kernels))


def timed(task: Task, schedules: Sequence[Schedule], runner: Runner) -> Ratios:
    outcomes = runner.try_schedules([Trial(task, schedule) for schedule in schedules])
    return {str(s): outcome.ratio for s, outcome in zip(schedules, outcomes, strict=True) if outcome.ratio}


def speedups(task: Task, searches: Sequence[Ratios], runner: Runner, repeats: int) -> list[float]:
    """The winners take turns, so that neither a lucky trial nor the machine's drift counts."""
    best = (min(ratios, key=ratios.__getitem__, default=None) for ratios in searches)
    winners = [b if b and r[b] < 1 else str(task.default) for b, r in zip(best, searches, strict=True)]
    rounds = [timed(task, [*map(Schedule.parse, dict.fromkeys(winners))], runner) for _ in range(repeats)]
    return [1 / statistics.median(ratios[winner] for ratios in rounds) for winner in winners]


def measure(name: str, runner: Runner, options: argparse.Namespace) -> Measurements:
    print(f"Measuring {name}", file=sys.stderr)
    subject, random = subject_of(name), Random(options.seed + 1)
    seconds = Referee(subject, runner, {}, budget=0).kernel_seconds
    stake = max(stakes_of(subject, seconds), key=lambda stake: stake.seconds)
    task, search, records = stake.task, Search([stake], RULES, runner, options.seed), []
    while len(records) < options.trials and (new := search.round("")):
        records += new
    records, progress = records[: options.trials], search.tasks[task.key]
    sampled = sample(progress.space, [task.default], len(records), random)
    unseen = sample(progress.space, {*progress.ratios, *sampled}, options.held_out, random)
    searches = {r.answer: r.ratio for r in records if r.ratio}, timed(task, sampled, runner)
    gains = speedups(task, searches, runner, options.repeats)
    return Measurements(task.key, stake.seconds, len(records), *searches, timed(task, unseen, runner), gains)


def pairs_in_order(measured: Sequence[float], predicted: Sequence[float]) -> list[float]:
    """A tie in the prediction is worth what a guess is."""
    pairs = itertools.combinations(zip(measured, predicted, strict=True), 2)
    return [0.5 if x == y else float((a < b) == (x < y)) for (a, x), (b, y) in pairs]


def scores(results: Mapping[str, Measurements]) -> dict[str, list[list[float]]]:
    """Of the cost model, which learns from both searches on all operators, and of the analytic estimate."""
    model, spaces, scored = CostModel(), {}, {}
    for name, result in results.items():
        tasks = {stake.task.key: stake.task for stake in stakes_of(subject_of(name))}
        if result.key not in tasks:
            raise togi.InputError(f"The measurements of {name} are of a kernel that it no longer has.")
        spaces[name] = Space(tasks[result.key], RULES)
        for text, ratio in (*result.guided.items(), *result.random.items()):
            model.observe(spaces[name], Schedule.parse(text), ratio)
    model.train()
    for name, space in spaces.items():
        held_out = results[name].held_out
        schedules = [Schedule.parse(text) for text in held_out]
        guesses = model.predict(space, schedules), [estimated_cycles(s, space.profile) for s in schedules]
        scored[name] = [pairs_in_order([*held_out.values()], guess) for guess in guesses]
    return scored


def table(results: Mapping[str, Measurements]) -> str:
    def figures(gains: Sequence[float], pairs: Sequence[Sequence[float]]) -> list[str]:
        return [*(f"{g:.2f}×" for g in gains), *(f"{statistics.fmean(p):.3f}" if p else "" for p in pairs)]

    scored = scores(results)
    rows = [
        [name, milliseconds(result.seconds), str(result.trials), *figures(result.speedups, scored[name])]
        for name, result in results.items()
    ]
    gains = map(statistics.geometric_mean, zip(*(r.speedups for r in results.values()), strict=True))
    pairs = ([*itertools.chain(*column)] for column in zip(*scored.values(), strict=True))
    rows.append(["Geometric mean, all pairs", "", "", *figures([*gains], [*pairs])])
    headings = ["Operator", "Default (ms)", "Trials", "Guided", "Random", "Cost model", "Estimate alone"]
    return markdown_table(headings, rows)


def load(path: Path) -> tuple[str, dict[str, Measurements]]:
    try:
        saved = json.loads(path.read_bytes())
        return saved["cpu"], {name: Measurements(**fields) for name, fields in saved["operators"].items()}
    except (ValueError, KeyError, TypeError):
        raise togi.InputError(f"'{path}' was not written by --save.") from None


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--operators", nargs="+", choices=OPERATORS, default=[*OPERATORS])
    parser.add_argument("--trials", type=positive, default=48, help="for each search on each operator")
    parser.add_argument("--held-out", type=positive, default=32, help="programs of each operator to score on")
    parser.add_argument(
        "--repeats", type=positive, default=5, help="how often the winners are measured again"
    )
    parser.add_argument("--seed", type=int, default=0)
    files = parser.add_mutually_exclusive_group()
    files.add_argument("--save", type=Path, metavar="FILE")
    files.add_argument("--load", type=Path, metavar="FILE")
    options = parser.parse_args()
    cpu, results = cpu_name(), {}
    try:
        if options.load:
            cpu, results = load(options.load)
        with closing(LocalRunner(threads=1)) as runner:
            for name in () if options.load else options.operators:
                results[name] = measure(name, runner, options)
                if options.save:
                    operators = {name: result._asdict() for name, result in results.items()}
                    options.save.write_text(json.dumps({"cpu": cpu, "operators": operators}, indent=1))
        rows = table(results)
    except (togi.TogiError, OSError) as error:
        parser.error(str(error))
    print(f"{cpu}, one thread, on each operator's dominant task. Speed-ups are over the default schedule.")
    print(f"The last two columns are the shares of unseen pairs put in order. Ansor's is {ANSOR_ACCURACY}.\n")
    print(rows)


if __name__ == "__main__":
    main()
