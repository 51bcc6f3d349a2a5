"""Turns declarations into kernels over buffers: fusion, algorithms, layout, chains and one arena."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from togi.plan.arena import Memory, plan_memory, plan_tight_memory
from togi.plan.blocks import Blocking
from togi.plan.buffers import Buffer, Region
from togi.plan.chains import RowWindow
from togi.plan.choices import Choices
from togi.plan.kernel import Either, Kernel, NestKernel, RoutineKernel, Step, While, kernels_in
from togi.plan.layout import dense_layouts
from togi.plan.nest import Nest
from togi.plan.planner import Planner
from togi.plan.thrift import ESCALATION, Thrift
from togi.targets import Target
from togi.tensor import Program, Symbol

__all__ = [
    "Blocking",
    "Buffer",
    "Choices",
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
        manner = ""
        if isinstance(kernel, NestKernel) and kernel.serial:
            manner = f", on one thread from the {'last' if kernel in self.memory.descending else 'first'} row"
        yield f"kernel {number}, after {list(self.memory.dependencies[number])}{manner}: {nodes}"
        if isinstance(kernel, RoutineKernel):
            written, read = (", ".join(b.name for b in part) for part in (kernel.outputs, kernel.operands))
            yield f"    {written} = routine({read})"
            return
        for nest in kernel.nests:
            place = self.memory.offsets.get(nest.output, nest.output.position)
            yield f"    {nest.output.region.value} {place}: {nest.format()}"


def make_plan(
    program: Program,
    target: Target,
    embedded: bool = False,
    ram_limit: int | None = None,
    choices: Choices | None = None,
) -> Plan:
    """An `embedded` plan, which needs fixed shapes, keeps the inputs and the results in the arena too.

    It gives up speed until one thread needs at most `ram_limit` bytes, or else is the smallest found.
    """
    thrift = None if target.core.has_caches else Thrift()
    choices = choices or Choices()
    if not embedded:
        cells: dict[Symbol, Buffer] = {}
        places = dense_layouts(program.inputs, Region.INPUT) + dense_layouts(program.results, Region.OUTPUT)
        steps = Planner(program, program.results, places, target, cells, thrift, choices).steps()
        return Plan(steps, plan_memory(steps, cells, target))
    if program.dimensions:
        raise ValueError("an embedded plan needs fixed shapes")
    best = _embedded_plan(program, target, thrift, choices)
    # Whatever is padded, widened or transformed for the sake of caches is the first thing to go.
    frugal = replace(target, core=target.core.without_caches())
    for thrift in (Thrift(),) * target.core.has_caches + ESCALATION:
        if ram_limit is None or _ram_bytes(best) <= ram_limit:
            break
        best = min(best, _embedded_plan(program, frugal, thrift, Choices()), key=_ram_bytes)
    return best


def _embedded_plan(program: Program, target: Target, thrift: Thrift | None, choices: Choices) -> Plan:
    cells: dict[Symbol, Buffer] = {}
    inputs, results = (dense_layouts(tensors, Region.ARENA) for tensors in (program.inputs, program.results))
    steps = Planner(program, program.results, inputs + results, target, cells, thrift, choices).steps()
    filled, read = ([place.buffer for place in places] for places in (inputs, results))
    memory = plan_tight_memory(steps, cells, target, filled, read)
    (scratch_bytes,) = memory.scratch_sizes
    embedding = Embedding(
        inputs=tuple(int(memory.offsets[buffer]) for buffer in filled),
        results=tuple(int(memory.offsets[buffer]) for buffer in read),
        alignment=target.core.alignment,
        shared_bytes=memory.fixed_bytes,
        scratch_bytes=int(scratch_bytes),
    )
    return Plan(steps, memory, embedding)


def _ram_bytes(plan: Plan) -> int:
    assert plan.embedding is not None
    return plan.embedding.arena_bytes()
