"""The rules for a model's kernels."""

import itertools
from collections import defaultdict
from collections.abc import Iterator

from togi.analyze.findings.evidence import Evidence, apply_rules, costliest, idle_cost, listed
from togi.analyze.profile import Finding, Kernel
from togi.analyze.tasks import dequantizes, quantizes
from togi.analyze.units import counted, duration

_FAR_UNDER_THE_ROOF = 0.4
_SMALL_TASK_SECONDS = 20e-6
_CLOCKED_SECONDS = 1e-6
"""A shorter call is mostly the reading of the clock."""


def find_in_model(evidence: Evidence) -> tuple[Finding, ...]:
    avoidable = _python_steps, _calling, _round_trips, _layout_copies
    return apply_rules((*avoidable, _serial_stretches, _small_tasks, _under_the_roofline), evidence)


def _python_steps(evidence: Evidence, numbers: list[int]) -> Iterator[Finding]:
    if steps := [n for n in numbers if evidence.kernels[n].kind == "host"]:
        names, seconds = costliest(evidence, steps), sum(evidence.costs[n] for n in steps)
        reason = evidence.kernels[max(steps, key=evidence.costs.__getitem__)].reason
        yield Finding(
            "outside",
            f"{counted(len(steps), 'step runs', 'steps run')} in Python, outside generated code",
            f"The time goes to {listed(names)}. Why the first has no native form: {reason}.",
            "Express this work in operators on tensors of numbers, or as a custom operator in togi's "
            "declarations or in C. What does not depend on the input can be done once, beforehand.",
            seconds,
            names,
        )


def _calling(evidence: Evidence, numbers: list[int]) -> Iterator[Finding]:
    if evidence.is_notable(seconds := evidence.margin_seconds):
        yield Finding(
            "outside",
            "The call itself is a large part of so short a run",
            "Outside generated code, it allocates the outputs, passes pointers and wakes threads.",
            "Give each call more to do, with a batch of inputs. From C, `togi export` has the cheapest call.",
            seconds,
        )


def _round_trips(evidence: Evidence, numbers: list[int]) -> Iterator[Finding]:
    """A model that takes and gives floats converts at both ends, which is no round trip."""
    kernels, data = evidence.kernels, [edge for edge in evidence.edges if edge.kind == "data"]
    after_dequantizing = {n for n, kernel in enumerate(kernels) if dequantizes(kernel)}
    before_quantizing = {n for n, kernel in enumerate(kernels) if quantizes(kernel)}
    for edge in sorted(data, key=lambda edge: edge.target):
        if edge.source in after_dequantizing and not quantizes(kernels[edge.source]):
            after_dequantizing.add(edge.target)
    for edge in sorted(data, key=lambda edge: -edge.source):
        if edge.target in before_quantizing and not dequantizes(kernels[edge.target]):
            before_quantizing.add(edge.source)
    if not (between := [n for n in numbers if n in after_dequantizing and n in before_quantizing]):
        return
    peaks = evidence.machine.peaks
    saved = 1 - peaks["float32"] / max(peaks.values())
    lost = sum(evidence.costs[n] * (saved if kernels[n].kind == "compute" else 1) for n in between)
    names = costliest(evidence, between)
    yield Finding(
        "round-trip",
        f"Values go between integers and floats, and back, in {counted(len(between), 'kernel')}",
        f"They are {listed(names)}.",
        "Quantise the operators between each dequantisation and the next quantisation, or leave that part "
        "of the model in floats. Remove a pair that has nothing between.",
        lost,
        names,
    )


def _layout_copies(evidence: Evidence, numbers: list[int]) -> Iterator[Finding]:
    copies = [n for n in numbers if evidence.kernels[n].kind == "copy" and not _is_tiny(evidence.kernels[n])]
    if not copies:
        return
    names, seconds = costliest(evidence, copies), sum(evidence.costs[n] for n in copies)
    megabytes = sum(evidence.kernels[n].bytes_moved for n in copies) / 1e6
    yield Finding(
        "layout",
        f"{counted(len(copies), 'layout copy', 'layout copies')}, with no arithmetic",
        f"{megabytes:.3g} MB are read and written by {listed(names)}.",
        "Inputs and outputs keep the order that the file declares, so export the model with the one that "
        "it computes in: channels last, for pictures. Inside, look for a Transpose, Pad or Concat to drop.",
        seconds,
        names,
    )


def _is_unsplit(evidence: Evidence, kernel: Kernel) -> bool:
    """Other kernels are short of threads only when the machine is busy with something else."""
    return kernel.most_threads < evidence.threads


def _is_small(kernel: Kernel) -> bool:
    return kernel.serial_seconds < _SMALL_TASK_SECONDS * kernel.calls * kernel.most_threads


def _is_tiny(kernel: Kernel) -> bool:
    return kernel.serial_seconds < _CLOCKED_SECONDS * kernel.calls


def _serial_stretches(evidence: Evidence, numbers: list[int]) -> Iterator[Finding]:
    kernels = evidence.kernels
    for unsplit, neighbours in itertools.groupby(numbers, lambda n: _is_unsplit(evidence, kernels[n])):
        if not (stretch := [n for n in neighbours if unsplit and not _is_small(kernels[n])]):
            continue
        names, seconds = costliest(evidence, stretch), sum(evidence.costs[n] for n in stretch)
        lost = idle_cost(evidence, stretch)
        busy = evidence.threads * (1 - lost / seconds) if lost else evidence.threads
        yield Finding(
            "serial",
            f"A serial stretch of {duration(seconds)} keeps {busy:.1f} of {evidence.threads} threads busy",
            f"{listed(names)} cannot be split further, and little else is ready meanwhile.",
            "Give it independent rows, such as a batch, or less to work on. For a stream of inputs, a "
            "flow with several frames in flight fills the idle threads.",
            lost,
            names,
        )


def _small_tasks(evidence: Evidence, numbers: list[int]) -> Iterator[Finding]:
    kernels = evidence.kernels
    if not (small := [n for n in numbers if _is_unsplit(evidence, kernels[n]) and _is_small(kernels[n])]):
        return
    calls = sum(kernels[n].calls for n in small)
    mean = sum(kernels[n].serial_seconds for n in small) / calls
    names = costliest(evidence, small)
    switching = evidence.gap_seconds * calls / sum(kernel.calls for kernel in kernels)
    yield Finding(
        "small-tasks",
        f"{counted(calls, 'task')} too small to split over {evidence.threads} threads",
        f"They take {duration(mean)} on average, too little to hand out in parts: {listed(names)}.",
        "Run a batch of inputs in each call. Or use fewer threads for each inference, and several inferences "
        "at once, as a flow does.",
        idle_cost(evidence, small) + switching,
        names,
    )


def _under_the_roofline(evidence: Evidence, numbers: list[int]) -> Iterator[Finding]:
    """Kernels that have the same code are one finding."""
    alike = defaultdict(list)
    for number in numbers:
        kernel = evidence.kernels[number]
        if kernel.roofline_seconds is not None and not _is_tiny(kernel):
            alike[kernel.name.partition(" #")[0], kernel.functions].append(number)
    for group in alike.values():
        kernels = [evidence.kernels[number] for number in group]
        seconds = sum(kernel.serial_seconds for kernel in kernels)
        reached = sum(kernel.roofline_seconds or 0 for kernel in kernels) / seconds
        if reached >= _FAR_UNDER_THE_ROOF:
            continue
        rate = sum(kernel.operations for kernel in kernels) / seconds / 1e9
        traffic = sum(kernel.bytes_moved for kernel in kernels) / seconds / 1e9
        name = kernels[0].name + f" (×{len(group)})" * (len(group) > 1)
        limit = "peak arithmetic" if kernels[0].bound == "compute" else "memory bandwidth"
        yield Finding(
            "roofline",
            f"{name} reaches {reached:.0%} of the roofline",
            f"On one core it does {rate:.3g} Gop/s and moves {traffic:.3g} GB/s. Its roof is {limit}, which "
            f"would allow {duration(reached * seconds)} in place of {duration(seconds)}.",
            _ROOFLINE_STEPS.get(kernels[0].kind, _TUNING_STEP),
            sum(evidence.costs[number] for number in group) * (1 - reached),
            costliest(evidence, group),
        )


_TUNING_STEP = (
    "Run `togi tune` on the model, which searches for a better schedule. Few channels, gathers and functions "
    "such as exp fill vectors badly under any schedule: the kernel's assembly shows which it is."
)
_ROOFLINE_STEPS = {
    "routine": "This is scalar code, such as a sort. Give it less: fewer candidates, or a smaller k.",
    "foreign": "This is a C function of yours. Vectorise it, or declare the operator so that togi can.",
}
