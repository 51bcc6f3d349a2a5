"""Turns declarations into kernels over buffers: fusion, algorithms, layout, chains and one arena."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from togi.plan.arena import Memory, plan_memory
from togi.plan.buffers import Buffer, Layout, Region
from togi.plan.chains import Chain, RowWindow, find_chains, row_axis
from togi.plan.containers import choose_containers
from togi.plan.folding import fold_into_weights
from togi.plan.fusion import fuse
from togi.plan.inner_product import with_paired_factors
from togi.plan.kernel import Kernel
from togi.plan.layout import as_ring, assign_layouts, laid_out_like
from togi.plan.nest import Nest, build_nest
from togi.plan.products import with_narrow_sum
from togi.plan.winograd import with_winograd
from togi.targets import Target
from togi.tensor import Program, Tensor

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
    fusion = fuse(program.results)
    folded = (with_narrow_sum(replace(stage, body=fold_into_weights(stage.body))) for stage in fusion.stages)
    fusion = replace(fusion, stages=tuple(part for stage in folded for part in with_winograd(stage, target)))
    fusion = choose_containers(fusion, target)
    layouts = assign_layouts(program.inputs, fusion)
    largest: dict[Tensor, int | None] = {stage.output: stage.largest for stage in fusion.stages}
    kernels = [
        _kernel(part, layouts, program)
        for chain in find_chains(fusion, layouts, target.core)
        for part in _with_paired_factors(chain, largest, layouts, target)
    ]
    return Plan(tuple(kernels), plan_memory(kernels))


def _with_paired_factors(
    chain: Chain, largest: Mapping[Tensor, int | None], layouts: dict[Tensor, Layout], target: Target
) -> list[Chain]:
    """A stage's new helper reads the same rows as the stage, so it slips into a chain just before it."""
    stages, windows = [], []
    for number, stage in enumerate(chain.stages):
        *helpers, main = with_paired_factors(stage, largest, target)
        for helper in helpers:
            layouts[helper.output] = laid_out_like(helper.output, main.output, layouts[main.output])
        stages += [*helpers, main]
        windows += [RowWindow(1, 0, 0)] * len(helpers) + chain.windows[number : number + 1]
    return [Chain(stages, windows)] if chain.windows else [Chain([stage], []) for stage in stages]


def _kernel(chain: Chain, layouts: dict[Tensor, Layout], program: Program) -> Kernel:
    rows = [row_axis(stage, layouts) if chain.windows else None for stage in chain.stages]
    for stage, window in zip(chain.stages, chain.windows, strict=False):
        layouts[stage.output] = as_ring(stage.output, layouts[stage.output], window.rows)
    nests = tuple(build_nest(stage, layouts, row) for stage, row in zip(chain.stages, rows, strict=True))
    fused = (tensor for stage in chain.stages for tensor in stage.fused)
    origins = dict.fromkeys(program.origins[tensor] for tensor in fused if tensor in program.origins)
    return Kernel(nests, tuple(chain.windows), tuple(origins))
