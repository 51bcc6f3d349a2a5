"""Gathers a plan's kernels, their weights and the executor into one module of loop IR."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from togi.codegen.dispatch import Call, TaskWriter, dispatch_function
from togi.codegen.executor import executor_functions, task_name
from togi.codegen.loops import Function
from togi.codegen.lower import Packing, lower_nest, lower_routine
from togi.codegen.lower.foreign import Verbatim
from togi.codegen.naming import kernel_name, shape_name
from togi.codegen.places import Arena
from togi.codegen.tape import Size, Tape, typical_size
from togi.codegen.tasks import Task, Work, make_tasks
from togi.plan import Kernel, Nest, NestKernel, Plan, Region, RoutineKernel
from togi.runtime.artifact import KernelInfo
from togi.runtime.weights import allocate_weights
from togi.schedule import Schedule
from togi.specs import Array
from togi.targets import Target
from togi.tensor import CFunction, ForeignCall
from togi.tensor.extent import LONGEST, Extent, Symbol, reserved

Scheduler = Callable[[Nest, Target], Schedule]

_BYTES_PER_CYCLE = 8


@dataclass(frozen=True)
class _Lowered:
    entry: Function
    functions: tuple[str, ...]
    """Those that the entry calls."""
    work: Work
    bytes_moved: Extent
    shape: str
    schedule: str


class Module:
    """`dimensions` are the model's free ones."""

    def __init__(
        self, plan: Plan, target: Target, scheduler: Scheduler, dimensions: Sequence[Symbol] = ()
    ) -> None:
        self._target, self._scheduler = target, scheduler
        self.tape = Tape(dimensions)
        self.arena = Arena(plan.memory, self.tape)
        self.functions: list[Function] = []
        self.imports: list[CFunction] = []
        """The user's functions that it calls, once for each call."""
        self._lowered: dict[tuple[str, bool], tuple[str, Schedule]] = {}
        self._packings: list[Packing | Verbatim] = []
        lowered = [self._lower(kernel, task_name(number)) for kernel, number in plan.kernels.items()]
        self.tasks = tasks = make_tasks(plan, [each.work for each in lowered], self.tape)
        self.kernels = [
            _describe(*each, self.tape) for each in zip(plan.kernels, lowered, tasks, strict=True)
        ]
        self.functions += (entries := [each.entry for each in lowered])
        if target.atomics:
            self.functions.append(dispatch_function(entries))
        self.functions += executor_functions(plan, tasks, self.arena, target)

    def weights(self) -> tuple[Array, tuple[Array, ...]]:
        """The memory, and the blocks in it."""
        weights, blocks = allocate_weights([packing.bytes for packing in self._packings])
        for packing, block in zip(self._packings, blocks, strict=True):
            packing.fill(block)
        return weights, blocks

    def _lower(self, kernel: Kernel, name: str) -> _Lowered:
        writer = TaskWriter(name, self.arena)
        return (
            self._routine(kernel, writer)
            if isinstance(kernel, RoutineKernel)
            else self._nests(kernel, writer)
        )

    def _nests(self, kernel: NestKernel, writer: TaskWriter) -> _Lowered:
        calls = [self._call(nest) for nest in kernel.nests]
        last = calls[-1]
        moved = sum(call.packing.bytes for call in calls) + _activation_bytes(kernel)
        steps = kernel.blocking.steps if kernel.blocking else -(-last.extent // last.tile)
        work = Work(
            self._most(1 if kernel.serial else steps),
            self._cycles(kernel, 4 * self._target.lanes, moved),
            len(calls) == 1 and last.rereads_weights,
        )
        return _Lowered(
            writer.of_nests(kernel, calls),
            tuple(call.function for call in calls),
            work,
            moved,
            shape_name(last.nest, last.schedule),
            "; ".join(str(call.schedule) for call in calls),
        )

    def _routine(self, kernel: RoutineKernel, writer: TaskWriter) -> _Lowered:
        routine, moved = kernel.routine, _activation_bytes(kernel)
        work = Work(self._most(routine.steps), self._cycles(kernel, 1, moved))
        if isinstance(routine, ForeignCall):
            self.imports.append(routine.function)
            entry = writer.of_foreign(kernel, routine, self._store)
            return _Lowered(entry, (), work, moved, "c", f"calls {routine.function.symbol}")
        name = f"routine{len(self.functions)}"
        self.functions.append(lower_routine(name, routine, self._target))
        return _Lowered(writer.of_routine(kernel, name), (name,), work, moved, "routine", "scalar")

    def _store(self, values: Array) -> int:
        self._packings.append(Verbatim(values))
        return len(self._packings) - 1

    def _call(self, nest: Nest) -> Call:
        in_place = nest in self.arena.memory.in_place
        known = self._lowered.get((nest.signature, in_place))
        schedule = known[1] if known else self._scheduler(nest, self._target)
        name = known[0] if known else f"nest{len(self.functions)}_{shape_name(nest, schedule)}"
        packing = Packing(nest, schedule)
        if not known:
            self._lowered[nest.signature, in_place] = name, schedule
            function = lower_nest(name, nest, schedule, packing, self._target)
            self.functions.append(replace(function, disjoint_pointers=False) if in_place else function)
        if not packing.bytes:
            return Call(name, nest, schedule, packing, None)
        self._packings.append(packing)
        return Call(name, nest, schedule, packing, len(self._packings) - 1)

    def _most(self, extent: Extent) -> Size:
        return self.tape.of(reserved(extent))

    def _cycles(self, kernel: Kernel, operations_per_cycle: int, moved: Extent) -> Size:
        apply = self.tape.apply
        computing = apply("div", self._most(kernel.operations), operations_per_cycle)
        return apply("add", computing, apply("div", self._most(moved), _BYTES_PER_CYCLE))


def _describe(kernel: Kernel, lowered: _Lowered, task: Task, tape: Tape) -> KernelInfo:
    def typical(extent: Extent) -> int:
        return min(max(typical_size(tape.of(reserved(extent))), 0), LONGEST)

    return KernelInfo(
        name=kernel_name(kernel, lowered.shape),
        nodes=tuple(origin.name for origin in kernel.origins),
        schedule=lowered.schedule,
        operations=typical(kernel.operations),
        bytes_moved=typical(lowered.bytes_moved),
        parallel=task.most_chunks != 1,
        dependencies=task.dependencies,
        most_chunks=typical_size(task.most_chunks),
        roams=task.roams,
        functions=(lowered.entry.name, *lowered.functions),
    )


def _activation_bytes(kernel: Kernel) -> Extent:
    return sum(buffer.bytes for buffer in kernel.buffers if buffer.region is not Region.SCRATCH)
