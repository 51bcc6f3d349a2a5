"""Gathers a plan's kernels, their weights and the executor into one module of loop IR."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from togi.codegen.claims import MOST_CHUNKS_PER_THREAD
from togi.codegen.dispatch import Call, TaskWriter, dispatch_function
from togi.codegen.executor import Task, executor_functions, task_name
from togi.codegen.loops import Function
from togi.codegen.lower import Packing, lower_nest, lower_routine
from togi.codegen.lower.foreign import Verbatim
from togi.codegen.naming import kernel_name, shape_name
from togi.codegen.places import Arena
from togi.codegen.tape import Size, Tape, typical_size
from togi.plan import Kernel, Nest, NestKernel, Plan, Region, RoutineKernel
from togi.runtime.artifact import KernelInfo
from togi.runtime.weights import allocate_weights
from togi.schedule import Schedule
from togi.specs import Array
from togi.targets import Target
from togi.tensor import CFunction, ForeignCall
from togi.tensor.extent import LONGEST, Extent, Symbol, reserved

Scheduler = Callable[[Nest, Target], Schedule]

# Handing a chunk to another thread costs about as much as this many cycles of work.
_CHUNK_CYCLES = 3000
# Where every chunk reads all the weights again, a thread's part is cut only into pieces of this many cycles.
_REREADING_CYCLES = 60_000
_MOST_REREADS = 4
_BYTES_PER_CYCLE = 8


class Module:
    """`dimensions` are the model's free ones."""

    def __init__(
        self, plan: Plan, target: Target, scheduler: Scheduler, dimensions: Sequence[Symbol] = ()
    ) -> None:
        self._target, self._scheduler = target, scheduler
        self.tape = Tape(dimensions)
        self.arena = Arena(plan.memory, self.tape)
        self.functions: list[Function] = []
        self.kernels: list[KernelInfo] = []
        self.imports: list[CFunction] = []
        """The user's functions that it calls, once for each call."""
        self._lowered: dict[tuple[str, bool], tuple[str, Schedule]] = {}
        self._packings: list[Packing | Verbatim] = []
        self._tasks: list[Task] = []
        self._entries: list[Function] = []
        for kernel, dependencies in zip(plan.kernels, plan.memory.dependencies, strict=True):
            writer = TaskWriter(task_name(len(self._tasks)), self.arena)
            if isinstance(kernel, RoutineKernel):
                self._add_routine(kernel, writer, dependencies)
            else:
                self._add_nests(kernel, writer, dependencies)
        self.functions += self._entries
        if target.atomics:
            self.functions.append(dispatch_function(self._entries))
        self.functions += executor_functions(plan, self._tasks, self.arena, target)

    def weights(self) -> tuple[Array, tuple[Array, ...]]:
        """The memory, and the blocks in it."""
        weights, blocks = allocate_weights([packing.bytes for packing in self._packings])
        for packing, block in zip(self._packings, blocks, strict=True):
            packing.fill(block)
        return weights, blocks

    def _add_nests(self, kernel: NestKernel, writer: TaskWriter, dependencies: tuple[int, ...]) -> None:
        calls = [self._call(nest) for nest in kernel.nests]
        last = calls[-1]
        self._entries.append(writer.of_nests(kernel, calls))
        moved = sum(call.packing.bytes for call in calls) + _activation_bytes(kernel)
        steps = kernel.blocking.steps if kernel.blocking else -(-last.extent // last.tile)
        steps = 1 if kernel.serial else steps
        cycles = self._cycles(kernel, 4 * self._target.lanes, moved)
        self._add_task(steps, cycles, dependencies, len(calls) == 1 and last.rereads_weights)
        schedules = "; ".join(str(call.schedule) for call in calls)
        self._describe(kernel, shape_name(last.nest, last.schedule), schedules, moved)

    def _add_routine(self, kernel: RoutineKernel, writer: TaskWriter, dependencies: tuple[int, ...]) -> None:
        routine, moved = kernel.routine, _activation_bytes(kernel)
        self._add_task(routine.steps, self._cycles(kernel, 1, moved), dependencies)
        if isinstance(routine, ForeignCall):
            self.imports.append(routine.function)
            self._entries.append(writer.of_foreign(kernel, routine, self._store))
            self._describe(kernel, "c", f"calls {routine.function.symbol}", moved)
        else:
            self.functions.append(lower_routine(f"routine{len(self.functions)}", routine, self._target))
            self._entries.append(writer.of_routine(kernel, self.functions[-1].name))
            self._describe(kernel, "routine", "scalar", moved)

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

    def _add_task(
        self, steps: Extent, cycles: Size, dependencies: tuple[int, ...], rereads: bool = False
    ) -> None:
        apply = self.tape.apply

        def pieces(cycles_each: int, most: Size) -> Size:
            return 1 if most == 1 else apply("min", apply("max", apply("div", cycles, cycles_each), 1), most)

        count = apply("max", self._most(steps), 1)
        grain, most = (
            (_REREADING_CYCLES, _MOST_REREADS) if rereads else (_CHUNK_CYCLES, MOST_CHUNKS_PER_THREAD)
        )
        per_thread = pieces(2 * grain, most)
        self._tasks.append(Task(count, pieces(_CHUNK_CYCLES, count), per_thread, dependencies))

    def _describe(self, kernel: Kernel, shape: str, schedule: str, moved: Extent) -> None:
        operations, bytes_moved = (
            min(max(typical_size(self._most(n)), 0), LONGEST) for n in (kernel.operations, moved)
        )
        nodes = tuple(origin.name for origin in kernel.origins)
        parallel = self._tasks[-1].most_chunks != 1
        self.kernels.append(
            KernelInfo(kernel_name(kernel, shape), nodes, schedule, operations, bytes_moved, parallel)
        )


def _activation_bytes(kernel: Kernel) -> Extent:
    return sum(buffer.bytes for buffer in kernel.buffers if buffer.region is not Region.SCRATCH)
