"""Gathers a plan's kernels into OpenCL programs, and the launches that run them in turn."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from togi.gpu.facts import Facts
from togi.gpu.lower import NAME, lower
from togi.gpu.plan import GpuPlan, Step, UserKernel, make_gpu_plan
from togi.gpu.rules import plain_schedule, ranked_schedules, recorded_schedule
from togi.gpu.schedule import GpuSchedule
from togi.plan import Buffer, Choices, Nest
from togi.tensor import Program, Tensor

Scheduler = Callable[[Nest], GpuSchedule]

# Only sums are contracted, and those explicitly, so that an integer result is the same as the CPU's.
_PRELUDE = """\
#pragma OPENCL FP_CONTRACT OFF
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
"""


@dataclass(frozen=True)
class Launch:
    source: str
    kernel: str
    arguments: tuple[Tensor | np.generic | None, ...]
    """Buffers, constants, numbers and null pointers."""
    items: tuple[int, ...]
    group: tuple[int, ...] | None
    nodes: tuple[str, ...] = ()
    schedule: str = ""


@dataclass(frozen=True)
class GpuModule:
    inputs: tuple[Buffer, ...]
    results: tuple[Buffer, ...]
    launches: tuple[Launch, ...]


def compile_for_gpu(
    program: Program,
    facts: Facts,
    opt_level: int = 3,
    concat_in_place: bool = True,
    choices: Choices | None = None,
) -> GpuModule:
    """Level 0 has a work item for each output, 1 tiles, 2 local memory and split sums, and 3 tuning."""
    plan = make_gpu_plan(program, facts, opt_level >= 2, concat_in_place)
    return module_of(plan, facts, scheduler_for(facts, opt_level, choices))


def scheduler_for(facts: Facts, opt_level: int = 3, choices: Choices | None = None) -> Scheduler:
    tuning = choices if choices and opt_level >= 3 else Choices()
    known: dict[str, GpuSchedule] = {}

    def scheduler(nest: Nest) -> GpuSchedule:
        if opt_level == 0:
            return plain_schedule(nest, facts)
        if nest.signature not in known:
            recorded = recorded_schedule(nest, facts, tuning)
            known[nest.signature] = recorded or ranked_schedules(nest, facts, local_memory=opt_level >= 2)[0]
        return known[nest.signature]

    return scheduler


def module_of(plan: GpuPlan, facts: Facts, scheduler: Scheduler) -> GpuModule:
    """The generated kernels are one program, in which equal ones are written once."""
    names: dict[str, str] = {}

    def launch(step: Step) -> Launch:
        nodes = tuple(origin.name for origin in step.origins)
        if isinstance(step.work, UserKernel):
            call = step.work.call
            return Launch(call.source, call.kernel, _user_arguments(step.work), call.items, call.group, nodes)
        lowered = lower(step.work, schedule := scheduler(step.work), facts)
        name = names.setdefault(lowered.text, f"kernel{len(names)}")
        return Launch("", name, lowered.arrays, lowered.items, lowered.group, nodes, str(schedule))

    launches = [launch(step) for step in plan.steps]
    source = "\n".join([_PRELUDE, *(text.replace(NAME, name) for text, name in names.items())])
    return GpuModule(
        plan.inputs, plan.results, tuple(replace(x, source=x.source or source) for x in launches)
    )


def _user_arguments(kernel: UserKernel) -> tuple[Any, ...]:
    inputs: Sequence[Tensor | None] = [
        kernel.operands[given] if isinstance(given, int) else given for given in kernel.call.inputs
    ]
    return *inputs, *kernel.outputs, *kernel.call.arguments
