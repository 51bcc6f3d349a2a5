"""Gathers a plan's kernels, their weights and the executor into one module of loop IR."""

from collections.abc import Callable
from dataclasses import dataclass

from togi import host
from togi.codegen.dispatch import Call, dispatch_functions
from togi.codegen.executor import Task, executor_functions
from togi.codegen.loops import Function
from togi.codegen.lower import Packing, lower_nest
from togi.codegen.naming import kernel_name, shape_name
from togi.plan import Kernel, Nest, Plan, Region
from togi.runtime.artifact import KernelInfo
from togi.schedule import Schedule
from togi.specs import Array
from togi.targets import Target

Scheduler = Callable[[Nest, Target], Schedule]

# Handing a chunk to another thread costs about as much as this many cycles of work.
_CHUNK_CYCLES = 3000
# A thread's part is cut finer, so that others can take some of it, only into pieces of this many cycles.
_BALANCING_CYCLES = 60_000
_MOST_CHUNKS_PER_THREAD = 4
_BYTES_PER_CYCLE = 8


@dataclass(frozen=True)
class Module:
    functions: list[Function]
    kernels: tuple[KernelInfo, ...]
    calls: list[Call]
    weights_bytes: int

    def weights(self) -> Array:
        weights = host.allocate_pages(self.weights_bytes)
        for call in self.calls:
            call.packing.fill(weights[call.weights_offset :][: call.packing.bytes])
        return weights


def build_module(plan: Plan, target: Target, scheduler: Scheduler) -> Module:
    schedules: dict[str, Schedule] = {}
    functions: dict[str, Function] = {}
    weights_bytes = 0
    calls: list[list[Call]] = []
    for kernel in plan.kernels:
        calls.append([])
        for nest in kernel.nests:
            if nest.signature not in schedules:
                schedules[nest.signature] = scheduler(nest, target)
            schedule = schedules[nest.signature]
            packing = Packing(nest, schedule)
            if nest.signature not in functions:
                name = f"nest{len(functions)}_{shape_name(nest, schedule)}"
                functions[nest.signature] = lower_nest(name, nest, schedule, packing, target)
            calls[-1].append(Call(functions[nest.signature].name, nest, schedule, packing, weights_bytes))
            weights_bytes += packing.bytes

    tasks, infos = [], []
    for kernel, kernel_calls, dependencies in zip(plan.kernels, calls, plan.memory.dependencies, strict=True):
        moved = sum(call.packing.bytes for call in kernel_calls) + _activation_bytes(kernel)
        cycles = kernel.operations // (4 * target.lanes) + moved // _BYTES_PER_CYCLE
        tasks.append(_task(kernel, kernel_calls[-1], cycles, dependencies))
        infos.append(
            KernelInfo(
                name=kernel_name(kernel, kernel_calls[-1].schedule),
                nodes=tuple(origin.name for origin in kernel.origins),
                schedule="; ".join(str(call.schedule) for call in kernel_calls),
                operations=kernel.operations,
                bytes_moved=moved,
                parallel=tasks[-1].most_chunks > 1,
            )
        )
    everything = [
        *functions.values(),
        *dispatch_functions(plan.kernels, calls, plan.memory),
        *executor_functions(tasks),
    ]
    return Module(everything, tuple(infos), [call for group in calls for call in group], weights_bytes)


def _activation_bytes(kernel: Kernel) -> int:
    return sum(buffer.bytes for buffer in kernel.buffers if buffer.region is not Region.SCRATCH)


def _task(kernel: Kernel, last: Call, cycles: int, dependencies: tuple[int, ...]) -> Task:
    steps = -(-last.extent // last.tile)
    # Each further chunk of a chain computes the rows at its edge again.
    overlaps = any(window.rows > window.stride for window in kernel.windows)
    per_thread = 1 if overlaps else min(max(cycles // (2 * _BALANCING_CYCLES), 1), _MOST_CHUNKS_PER_THREAD)
    return Task(steps, min(max(cycles // _CHUNK_CYCLES, 1), steps), per_thread, dependencies)
