"""Whatever the search can propose is legal, is right, and can be checked and timed by itself."""

import math
from dataclasses import replace
from random import Random

import numpy as np
import pytest
from support import layers
from support.drawing import seeds
from support.graphs import model_of, node, noise
from support.kernels import INTEGER_TARGETS, TARGETS, assert_matches_evaluator, program_of
from support.quantized import Coded, codes, qdq_group, weights
from support.texts import parse
from support.tuning import AVX2, PATIENCE, convolution, products, stakes_of, subject_of, tasks_of

from togi.compiler import compile_program
from togi.plan import Buffer, Choices
from togi.runtime.engine import Engine
from togi.schedule import Schedule, default_schedule, schedule_key
from togi.schedule.legality import fault_in
from togi.tensor import evaluate
from togi.tensor.extent import evaluated
from togi.tune.features import features
from togi.tune.runners.worker import Worker
from togi.tune.sketches import RULES
from togi.tune.space import Space
from togi.tune.tasks import example


def lineage(task, random, count):
    """Schedules that were sampled, then mutated, then crossed, in turn."""
    space, schedules = Space(task, RULES), []
    for _ in range(count):
        sampled = space.sample(random)
        mutant = space.mutate(
            space.mutate(random.choice([sampled, space.genes_of(task.default)]), random), random
        )
        schedules += map(
            space.schedule_of, (sampled, mutant, space.cross(mutant, space.sample(random), random))
        )
    for schedule in (schedules := list(filter(None, schedules))):
        assert fault_in(schedule, task.nest, task.target) is None
        assert Schedule.parse(str(schedule)) == schedule
        assert all(map(math.isfinite, features(schedule, space.profile)))
    return schedules


def bred(program, target, random):
    """A schedule from the space for each task."""
    tasks = (stake.task for stake in stakes_of(program, target))
    return {task.key: random.choice(lineage(task, random, 6)) for task in tasks}


def check(program, target, draw, tolerance=0):
    schedules = bred(program, target, Random(draw.integer(0, 10**6)))

    def scheduler(nest, target):
        return schedules[schedule_key(nest, target)]

    assert_matches_evaluator(program, scheduler=scheduler, targets=[target], tolerance=tolerance)


@seeds(2, 8)
def test_drawn_graphs(draw):
    check(draw.graph(draw.integer(2, 4)), draw.one_of(TARGETS), draw)


@seeds(4, 10)
def test_drawn_convolutions(draw):
    dtype, (inputs, outputs, groups) = draw.one_of([np.float32, np.int8]), draw.grouping()
    x = draw.image(inputs, dtype)
    windows = draw.windows(x)
    filters = layers.weights(outputs, inputs // groups, *(window.size for window in windows), dtype=dtype)
    y = layers.convolution(x, outputs, windows, groups, filters)
    check(program_of(y), draw.one_of(INTEGER_TARGETS), draw)


def bottleneck():
    nodes = [
        node("Conv", "x expand", "wide"),
        node("Conv", "wide filters", "filtered", pads=[1] * 4, group=24),
        node("Conv", "filtered project"),
    ]
    constants = {"expand": noise(24, 4, 1, 1), "filters": noise(24, 1, 3, 3), "project": noise(4, 24, 1, 1)}
    return model_of(nodes, {"x": noise(1, 4, 16, 15)}, constants)


def quantised():
    operands = [Coded(codes(np.uint8, 1, 12, 9, 9), 0.05, 120), weights(codes(np.int8, 20, 12, 3, 3), 0.01)]
    return qdq_group("Conv", operands, (np.uint8, 0.9, 128), pads=[1] * 4)[0]


ATTENTION = """(float[{0}, 2, {1}, 16] x) => (float[?, 2, ?, 16] y) {{
    keys = Transpose <perm = [0, 1, 3, 2]> (x)
    scores = MatMul(x, keys)
    shares = Softmax(scores)
    y = MatMul(shares, x)
}}"""
SOFTMAX = "(float[{0}, 37] x) => (float[?, 37] y) {{ y = Softmax(x) }}"
LOOP = """(float[5, 4, 16] x) => (float[4, 16] y) {
    start = Constant <value_float = 0.5> ()
    shape = Constant <value_ints = [4, 16]> ()
    first = Expand(start, shape)
    y = Scan <num_scan_inputs = 1, body = step (float[4, 16] h, float[4, 16] row) => (float[4, 16] next) {
        mixed = Mul(h, row)
        next = Tanh(mixed)
    }> (first, x)
}"""


def has(kind):
    return lambda plan: any(getattr(kernel, kind, None) for kernel in plan.kernels)


def has_symbols(plan):
    return any(kernel.symbols for kernel in plan.kernels)


# A model, the plan's option to take wherever it is offered, and what shows that the plan is of that kind.
KINDS = {
    "chain": (bottleneck, "chained", has("windows")),
    "winograd": (
        convolution,
        "winograd",
        lambda plan: any(n.unrolled for k in plan.kernels for n in k.nests),
    ),
    "quantised": (quantised, None, lambda plan: any(n.reduction for k in plan.kernels for n in k.nests)),
    "softmax": (lambda: parse(SOFTMAX.format(50)), None, has("blocking")),
    "softmax of a free batch": (lambda: parse(SOFTMAX.format("N")), None, has("blocking")),
    "attention": (lambda: parse(ATTENTION.format(1, 21)), None, has("blocking")),
    "attention of a free length": (lambda: parse(ATTENTION.format("N", "T")), None, has("blocking")),
    "free rows": (lambda: products(24, 40, rows="N"), None, has_symbols),
    "loop": (lambda: parse(LOOP), None, has_symbols),
}
DEAR = {"chain", "winograd", "attention of a free length"}


def planned_as(kind):
    """A subject, and the answers that give it a plan of one kind."""
    model, option, is_of_the_kind = KINDS[kind]
    subject = subject_of(model())
    subject.plan(asked := Choices())
    offered = ((key, o) for key, question in asked.questions.items() for o in question.options)
    answers = {key: o for key, o in offered if option and o.startswith(option)}
    assert is_of_the_kind(subject.plan(Choices(answers)))
    return subject, answers


@pytest.fixture(scope="module")
def worker():
    yield (worker := Worker())
    worker.stop()


@pytest.mark.parametrize("kind", [pytest.param(k, marks=[pytest.mark.slow] * (k in DEAR)) for k in KINDS])
def test_bred_schedules_pass_in_a_worker_and_in_the_whole_model(kind, worker, caplog):
    (subject, answers), random = planned_as(kind), Random(0)
    for task in (stake.task for stake in stakes_of(subject.program, subject.target, answers)):
        schedule = random.choice(lineage(task, random, 4))
        image = worker.on_task("build", PATIENCE, task, schedule)
        assert worker.on_task("measure", PATIENCE, task, schedule, image) > 0
        answers[task.key] = str(schedule)
    artifact = compile_program(subject.program, subject.target, choices=Choices(answers))
    assert not caplog.records
    program = subject.program
    lengths = {symbol: symbol.example for symbol in program.dimensions}
    (expected,) = evaluate(program.outputs, dict(zip(program.inputs, subject.inputs, strict=True)), lengths)
    tolerance = 2e-5 * np.abs(expected).max() if expected.dtype.kind == "f" else 0
    np.testing.assert_allclose(Engine(artifact, 2).run(subject.inputs)[0], expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("kind", KINDS)
def test_the_values_of_symbols_keep_a_task_within_its_buffers(kind):
    subject, answers = planned_as(kind)
    for task in (stake.task for stake in stakes_of(subject.program, subject.target, answers)):
        nest = task.nest
        if nest.conditions:  # These read outside on purpose, under a guard.
            continue
        reads = [(load.tensor, load.indices[0]) for load in nest.loads if isinstance(load.tensor, Buffer)]
        for buffer, index in [(nest.output, nest.address), *reads]:
            last = {axis: axis.index * 0 + evaluated(axis.extent, task.symbols) - 1 for axis in index.axes}
            assert 0 <= evaluated(index.substitute(last).offset, task.symbols) < example(buffer.size), (
                task.key
            )


def test_the_space_is_wide_and_holds_the_default():
    (task,) = tasks_of(products(64, 96, rows=48), AVX2)
    schedules = set(lineage(task, Random(0), 100))
    assert len(schedules) > 150
    for trait in (
        lambda s: s.blocks,
        lambda s: s.prefetch,
        lambda s: s.mixed,
        lambda s: s.loops[0].axis == "i1",
    ):
        assert {bool(trait(schedule)) for schedule in schedules} == {False, True}
    space = Space(task, RULES)
    assert space.schedule_of(space.genes_of(task.default)) == default_schedule(task.nest, task.target)


def test_a_child_takes_after_both_parents():
    (task,) = tasks_of(products(64, 96, rows=48), AVX2)
    space, random = Space(task, RULES), Random(0)
    first = replace(space.genes_of(task.default), order=("i0", "i1"), prefetch=False)
    second = replace(first, order=("i1", "i0"), prefetch=True)
    children = [space.cross(first, second, random) for _ in range(40)]
    assert len({(child.order, child.prefetch) for child in children}) == 4
