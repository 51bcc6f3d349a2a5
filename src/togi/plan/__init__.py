"""Turns declarations into kernels over buffers: fusion, algorithms, layout, chains and one arena."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from togi.plan.arena import Memory, plan_memory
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
class Plan:
    steps: tuple[Step, ...]
    memory: Memory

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


def make_plan(program: Program, target: Target) -> Plan:
    places = [
        dense_layout(tensor, region, position)
        for region, tensors in ((Region.INPUT, program.inputs), (Region.OUTPUT, program.results))
        for position, tensor in enumerate(tensors)
    ]
    cells: dict[Symbol, Buffer] = {}
    steps = Planner(program, program.results, places, target, cells).steps()
    return Plan(steps, plan_memory(steps, cells))
