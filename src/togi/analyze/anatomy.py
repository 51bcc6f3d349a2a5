"""What the compiler knew of each kernel, at the shapes of one call."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from togi import plan
from togi.analyze.assembly import listings
from togi.analyze.profile import Buffer, Edge, Node, Tensor
from togi.analyze.tasks import Task, TaskGraph, outline
from togi.compiler import Stages
from togi.plan import Nest, NestKernel, Region
from togi.plan.buffers import aligned
from togi.plan.lifetimes import find_users
from togi.schedule import Schedule
from togi.schedule.dots import dot_product_for
from togi.tensor import Apply, Take
from togi.tensor.extent import Extent, evaluated, reserved, typical
from togi.tensor.traversal import walk

_VECTOR_EXTENSIONS = {
    "avx512f": "AVX-512",
    "avx2": "AVX2",
    "avx": "AVX",
    "sse4.2": "SSE4.2",
    "sse2": "SSE2",
    "neon": "NEON",
    "mve.fp": "Helium",
    "v": "RVV",
}
"""By feature, the widest first."""


class Anatomy:
    """`sizes` is the call's table, as in `runtime.sizes`. What the data decides is taken at its bound."""

    def __init__(self, stages: Stages, sizes: Sequence[int]) -> None:
        self._stages, self._sizes = stages, sizes
        self._plan, self._module, self._target = stages.plan, stages.module, stages.suited
        self._kernels = list(self._plan.kernels)
        self._values = dict(zip(stages.program.dimensions, sizes, strict=False))
        self._arena_bytes = self._plan.memory.fixed_bytes
        for shelf in self._plan.memory.shelves:
            self._values[shelf.start] = self._arena_bytes
            self._arena_bytes += max(aligned(self._number(size)) for size in shelf.sizes)

    def graph(self, with_assembly: bool) -> TaskGraph:
        outlined = outline(self._module.kernels, self._arena_bytes, 0).tasks
        tasks = [self._task(number, task) for number, task in enumerate(outlined)]
        weight_bytes = sum(task.weight_bytes for task in tasks)
        functions = {name for task in tasks for name in task.kernel.functions}
        assembly = listings(self._stages.assembly, functions) if with_assembly else {}
        return TaskGraph(
            tasks, [*self._edges()], [*self._buffers()], self._arena_bytes, weight_bytes, assembly
        )

    def _number(self, extent: Extent) -> int:
        return max(evaluated(reserved(extent), self._values), 0)

    def _task(self, number: int, outlined: Task) -> Task:
        kernel, described = self._kernels[number], outlined.kernel
        shared = [buffer for buffer in kernel.buffers if buffer.region is not Region.SCRATCH]
        weight_bytes = max(described.bytes_moved - sum(typical(buffer.bytes) for buffer in shared), 0)
        moved = weight_bytes + sum(self._number(buffer.bytes) for buffer in shared)
        entry, *called = self._module.kernels[number].functions
        chunks = self._module.tasks[number].most_chunks
        described = replace(
            described,
            most_threads=chunks if isinstance(chunks, int) else self._sizes[chunks.number],
            functions=tuple(dict.fromkeys(called or [entry])),
            nodes=tuple(
                Node(origin.name, origin.operator.removeprefix("togi.")) for origin in kernel.origins
            ),
            inputs=tuple(self._tensor(buffer) for buffer in shared if buffer not in kernel.outputs),
            outputs=tuple(map(self._tensor, kernel.outputs)),
            operations=self._number(kernel.operations),
            bytes_moved=moved,
            instruction_set=f"{self._target.architecture} scalar" * (described.kind == "routine"),
        )
        if not isinstance(kernel, NestKernel):
            return replace(outlined, kernel=described, weight_bytes=weight_bytes)
        if len(kernel.nests) == 1:  # A gather or a slice reads only a part of its operand.
            moved = min(moved, self._accessed_bytes(kernel.nests[0]))
        copies = all(map(_only_copies, kernel.nests))
        described = replace(
            described,
            kind="copy" if copies else "compute" if described.kind == "copy" else described.kind,
            bytes_moved=moved,
            instruction_set=self._instruction_set(kernel.nests, described.schedule),
        )
        return Task(described, outlined.roams, self._restart(kernel), min(weight_bytes, moved))

    def _accessed_bytes(self, nest: Nest) -> int:
        points = math.prod(self._number(axis.extent) for axis in (*nest.axes, *nest.reduce_axes))
        return points * (nest.output.dtype.itemsize + sum(load.dtype.itemsize for load in nest.loads))

    def _restart(self, kernel: NestKernel) -> float:
        """A thread that starts in the middle of a chain first computes the rows that fill its rings."""
        repeated, rows = 0.0, 0
        for window, nest in zip(reversed(kernel.windows), reversed(kernel.nests[:-1]), strict=False):
            rows = max(rows * window.stride + window.rows - window.stride, 0)
            height = self._number(nest.row.extent) if nest.row else 1
            repeated += self._number(nest.operations) * min(rows / max(height, 1), 1)
        return repeated / max(self._number(kernel.operations), 1)

    def _instruction_set(self, nests: Sequence[Nest], schedules: str) -> str:
        target = self._target
        extension = next(
            (name for feature, name in _VECTOR_EXTENSIONS.items() if feature in target.features), ""
        )
        vectors, dots = False, set[str]()
        for nest, schedule in zip(nests, map(Schedule.parse, schedules.split("; ")), strict=True):
            assert schedule is not None
            axis = next((axis for axis in nest.axes if axis.name == schedule.vector), None)
            vectors |= schedule.vector is not None and target.lanes > 1
            if schedule.group > 1 and (dot := dot_product_for(nest, axis, target)):
                dots.add(dot.intrinsic.removeprefix("llvm."))
        width = f"{extension}, {8 * target.vector_bytes}-bit vectors" if vectors else "scalar"
        return ", ".join([f"{target.architecture} {width}", *sorted(dots)])

    def _tensor(self, buffer: plan.Buffer) -> Tensor:
        shape = tuple(map(self._number, buffer.dimensions))
        order = [dimension for dimension in buffer.order if shape[dimension] != 1]
        if order == sorted(order):
            return Tensor(buffer.name, buffer.dtype.name, shape, "row-major")
        in_memory = (
            f"{' × '.join(str(shape[d]) for d in order)} in memory (axes {', '.join(map(str, order))})"
        )
        channels_last = len(shape) > 2 and order[-1] == 1 and order[:-1] == sorted(order[:-1])
        return Tensor(buffer.name, buffer.dtype.name, shape, "channels-last, " * channels_last + in_memory)

    def _edges(self) -> Iterator[Edge]:
        """Every read of another kernel's result, and every other wait."""
        memory = self._plan.memory
        writers: dict[plan.Buffer, list[int]] = defaultdict(list)
        for target, kernel in enumerate(self._kernels):
            passed: dict[int, int] = defaultdict(int)
            counts = {memory.cells[symbol] for symbol in kernel.symbols if symbol in memory.cells}
            for buffer in kernel.buffers_read | counts:
                for writer in writers[buffer]:
                    passed[writer] += self._number(buffer.needed_bytes) // len(writers[buffer])
            yield from (Edge(source, target, "data", size) for source, size in sorted(passed.items()))
            waits = self._module.kernels[target].dependencies
            yield from (Edge(source, target, "memory") for source in waits if source not in passed)
            for output in kernel.outputs:
                writers[output].append(target)

    def _buffers(self) -> Iterator[Buffer]:
        memory = self._plan.memory
        for buffer, (writer, *readers) in find_users(self._kernels).items():
            if buffer.region is Region.ARENA:
                offset = evaluated(memory.offsets[buffer], self._values)
                yield Buffer(
                    buffer.name, offset, self._number(buffer.needed_bytes), 0, 0, writer, (*readers,)
                )


def _only_copies(nest: Nest) -> bool:
    """It may pad, and change the type that holds a value."""
    working = (
        isinstance(node, Take) or (isinstance(node, Apply) and node.op not in ("cast", "reinterpret"))
        for node in walk(nest.body)
    )
    return (
        nest.reduction is None
        and any(isinstance(load.tensor, plan.Buffer) for load in nest.loads)
        and not any(working)
    )
