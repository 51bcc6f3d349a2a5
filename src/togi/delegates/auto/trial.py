"""Runs a model on one delegate beside togi's CPU code. `Trial.conduct` is for a child process."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from togi.cpu_models import compile_source
from togi.delegates.agreement import disagreement
from togi.delegates.auto.verdicts import Outcome
from togi.delegates.failures import cause_of
from togi.delegates.model import DelegatedModel
from togi.delegates.policy import Policy
from togi.delegates.registry import create_delegate
from togi.delegates.steps import CpuOptions
from togi.errors import InputError, TogiError
from togi.graph.generalization import typical_length
from togi.graph.nodes import is_quantized
from togi.model import Model
from togi.seeded import seeded_inputs
from togi.specialization.source import Source
from togi.specs import Array, TensorSpec, containers_of

_SEEDS = (0, 1)  # The second shows up a delegate that keeps its first answer.
_ROUNDS, _ROUND_SECONDS, _LEAST_CALLS = 3, 0.06, 2


@dataclass(frozen=True)
class Finding:
    outcome: Outcome
    detail: str = ""
    speedup: float = 0.0


@dataclass(frozen=True)
class Trial:
    source: Source
    policy: Policy
    cpu: CpuOptions
    inputs: Sequence[Mapping[str, Array]]
    expected: Sequence[Mapping[str, Array]]
    quantized: bool
    nodes: int

    @staticmethod
    def prepare(source: Source, policy: Policy, cpu: CpuOptions, reference: Model) -> "Trial":
        """Raises `InputError` if no inputs that `reference` accepts can be made up."""
        inputs = [seeded_inputs(_with_typical_shapes(reference.inputs), seed) for seed in _SEEDS]
        expected = list(map(reference.run, inputs))
        reference.reset()
        with source.parsed() as model:
            quantized, nodes = is_quantized(model, stored_weights=False), len(model.graph)
        unwatched = Policy(
            most_subgraphs=policy.most_subgraphs,
            least_nodes=policy.least_nodes,
            options=policy.options,
            tolerance=policy.tolerance,
            strict=True,
        )
        return Trial(source, unwatched, cpu, inputs, expected, quantized, nodes)

    def conduct(self, name: str, settings: Mapping[str, object]) -> Finding | TogiError:
        """An error that it returns is no fault of the delegate's."""
        try:
            on_cpu = compile_source(self.source, **vars(self.cpu))
            on_cpu.run(self.inputs[0])
        except TogiError as error:  # such as a custom operator that only the caller's process knows
            return TogiError(str(error))
        try:
            model = DelegatedModel(self.source, [create_delegate(name, **settings)], self.policy, self.cpu)
            return self._examine(model, on_cpu)
        except Exception as error:
            return Finding(Outcome.FAILED, cause_of(error.__cause__ or error))

    def _examine(self, model: DelegatedModel, on_cpu: Model) -> Finding:
        if fault := self._first_fault(model):
            return Finding(Outcome.WRONG, fault)
        if not model.partition().subgraphs:
            return Finding(Outcome.UNUSED, "it would run no part of the model")
        calls = [partial(each.run, self.inputs[0]) for each in (on_cpu, model)]
        # In turns, and by the best call of each, so that other work on the machine counts for little.
        rounds = [list(map(_best_time, calls)) for _ in range(_ROUNDS)]
        cpu_seconds, seconds = map(min, zip(*rounds, strict=True))
        if fault := self._first_fault(model):
            return Finding(Outcome.WRONG, f"after some calls, {fault}")
        return Finding(Outcome.CORRECT, speedup=cpu_seconds / seconds)

    def _first_fault(self, model: Model) -> str | None:
        model.reset()
        results = list(map(model.run, self.inputs))  # all first, so that one may not overwrite another
        judge = partial(disagreement, tolerance=self.policy.tolerance, quantized=self.quantized)
        return next(filter(None, map(judge, results, self.expected)), None)


def _with_typical_shapes(specs: Sequence[TensorSpec]) -> list[TensorSpec]:
    lengths: dict[object, int] = {}
    fixed = []
    for spec in specs:
        if containers_of(spec) or spec.dtype.kind not in "biuf":
            raise InputError(f"Input '{spec.name}' is not a tensor of numbers.")
        free = [not isinstance(extent, int) for extent in spec.shape]
        shape = tuple(
            lengths.setdefault(extent or (spec.name, axis), typical_length(free, axis))
            if free[axis]
            else extent
            for axis, extent in enumerate(spec.shape)
        )
        fixed.append(replace(spec, shape=shape))
    return fixed


def _best_time(call: Callable[[], object]) -> float:
    times: list[float] = []
    deadline = time.perf_counter() + _ROUND_SECONDS
    while (start := time.perf_counter()) < deadline or len(times) < _LEAST_CALLS:
        call()
        times.append(time.perf_counter() - start)
    return min(times)
