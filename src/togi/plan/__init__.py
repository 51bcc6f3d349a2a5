"""Turns declarations into kernels over buffers: fusion, algorithms, layout, chains and one arena."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from togi.plan.arena import ALIGNMENT, Memory, plan_memory
from togi.plan.blocks import Blocking
from togi.plan.buffers import Buffer, Region
from togi.plan.chains import RowWindow
from togi.plan.kernel import Either, Kernel, NestKernel, RoutineKernel, Step, While, kernels_in
from togi.plan.layout import dense_layout
from togi.plan.nest import Nest
from togi.plan.planner import Planner
from togi.targets import Target
from togi.tensor import Program, Symbol

__all__ = [
    "Blocking",
    "Buffer",
    "Either",
    "Embedding",
    "Kernel",
    "Memory",
    "Nest",
    "NestKernel",
    "Plan",
    "Region",
    "RoutineKernel",
    "RowWindow",
    "Step",
    "While",
    "make_plan",
]


@dataclass(frozen=True)
class Embedding:
    """What the owner of an arena must know when the inputs and the results lie in it too."""

    inputs: tuple[int, ...]
    """Offsets of row-major tensors, as are `results`. A run overwrites the inputs."""
    results: tuple[int, ...]
    """The outputs, then the checks' flags, then the counts."""
    alignment: int
    shared_bytes: int
    scratch_bytes: int
    """For each thread, after the shared part."""

    def arena_bytes(self, threads: int = 1) -> int:
        return self.shared_bytes + threads * self.scratch_bytes


@dataclass(frozen=True)
class Plan:
    steps: tuple[Step, ...]
    memory: Memory
    embedding: Embedding | None = None

    @cached_property
    def kernels(self) -> dict[Kernel, int]:
        """Each with its number, in order."""
        return {kernel: number for number, kernel in enumerate(kernels_in(self.steps))}

    def __str__(self) -> str:
        return "\n".join([str(self.memory), *self._lines(self.steps, "")])

    def _lines(self, steps: Sequence[Step], indent: str) -> Iterator[str]:
        for step in steps:
            if isinstance(step, While):
                yield f"{indent}while {step.flag.name}, at most {step.limit} times:"
                yield from self._lines(step.body, indent + "    ")
            elif isinstance(step, Either):
                for heading, arm in (f"if {step.flag.name}:", step.if_true), ("else:", step.if_false):
                    yield indent + heading
                    yield from self._lines(arm, indent + "    ")
            else:
                yield from (indent + line for line in self._kernel_lines(step))

    def _kernel_lines(self, kernel: Kernel) -> Iterator[str]:
        number, nodes = self.kernels[kernel], ", ".join(origin.name for origin in kernel.origins)
        yield f"kernel {number}, after {list(self.memory.dependencies[number])}: {nodes}"
        if isinstance(kernel, RoutineKernel):
            written, read = (", ".join(b.name for b in part) for part in (kernel.outputs, kernel.operands))
            yield f"    {written} = routine({read})"
            return
        for nest in kernel.nests:
            place = self.memory.offsets.get(nest.output, nest.output.position)
            yield f"    {nest.output.region.value} {place}: {nest.format()}"


def make_plan(program: Program, target: Target, embedded: bool = False, ram_limit: int | None = None) -> Plan:
    """An `embedded` plan, which needs fixed shapes, keeps the inputs and the results in the arena too.

    It gives up speed until one thread needs at most `ram_limit` bytes, or else is the smallest found.
    """
    if embedded and program.dimensions:
        raise ValueError("an embedded plan needs fixed shapes")
    places = [
        dense_layout(tensor, Region.ARENA if embedded else region, position)
        for region, tensors in ((Region.INPUT, program.inputs), (Region.OUTPUT, program.results))
        for position, tensor in enumerate(tensors)
    ]
    cells: dict[Symbol, Buffer] = {}
    steps = Planner(program, program.results, places, target, cells).steps()
    if not embedded:
        return Plan(steps, plan_memory(steps, cells))
    buffers = [place.buffer for place in places]
    inputs, results = buffers[: len(program.inputs)], buffers[len(program.inputs) :]
    memory = plan_memory(steps, cells, inputs, results)
    input_offsets, result_offsets = (
        tuple(int(memory.offsets[b]) for b in part) for part in (inputs, results)
    )
    (scratch,) = map(int, memory.scratch_sizes)
    return Plan(
        steps, memory, Embedding(input_offsets, result_offsets, ALIGNMENT, memory.fixed_bytes, scratch)
    )
