"""Profiles a flow graph. Its nodes are the kernels, and a run takes all the frames through it."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from togi.analyze.analysis import events_to_show, timed_kernels
from togi.analyze.critical_path import sources_of
from togi.analyze.findings import Evidence, find_in_flow
from togi.analyze.machine import this_machine
from togi.analyze.profile import Edge, Kernel, Node, Profile, Tensor
from togi.analyze.projection import project
from togi.analyze.rounds import check_seconds, record
from togi.analyze.simulation import Job, longest_path, makespan
from togi.analyze.tasks import Task, TaskGraph
from togi.analyze.timeline import EVENT, Run, typical_run
from togi.analyze.units import counted
from togi.errors import InputError
from togi.flow import Flow, Trace
from togi.flow.results import Span, TracedNode
from togi.model import Model
from togi.specialization.shapes import example_shape
from togi.specs import TensorSpec
from togi.targets import resolve_target

_log = logging.getLogger(__name__)


def profile_flow(
    flow: Flow,
    frames: Iterable[Any],
    *,
    threads: int | None = None,
    in_flight: int | None = None,
    seconds: float = 2.0,
) -> Profile:
    """Takes the frames through a flow several times, and analyses a typical run.

    Args:
        flow: Its nodes are called anew in each run, with whatever effects they have.
        frames: A finite number. The projection needs several for each core.
        threads: As for `Flow.run`, and so is `in_flight`.
        seconds: About how long to run it.

    Raises:
        TogiError: The flow is wired wrongly, or no frame gets through it.
    """
    check_seconds(seconds)
    if isinstance(frames, Iterable) and not isinstance(frames, str | bytes | Mapping):
        frames = list(frames)  # Anything else is for the flow to refuse.
    _log.info("Tracing the flow")
    first = flow.trace(frames, threads=threads, in_flight=in_flight)
    notes = _failure_notes(first)
    traces: dict[Run, Trace] = {}

    def trace(count: int) -> Run:
        traced = flow.trace(frames, threads=count, in_flight=in_flight)
        traces[run := _run(traced)] = traced
        return run

    recording, graph = record(trace, first.threads, seconds), _graph(first)
    count = len(graph.tasks)
    shown, single = typical_run(recording.together, count), typical_run(recording.alone, count)
    serial, calls = single.busy_seconds(count).tolist(), shown.counts(count).tolist()
    kernels = timed_kernels(graph, shown, recording.together, serial, calls)
    sources = sources_of(graph.edges)
    per_frame = [Job(k.busy_seconds / first.frames, (*sources[n],)) for n, k in enumerate(kernels)]
    path = longest_path(per_frame)
    machine = this_machine(resolve_target("native"))
    seconds_on = partial(
        _simulate, traces[single], single.idle_seconds, in_flight, first.in_flight // first.threads
    )
    events, event_notes = events_to_show(shown)
    return Profile(
        name="flow",
        total_seconds=shown.seconds,
        threads=first.threads,
        machine=machine,
        kernels=tuple(kernels),
        edges=tuple(graph.edges),
        critical_path=tuple(kernels[number].name for number in path),
        critical_seconds=sum(per_frame[number].seconds for number in path),
        findings=find_in_flow(Evidence.of(kernels, graph.edges, machine, recording)),
        projections=project(seconds_on, {1: single.seconds, first.threads: shown.seconds}),
        assumptions=_assumptions(first, in_flight),
        events=events,
        buffers=(),
        arena_bytes=0,
        assembly={},
        subject="flow",
        runs=len(recording.together),
        items=first.frames,
        notes=(
            *notes,
            *event_notes,
            "The critical path is one frame's. Profile a model alone to see its kernels.",
        ),
    )


def _failure_notes(trace: Trace) -> list[str]:
    if not trace.frames:
        raise InputError("A flow needs at least one frame to be profiled.")
    if not trace.failures:
        return []
    first = trace.failures[0]
    cause = f"'{first.failed_node}' raised {type(first.error).__name__}: {first.error}"
    if len(trace.failures) == trace.frames:
        raise InputError(f"No frame got through the flow. For the first, {cause}") from first.error
    return [f"{len(trace.failures)} of {trace.frames} frames failed. For frame {first.index}, {cause}"]


def _graph(trace: Trace) -> TaskGraph:
    numbers = {node.name: number for number, node in enumerate(trace.nodes)}
    edges = [Edge(numbers[source], numbers[node.name]) for node in trace.nodes for source in node.sources]
    return TaskGraph([Task(_kernel(node, trace.threads)) for node in trace.nodes], edges)


def _kernel(node: TracedNode, threads: int) -> Kernel:
    def tensors(specs: Sequence[TensorSpec]) -> tuple[Tensor, ...]:
        return tuple(Tensor(spec.name, spec.dtype.name, example_shape(spec)) for spec in specs)

    body = node.body
    operator = (
        "model" if isinstance(body, Model) else getattr(body, "__name__", "function") if body else "gather"
    )
    return Kernel(
        node.name,
        0.0,
        most_threads=node.concurrency or threads,
        kind="model" if isinstance(body, Model) else "host",
        nodes=(Node(node.name, str(operator)),),
        inputs=tensors(body.inputs) if isinstance(body, Model) else (),
        outputs=tensors(body.outputs) if isinstance(body, Model) else (),
        schedule=f"at most {counted(node.concurrency, 'call')} at a time" if node.concurrency else "",
    )


def _run(trace: Trace) -> Run:
    numbers = {node.name: number for number, node in enumerate(trace.nodes)}
    events = [(numbers[span.node], span.thread, span.start, span.end, span.frame) for span in trace.spans]
    return Run(trace.seconds, np.array(events, EVENT))


def _simulate(
    trace: Trace, idle_seconds: float, in_flight: int | None, frames_a_core: int, cores: int
) -> float:
    """`trace` is of one thread. The time between its calls is spent under the interpreter's lock."""
    nodes, window = {node.name: node for node in trace.nodes}, in_flight or frames_a_core * cores
    places = {name: number for number, name in enumerate(nodes)}
    spans = sorted(trace.spans, key=lambda span: (span.frame, places[span.node], span.item))
    of_node: dict[str, list[int]] = defaultdict(list)
    of_frame: dict[int, list[int]] = defaultdict(list)
    jobs, between = [], idle_seconds / max(len(spans), 1)
    for number, span in enumerate(spans):
        node, same = nodes[span.node], of_node[span.node]
        waits = [
            n for n in of_frame[span.frame] if spans[n].node in node.sources and _related(spans[n], span)
        ]
        if not node.sources:
            waits += of_frame[span.frame - window]
        if node.concurrency and len(same) >= node.concurrency:
            waits.append(same[-node.concurrency])
        jobs.append(Job(span.end - span.start + between, tuple(dict.fromkeys(waits))))
        same.append(number)
        of_frame[span.frame].append(number)
    return max(makespan(jobs, cores), idle_seconds)


def _related(first: Span, second: Span) -> bool:
    """Whether they are for the same item, or one is for a part of the other's."""
    return all(a == b for a, b in zip(first.item, second.item, strict=False))


def _assumptions(trace: Trace, in_flight: int | None) -> tuple[str, ...]:
    window = f"{in_flight} frames" if in_flight else f"{trace.in_flight // trace.threads} frames a core"
    return (
        "Each call takes as long as it did on one thread, and runs on one core.",
        f"A call waits for its sources and for its node's concurrency limit. At most {window} are in flight.",
        f"The stream has the same {counted(trace.frames, 'frame')}. More cores than that find little to do.",
        "Functions run side by side, which holds only while they are in NumPy, Pillow or other code that "
        "releases the interpreter's lock. The flow's own scheduling does not shrink.",
        "Cores do not slow each other down through their caches, their memory or their clock.",
    )
