"""Turns a task graph and its recorded runs into a profile."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from togi.analyze.critical_path import critical_path, find_spans
from togi.analyze.findings import Evidence, find_in_model
from togi.analyze.machine import roof
from togi.analyze.profile import OPAQUE_KINDS, Buffer, Edge, Event, Kernel, Machine, Profile, Tensor
from togi.analyze.projection import ModelSimulation, project
from togi.analyze.rounds import Recording
from togi.analyze.tasks import TaskGraph
from togi.analyze.timeline import Run, typical_run, undisturbed
from togi.analyze.units import duration

MOST_EVENTS = 20_000

_DISTURBED = 1.5
"""A median this far above the undisturbed time says that something else wanted the cores."""


def analyze(
    name: str, inputs: Sequence[Tensor], graph: TaskGraph, recording: Recording, machine: Machine
) -> Profile:
    count = len(graph.tasks)
    shown, single = typical_run(recording.together, count), typical_run(recording.alone, count)
    serial = undisturbed([run.busy_seconds(count) for run in recording.alone])
    timed = timed_kernels(graph, shown, recording.together, serial.tolist(), single.counts(count).tolist())
    kernels = tuple(_with_roof(kernel, number, graph, machine) for number, kernel in enumerate(timed))
    spans = find_spans(single.in_order["kernel"].tolist(), kernels)
    usual = undisturbed([run.wall_seconds(count) for run in recording.together]).tolist()
    path, path_seconds = critical_path(kernels, usual, graph.edges, spans)

    evidence = Evidence.of(kernels, graph.edges, machine, recording)
    crowding = _crowding(recording.crowded, float(serial.sum()), count)
    crowd = recording.crowd if recording.crowded else 1
    simulation = ModelSimulation(
        graph.tasks, kernels, graph.edges, spans, evidence.outside_seconds, crowd, crowding
    )
    events, event_notes = events_to_show(shown)
    return Profile(
        name=name,
        total_seconds=shown.seconds,
        threads=recording.threads,
        machine=machine,
        kernels=kernels,
        edges=(*graph.edges, *_ordering_edges(path, graph.edges)),
        critical_path=tuple(kernels[number].name for number in path),
        critical_seconds=path_seconds,
        findings=find_in_model(evidence),
        projections=project(simulation.seconds_on, {1: single.seconds, recording.threads: shown.seconds}),
        assumptions=simulation.assumptions,
        events=events,
        buffers=tuple(_timed_buffers(graph, shown)),
        arena_bytes=graph.arena_bytes,
        assembly=graph.assembly,
        runs=len(recording.together),
        inputs=tuple(inputs),
        notes=(*graph.notes, *event_notes, *_disturbance(recording, shown, evidence.total_seconds, machine)),
    )


def timed_kernels(
    graph: TaskGraph, shown: Run, runs: Sequence[Run], serial_seconds: Sequence[float], calls: Sequence[int]
) -> list[Kernel]:
    """A name that comes again is numbered."""
    count, seen = len(graph.tasks), Counter[str]()
    wall, busy, concurrency = shown.wall_seconds(count), shown.busy_seconds(count), shown.concurrency(count)
    deviation = np.std([run.wall_seconds(count) for run in runs], axis=0)
    kernels, taken = [], set()
    for number, task in enumerate(graph.tasks):
        name = task.kernel.name
        while name in taken:
            seen[task.kernel.name] += 1
            name = f"{task.kernel.name} #{seen[task.kernel.name] + 1}"
        taken.add(name)
        kernels.append(
            replace(
                task.kernel,
                name=name,
                seconds=float(wall[number]),
                busy_seconds=float(busy[number]),
                serial_seconds=serial_seconds[number],
                deviation_seconds=float(deviation[number]),
                concurrency=float(concurrency[number]),
                calls=calls[number],
                operations=task.kernel.operations * calls[number],
                bytes_moved=task.kernel.bytes_moved * calls[number],
            )
        )
    return kernels


def events_to_show(run: Run) -> tuple[tuple[Event, ...], list[str]]:
    """With a note if some are left out."""
    events = run.joined_events()
    if len(events) <= MOST_EVENTS:
        return tuple(events), []
    until = duration(events[MOST_EVENTS].start)
    note = f"The timeline ends at {until}, after {MOST_EVENTS:,} of the {len(events):,} events."
    return tuple(events[:MOST_EVENTS]), [note]


def _with_roof(kernel: Kernel, number: int, graph: TaskGraph, machine: Machine) -> Kernel:
    if kernel.kind in OPAQUE_KINDS or not kernel.calls:
        return kernel
    once, weight_bytes = graph.tasks[number].kernel, graph.tasks[number].weight_bytes
    arithmetic = kernel.arithmetic if kernel.arithmetic in machine.peaks else "float32"
    # A loop's weights were last read one pass ago.
    footprint = once.bytes_moved if kernel.calls > 1 else graph.weight_bytes + graph.arena_bytes
    own_bytes = once.bytes_moved - weight_bytes
    seconds, bound = roof(machine, arithmetic, once.operations, own_bytes, weight_bytes, footprint)
    return replace(kernel, arithmetic=arithmetic, roofline_seconds=seconds * kernel.calls, bound=bound)


def _crowding(crowded: Sequence[Run], alone_seconds: float, count: int) -> float:
    if not crowded or not alone_seconds:
        return 1.0
    return max(float(undisturbed([run.busy_seconds(count) for run in crowded]).sum()) / alone_seconds, 1.0)


def _ordering_edges(path: Sequence[int], edges: Sequence[Edge]) -> list[Edge]:
    """Where the critical path goes from one span to the next."""
    joined = {(edge.source, edge.target) for edge in edges}
    return [Edge(*pair, "order") for pair in itertools.pairwise(path) if pair not in joined]


def _timed_buffers(graph: TaskGraph, run: Run) -> Iterator[Buffer]:
    starts, ends = run.extents(len(graph.tasks))
    for buffer in graph.buffers:
        users = [buffer.writer, *buffer.readers]
        if (start := float(starts[users].min())) <= (end := float(ends[users].max())):
            yield replace(buffer, start=start, end=end)


def _disturbance(recording: Recording, shown: Run, steady_seconds: float, machine: Machine) -> Iterator[str]:
    median = float(np.median([run.seconds for run in recording.together]))
    if shown.dropped:
        yield f"The log had no room for {shown.dropped:,} events, whose time is missing. Use a shorter input."
    if recording.threads > machine.cores:
        yield f"{recording.threads} threads shared {machine.cores} core(s), so each was often set aside."
    elif median > _DISTURBED * steady_seconds:
        yield (
            f"Half the runs took {duration(median)} or more, against {duration(steady_seconds)} undisturbed. "
            "The machine was probably busy with other work."
        )
