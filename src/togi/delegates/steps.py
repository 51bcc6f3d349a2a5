"""Compiles a partition's segments, and falls back to the CPU for a subgraph whose delegate fails."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import onnx_ir as ir

from togi.cpu_models import compile_source
from togi.delegates.failures import cause_of, report_failure
from togi.delegates.interface import DelegateError, Runner
from togi.delegates.partition import Partition, Segment, Subgraph
from togi.delegates.policy import Policy
from togi.delegates.reports.placement import report_placement
from togi.delegates.reports.watching import watched
from togi.errors import InputError, UnsupportedError
from togi.hosted.signature import spec_of
from togi.hosted.steps import Block, DelegatedStep, NativeSegment, Step
from togi.model import Model
from togi.runtime.cache import CacheChoice
from togi.runtime.forks import ProcessLock
from togi.specialization.shapes import format_shape
from togi.specs import Array, Rounding


@dataclass(frozen=True)
class CpuOptions:
    """As `togi.compile` takes them."""

    target: str = "native"
    threads: int | None = None
    shapes: Mapping[str, Sequence[int]] = field(default_factory=dict)
    rounding: Rounding | None = None
    cache: CacheChoice = True

    def compile(self, segment: Segment, lazily: bool = False) -> Model:
        return compile_source(
            segment.model, self.target, self.threads, None, self.rounding, self.cache, lazily
        )


def compile_partition(partition: Partition, policy: Policy, cpu: CpuOptions, lazily: bool = False) -> Block:
    """`lazily` is for the CPU's segments, as in `compile_source`."""

    def report() -> None:
        report_placement(partition.placements, partition.subgraphs, policy)

    steps: list[Step] = []
    for each in partition.segments:
        if isinstance(each, Subgraph):
            runner = SubgraphRunner(each, policy, cpu, on_failure=report)
            steps.append(DelegatedStep(each.number, each.inputs, each.outputs, runner))
        else:
            steps.append(NativeSegment(each.nodes, each.inputs, cpu.compile(each, lazily)))
    report()
    outputs = tuple(spec.name for spec in partition.outputs)
    return Block(partition.inputs, partition.constants, tuple(steps), outputs)


class SubgraphRunner:
    """Any thread may call it."""

    def __init__(
        self, subgraph: Subgraph, policy: Policy, cpu: CpuOptions, on_failure: Callable[[], None]
    ) -> None:
        self._subgraph, self._policy, self._cpu, self._on_failure = subgraph, policy, cpu, on_failure
        self._expected = [
            (spec_of(value, "Output"), value.shape is not None)
            for value in (
                ir.serde.deserialize_value_info_proto(info, None) for info in subgraph.model.graph.output
            )
        ]
        self._cpu_model: Model | None = None
        self._lock = ProcessLock()
        self._runner: Runner | None = None
        try:
            self._runner = self._compile()
        except Exception as error:
            if not policy.strict:
                self._check_cpu_can_take_over("compile", error)
            self._give_up("compile", error)

    def __call__(self, inputs: Sequence[Array]) -> Sequence[Array]:
        with self._lock():
            if self._runner is not None:
                try:
                    return self._checked(self._runner(inputs))
                except InputError:
                    raise
                except Exception as error:
                    self._check_cpu_can_take_over("run", error)
                    # If the CPU rejects these inputs too, the fault is theirs, and the delegate stays.
                    outputs = self._on_cpu()(inputs)
                    self._give_up("run", error)
                    return outputs
        return self._on_cpu()(inputs)

    def _compile(self) -> Runner:
        options = replace(
            self._policy.options,
            threads=self._cpu.threads,
            rounding=self._cpu.rounding or "fast",
            cache=bool(self._cpu.cache),
        )
        runner = self._subgraph.delegate.compile(self._subgraph.model, options)
        return watched(runner, self._subgraph, self._policy, self._on_cpu)

    def _on_cpu(self) -> Runner:
        model = self._cpu_model = self._cpu_model or self._cpu.compile(self._subgraph)
        return lambda inputs: list(model.run(dict(zip(self._subgraph.inputs, inputs, strict=True))).values())

    def _checked(self, outputs: Sequence[Array]) -> list[Array]:
        arrays = [np.asarray(output) for output in outputs]
        if len(arrays) != len(self._expected):
            raise DelegateError(f"it gave {len(arrays)} output(s), and not {len(self._expected)}")
        for array, (spec, is_shaped) in zip(arrays, self._expected, strict=True):
            shape = spec.shape if is_shaped else array.shape
            if (array.dtype, array.shape) != (spec.dtype, shape):
                raise DelegateError(
                    f"it gave {array.dtype}{format_shape(array.shape)} for '{spec.name}', "
                    f"which is {spec.dtype}{format_shape(shape)}"
                )
        return arrays

    def _check_cpu_can_take_over(self, action: str, error: Exception) -> None:
        try:
            self._on_cpu()
        except UnsupportedError as refusal:
            failure = self._failure(action, error)
            raise DelegateError(f"The delegate {failure}. The CPU cannot take over. {refusal}") from error

    def _give_up(self, action: str, error: Exception) -> None:
        report_failure(failure := self._failure(action, error), error, self._policy.strict)
        self._runner, self._subgraph.failure = None, failure
        self._on_failure()

    def _failure(self, action: str, error: Exception) -> str:
        subgraph = self._subgraph
        return f"{subgraph.delegate.name} failed to {action} subgraph {subgraph.number}: {cause_of(error)}"
