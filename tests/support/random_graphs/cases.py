"""What a seed stands for, which is a network and a way to compile it, and the check of one such case."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from unittest import mock

import numpy as np

from support.drawing import Draw
from support.embedded import run_embedded
from support.emulation import EMULATORS, compiled, run_emulated
from support.kernels import INTEGER_TARGETS, compile_finely, run_fenced
from support.random_graphs.layers import draw_network
from support.random_graphs.network import Network
from support.random_graphs.oracle import EXACT, Oracle
from support.random_graphs.quantizing import Quantization
from togi import host
from togi.compiler import suited_target
from togi.frontends import read_model
from togi.graph import Request, evaluate_model, generalize, with_integer_operators
from togi.plan import Choices, NestKernel, make_plan
from togi.schedule import default_schedule, schedule_key
from togi.targets import resolve_target
from togi.tune.sketches import RULES
from togi.tune.space import Space
from togi.tune.tasks import Task

_WITH_AVX = [t for t in [resolve_target("x86-64+avx")] if t.features <= host.cpu_features()]
_HOST_TARGETS = {target.name: target for target in (*INTEGER_TARGETS, *_WITH_AVX)}
_EMULATED_SHARE = 0.04
# Of a tile. Most are small, since the time to compile grows with them.
_MOST_TERMS = 2, 3, 4, 4, 6, 6, 8, 12, 24, math.inf


@dataclass(frozen=True)
class Case:
    seed: int
    network: Network
    """In float."""
    quantization: Quantization | None
    rounding: str
    target: str
    core: dict
    """Changes to the target's. With small caches, small tensors are blocked and chained as large ones are."""
    ram_limit: float | None
    """If there is one, the plan is an export's, with the inputs and the outputs in its arena."""
    random_answers: bool
    random_schedules: bool

    def final_network(self):
        return self.quantization.apply(self.network) if self.quantization else self.network

    def oracle(self):
        plain = self.quantization.spelled_out().apply(self.network) if self.quantization else self.network
        return Oracle(self.final_network(), plain, self.rounding)


def draw_case(seed, emulated_share=_EMULATED_SHARE):
    network, random = draw_network(seed), Random(seed)
    form = random.choice([None] * 9 + ["qdq"] * 6 + ["qlinear"] * 3 + ["weights", "dynamic"])
    dtypes = [(np.uint8,), (np.int8,)]
    dtypes = dtypes * 5 + [(np.int16,), (np.uint8, np.int8, np.uint16)] if form == "qdq" else dtypes
    emulated = random.random() < emulated_share
    is_fixed = all(isinstance(n, int) for x in network.inputs for n in x.shape)
    small_caches = {"l1_bytes": 1 << 10, "l2_bytes": 16 << 10}
    return Case(
        seed,
        network,
        form and Quantization(form, random.choice(dtypes), seed),
        rounding="reference" if form in ("qdq", "qlinear") and random.random() < 0.2 else "fast",
        # `choices` takes one draw however many targets this CPU runs, so the rest is the same everywhere.
        target=random.choices(list(EMULATORS if emulated else _HOST_TARGETS))[0],
        core={}
        if emulated
        else random.choice([{}, small_caches]) | {"integer_multipliers": random.randint(1, 2)},
        ram_limit=random.choice([math.inf, 0])
        if is_fixed and not emulated and random.random() < 0.15
        else None,
        random_answers=random.random() < 0.85,
        random_schedules=random.random() < 0.9,
    )


def check(case):
    """Raises unless togi's outputs are right in every call. Returns words for what the case has reached."""
    network, oracle = case.final_network(), case.oracle()
    reached = {case.target, case.quantization.form if case.quantization else "float"}
    model = read_model(network.model())
    for feeds, outputs in _run(case, model, network, reached):
        if not oracle.is_plainly_right(feeds, outputs):
            reached.add("shaken")
            oracle.assert_within_rounding(feeds, outputs)
            _assert_exact_if_integer(model, feeds, outputs, case.rounding)
    return reached


def _assert_exact_if_integer(model, feeds, outputs, rounding):
    """Shaking lets some codes be a step off. Integer operators must give the evaluator's very bits."""
    nodes = with_integer_operators(model, rounding).graph
    if all(node.domain == "togi" or node.op_type in EXACT for node in nodes):
        for found, (name, wanted) in zip(
            outputs, evaluate_model(model, feeds, rounding).items(), strict=True
        ):
            assert np.array_equal(found, wanted), f"'{name}' is not what the evaluator gives"


def _run(case, model, network, reached):
    """Each call's feeds and outputs. As in a `Model`, a compile serves all the calls that it can."""
    free = {x.name: tuple(n if isinstance(n, str) else None for n in x.shape) for x in network.inputs}
    waiting = network.calls
    while waiting:
        request = Request({name: x.shape for name, x in waiting[0].items()}, free, waiting[0])
        program = generalize(model, request, case.rounding).program
        serves, run = _compile(case, program, reached)
        calls = [[feeds[tensor.name] for tensor in program.inputs] for feeds in waiting]
        served = [number for number, inputs in enumerate(calls) if serves(inputs)]
        assert 0 in served, "the code does not serve the call that it was compiled for"
        reached.update(["several shapes"] * (len(served) > 1 and bool(program.dimensions)))
        for number in served:
            yield waiting[number], run(calls[number])
        waiting = [feeds for number, feeds in enumerate(waiting) if number not in served]


def _compile(case, program, reached):
    """Two functions of a call's inputs: whether the code serves them, and its outputs."""
    target = _HOST_TARGETS.get(case.target) or resolve_target(case.target)
    target = suited_target(program, replace(target, core=replace(target.core, **case.core)))
    choices = _RandomChoices(case.seed) if case.random_answers else Choices()
    scheduler = _RandomScheduler(case.seed) if case.random_schedules else default_schedule
    plan = make_plan(program, target, case.ram_limit is not None, case.ram_limit, choices)
    reached.update(_features(plan, choices))
    if plan.embedding:
        return lambda _: True, lambda inputs: run_embedded(program, plan, target, inputs, scheduler)
    with mock.patch("togi.compiler.make_plan", return_value=plan):
        if case.target in EMULATORS:
            artifact, functions = compiled(program, target, scheduler)
        else:
            artifact = compile_finely(program, target, scheduler)

    def run(inputs):
        if case.target not in EMULATORS:
            return run_fenced(artifact, inputs)
        with TemporaryDirectory() as folder:
            return run_emulated([(artifact, functions, inputs)], case.target, Path(folder))[0]

    return lambda inputs: artifact.coverage.unmet_condition(inputs) is None, run


def _features(plan, choices):
    yield from {question.answer for question in choices.questions.values()} - {"direct", "stored", "chained"}
    if plan.embedding:
        yield "embedded"
    for kernel in plan.kernels:
        if not isinstance(kernel, NestKernel):
            yield "routine"
        elif kernel.blocking or kernel.windows:
            yield "block" if kernel.blocking else "chain"


class _RandomChoices(Choices):
    """As with tuning records, an answer follows from its key. It thus stays when the network shrinks."""

    def __init__(self, seed):
        super().__init__()
        self._seed = seed

    def pick(self, key, options, default, subjects):
        has_free_sides = any(tensor.symbols for tensor in subjects)
        # F(4, 3) has a copy of its code for each border and tail, and so takes seconds to compile.
        odds = {"direct": 1, "stored": 1, "winograd4": 0.1 if has_free_sides else 1}
        (answer,) = Random(f"{self._seed} {key}").choices(options, [odds.get(name, 3) for name in options])
        return super().pick(key, options, answer, subjects)


@dataclass(frozen=True)
class _RandomScheduler:
    """One of the tuner's schedules, or any legal one, since a record or a user's rule may give that."""

    seed: int

    def __call__(self, nest, target):
        random = Random(f"{self.seed} {(key := schedule_key(nest, target))}")
        if random.random() < (0.05 if nest.unrolled else 0.3):
            return Draw(random.getrandbits(32)).schedule(nest, target)
        default = default_schedule(nest, target)
        space = Space(Task(key, nest, target, default, {}, cold=False), RULES)
        genes = space.sample(random)
        for _ in range(random.randint(0, 2)):
            genes = space.mutate(genes, random)
        sizes, most = dict(genes.sizes), random.choice(_MOST_TERMS)
        while math.prod(sizes.values()) > most:
            axis = random.choice([axis for axis, size in sizes.items() if size > 1])
            sizes[axis] = (sizes[axis] + 1) // 2
        return space.schedule_of(replace(genes, sizes=sizes)) or default
