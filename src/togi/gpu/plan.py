"""A program as a line of kernels over buffers, one for each stored tensor. Nothing is chained or blocked."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from togi.errors import UnsupportedError
from togi.gpu.facts import Facts
from togi.plan import Buffer, Choices, Nest, Region
from togi.plan.algorithms import chosen_stages
from togi.plan.buffers import Layout
from togi.plan.folding import fold_into_weights
from togi.plan.fusion import Fusion, Stage, fuse
from togi.plan.layout import assign_layouts, dense_layouts
from togi.plan.nest import Sweep, build_nest
from togi.plan.partial_sums import split_sums
from togi.plan.products import with_narrow_sum
from togi.targets import Core
from togi.tensor import Concatenation, DeviceCall, Origin, Procedure, Program, Result, Tensor
from togi.tensor.traversal import topological_order

_LONGEST_BUFFER = 2**31 - 1
# Fewer outputs than this for each compute unit leave most of a GPU idle.
_OUTPUTS_FOR_A_UNIT = 256
# Without lines to stagger, every buffer is dense.
_CORE = Core().without_caches()


@dataclass(frozen=True)
class UserKernel:
    call: DeviceCall
    operands: tuple[Buffer, ...]
    outputs: tuple[Buffer, ...]


@dataclass(frozen=True)
class Step:
    work: Nest | UserKernel
    origins: tuple[Origin, ...]


@dataclass(frozen=True)
class GpuPlan:
    inputs: tuple[Buffer, ...]
    results: tuple[Buffer, ...]
    steps: tuple[Step, ...]


def obstacle_in(program: Program, facts: Facts) -> str | None:
    """Why the program has no form on the device, if it has none."""
    tensors = topological_order(program.results, program.counts)
    if program.counts:
        return "the size of its results depends on the data"
    if any(isinstance(t, Result) and not isinstance(t.procedure, DeviceCall) for t in tensors):
        return "it is a loop of serial steps, and not a tensor expression"
    if not facts.has_doubles and any(t.dtype.kind == "f" and t.dtype.itemsize == 8 for t in tensors):
        return "the device has no float64"
    if any(int(tensor.size) > _LONGEST_BUFFER for tensor in tensors):
        return "a tensor has more elements than 32 bits can count"
    return None


def make_gpu_plan(
    program: Program, facts: Facts, splits_sums: bool = True, concat_in_place: bool = True
) -> GpuPlan:
    if obstacle := obstacle_in(program, facts):
        raise UnsupportedError(f"The model cannot run on an OpenCL device, since {obstacle}.")
    wholes = (t for t in topological_order(program.results) if isinstance(t, Concatenation))
    fusion = fuse(program.results, kept=() if concat_in_place else [p for t in wholes for p in t.parts])
    stages = (part for stage in fusion.stages for part in _rewritten(stage, facts, splits_sums))
    fusion = replace(fusion, stages=tuple(stages))
    inputs, results = (
        dense_layouts(program.inputs, Region.INPUT),
        dense_layouts(fusion.outputs, Region.OUTPUT),
    )
    given = dict(zip((*program.inputs, *fusion.outputs), inputs + results, strict=True))
    return GpuPlan(
        tuple(layout.buffer for layout in inputs),
        tuple(layout.buffer for layout in results),
        tuple(_steps(program, fusion, given)),
    )


def _rewritten(stage: Stage, facts: Facts, splits_sums: bool) -> list[Stage]:
    stage = with_narrow_sum(replace(stage, body=fold_into_weights(stage.body)), vectors_of_doubles=False)
    few = facts.compute_units * (facts.lanes if facts.is_cpu else _OUTPUTS_FOR_A_UNIT)
    offered = split_sums(stage, lambda terms, outputs: splits_sums and outputs < few)
    return chosen_stages("algorithm", stage, offered, Choices())


def _steps(program: Program, fusion: Fusion, given: dict[Tensor, Layout]) -> Iterator[Step]:
    layouts = assign_layouts(given, fusion, _CORE)
    called: set[Procedure] = set()
    for stage in fusion.stages:
        for call in fusion.procedures_before([stage], called):
            assert isinstance(call, DeviceCall)
            read, written = (
                tuple(layouts[t].buffer for t in ts) for ts in (fusion.operands[call], call.results)
            )
            yield Step(UserKernel(call, read, written), program.origins_of(call.results))
        yield Step(build_nest(Sweep.of(stage), layouts), program.origins_of(stage.fused))
