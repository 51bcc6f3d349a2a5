"""Turns declarations into kernels over buffers: fusion, layout, chains and one arena."""

from dataclasses import dataclass, replace

from togi.plan.arena import Memory, plan_memory
from togi.plan.buffers import Buffer, Region
from togi.plan.chains import RowWindow, find_chains, row_axis
from togi.plan.folding import fold_into_weights
from togi.plan.fusion import fuse
from togi.plan.kernel import Kernel
from togi.plan.layout import as_ring, assign_layouts
from togi.plan.nest import Nest, build_nest
from togi.plan.winograd import with_winograd
from togi.targets import Target
from togi.tensor import Program

__all__ = ["Buffer", "Kernel", "Memory", "Nest", "Plan", "Region", "RowWindow", "make_plan"]


@dataclass(frozen=True)
class Plan:
    kernels: tuple[Kernel, ...]
    memory: Memory

    def __str__(self) -> str:
        lines = [
            f"arena: {self.memory.arena_bytes} bytes; scratch: {self.memory.scratch_bytes} bytes a thread"
        ]
        for number, kernel in enumerate(self.kernels):
            nodes = ", ".join(origin.name for origin in kernel.origins)
            lines.append(f"kernel {number}, after {list(self.memory.dependencies[number])}: {nodes}")
            for nest in kernel.nests:
                place = self.memory.offsets.get(nest.output, nest.output.position)
                lines.append(f"    {nest.output.region.value} {place}: {nest.format()}")
        return "\n".join(lines)


def make_plan(program: Program, target: Target) -> Plan:
    fusion = fuse(program.outputs)
    folded = (replace(stage, body=fold_into_weights(stage.body)) for stage in fusion.stages)
    fusion = replace(fusion, stages=tuple(part for stage in folded for part in with_winograd(stage, target)))
    layouts = assign_layouts(program.inputs, fusion)
    kernels = []
    for chain in find_chains(fusion, layouts, target.core):
        rows = [row_axis(stage, layouts) if chain.windows else None for stage in chain.stages]
        for stage, window in zip(chain.stages, chain.windows, strict=False):
            layouts[stage.output] = as_ring(stage.output, layouts[stage.output], window.rows)
        nests = tuple(build_nest(stage, layouts, row) for stage, row in zip(chain.stages, rows, strict=True))
        fused = (tensor for stage in chain.stages for tensor in stage.fused)
        origins = dict.fromkeys(program.origins[tensor] for tensor in fused if tensor in program.origins)
        kernels.append(Kernel(nests, tuple(chain.windows), tuple(origins)))
    return Plan(tuple(kernels), plan_memory(kernels))
