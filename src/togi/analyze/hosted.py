"""Traces a model that has steps in Python, or on delegates, between its segments of generated code."""

import time
from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from togi.analyze.native import Native
from togi.analyze.profile import Edge, Kernel, Node
from togi.analyze.tasks import Task, TaskGraph
from togi.analyze.timeline import EVENT, NO_ITEM, Run
from togi.delegates.model import DelegatedModel
from togi.delegates.partition import CPU, Partition
from togi.hosted import HostedModel
from togi.hosted.steps import Block, DelegatedStep, HostStep, NativeSegment, Step, Values
from togi.model import artifact_for, program_of, running_form
from togi.specialization.draws import program_inputs


@dataclass(frozen=True)
class _Part:
    """A step that has run. A segment has one for each form in which it is compiled."""

    step: Step
    native: Native | None
    first: int
    """The number of its first kernel."""

    @property
    def kernels(self) -> range:
        return range(self.first, self.first + (len(self.native.artifact.kernels) if self.native else 1))


class Hosted:
    """A trace gives no outputs, so a segment runs twice. The clock stands still except for the traced run."""

    def __init__(self, model: HostedModel | DelegatedModel, inputs: Mapping[str, Any]) -> None:
        self._model, self._inputs = model, inputs
        self._parts: dict[Hashable, _Part] = {}
        self._threads, self._now, self._resumed = 1, 0.0, 0.0
        self._inside: list[int] = []
        """The kernels of the steps in Python that have begun and not ended, such as loops."""
        self._events: list[tuple[int, int, float, float, int]] = []
        self._dropped = 0
        self._partition = model.partition() if isinstance(model, DelegatedModel) else None
        model.rewire(self._watched)

    @property
    def natives(self) -> list[Native]:
        return [part.native for part in self._parts.values() if part.native]

    def trace(self, threads: int) -> Run:
        self._threads, self._now, self._events, self._dropped = threads, 0.0, [], 0
        self._resumed = time.perf_counter()
        self._model.run(self._inputs)
        self._pause()
        return Run(self._now, np.array(self._events, EVENT), self._dropped)

    def run_alone(self) -> None:
        for native in self.natives:
            native.run_alone()

    def graph(self, with_assembly: bool) -> TaskGraph:
        graph, segments = TaskGraph(), 0
        for part in self._parts.values():
            if part.native:
                segments += 1
                graph.append(part.native.graph(with_assembly), f"segment {segments}")
            elif isinstance(part.step, DelegatedStep):
                assert self._partition is not None
                graph.tasks.append(_delegated_task(self._partition, part.step.subgraph))
            else:
                graph.tasks.append(_host_task(cast(HostStep, part.step)))
        if self._partition:
            reasons = {each.node: each.reason for each in self._partition.placements}
            graph.tasks = [_with_reason(task, reasons) for task in graph.tasks]
        graph.edges += self._passed_values(graph)
        return graph

    def _passed_values(self, graph: TaskGraph) -> list[Edge]:
        """Within a segment, a value belongs to the kernels that name it, or failing that, to all its ends."""
        givers: dict[str, list[int]] = defaultdict(list)
        edges: dict[Edge, None] = {}
        for part in self._parts.values():
            step, kernels = part.step, {n: graph.tasks[n].kernel for n in part.kernels}
            for name in filter(None, step.inputs):
                takers = [n for n, k in kernels.items() if name in (tensor.name for tensor in k.inputs)]
                edges |= {
                    Edge(giver, taker): None for giver in givers[name] for taker in takers or [*kernels][:1]
                }
            for name in (
                (o.name for o in step.model.outputs) if isinstance(step, NativeSegment) else step.outputs
            ):
                makers = [n for n, k in kernels.items() if name in (tensor.name for tensor in k.outputs)]
                givers[name] += makers or [*kernels][-1:]
        return list(edges)

    def _watched(self, block: Block) -> Block:
        def watched(step: Step) -> Step:
            if isinstance(step, NativeSegment) and isinstance(
                inner := running_form(step.model)[0], HostedModel
            ):
                inner.rewire(self._watched)  # What delegates leave to the CPU may have steps of its own.
                return step
            if isinstance(step, HostStep):
                step = replace(step, bodies={name: self._watched(body) for name, body in step.bodies.items()})
            return cast(Step, _Watched(self, step))

        return replace(block, steps=tuple(map(watched, block.steps)))

    def run_step(self, step: Step, values: Values) -> None:
        self._pause()
        if isinstance(step, NativeSegment):
            self._run_segment(step, values)
        else:
            self._inside.append(self._part(id(step), step, None).first)
            self._resumed = time.perf_counter()
            step.run(values)
            self._pause()
            self._inside.pop()
        self._resumed = time.perf_counter()

    def _run_segment(self, step: NativeSegment, values: Values) -> None:
        program = program_of(step.model)
        inputs = program_inputs(program.inputs, {name: values[name] for name in step.inputs})
        artifact = artifact_for(step.model, inputs)
        key = id(step), artifact.code
        part = self._parts.get(key) or self._part(key, step, Native(program, artifact, inputs))
        assert part.native is not None
        engine = part.native.engine(self._threads)
        values.update(zip((spec.name for spec in program.outputs), engine.run(inputs), strict=True))
        trace, now = engine.trace(inputs), self._now
        events = trace.events.tolist()
        self._events += [(part.first + n, thread, now + a, now + b, NO_ITEM) for n, thread, a, b in events]
        self._now, self._dropped = now + trace.seconds, self._dropped + trace.dropped

    def _part(self, key: Hashable, step: Step, native: Native | None) -> _Part:
        first = next(reversed(self._parts.values())).kernels.stop if self._parts else 0
        return self._parts.setdefault(key, _Part(step, native, first))

    def _pause(self) -> None:
        start, self._now = self._now, self._now + time.perf_counter() - self._resumed
        if self._inside:
            self._events.append((self._inside[-1], 0, start, self._now, NO_ITEM))


@dataclass(frozen=True)
class _Watched:
    watcher: Hosted
    step: Step

    def run(self, values: Values) -> None:
        self.watcher.run_step(self.step, values)


def _delegated_task(partition: Partition, number: int) -> Task:
    subgraph = partition.subgraphs[number - 1]
    nodes = tuple(Node(each.node, each.operator) for each in partition.planned if each.subgraph == number)
    device = CPU if subgraph.failure else subgraph.delegate.name
    return Task(Kernel(f"subgraph_{number}_on_{device}", 0.0, kind="delegate", device=device, nodes=nodes))


def _with_reason(task: Task, reasons: Mapping[str, str | None]) -> Task:
    """Why its nodes are on the CPU."""
    own = dict.fromkeys(filter(None, (reasons.get(node.name) for node in task.kernel.nodes)))
    return replace(task, kernel=replace(task.kernel, reason=task.kernel.reason or "; ".join(own) or None))


def _host_task(step: HostStep) -> Task:
    name = f"{step.operator.rpartition('.')[2].lower()}_in_python"
    return Task(Kernel(name, 0.0, kind="host", reason=step.reason, nodes=(Node(step.node, step.operator),)))
