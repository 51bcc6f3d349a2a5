"""Runs the planning passes over a program, and over the bodies of its loops and branches."""

from collections.abc import Sequence
from dataclasses import replace

from togi.plan.algorithms import chosen_stages
from togi.plan.blocks import find_groups
from togi.plan.buffers import Buffer, Layout
from togi.plan.chains import Chain, RowWindow, find_chains, row_axis
from togi.plan.choices import Choices
from togi.plan.coded_weights import coded_weights
from togi.plan.containers import choose_containers
from togi.plan.folding import fold_into_weights
from togi.plan.fusion import Fusion, Stage, fuse
from togi.plan.inner_product import paired_factors
from togi.plan.kernel import Either, NestKernel, RoutineKernel, Step, While
from togi.plan.layout import as_ring, assign_layouts, dense_layout, laid_out_like
from togi.plan.nest import Sweep, build_nest
from togi.plan.operands import packed_operands
from togi.plan.partial_sums import partial_sums
from togi.plan.products import with_narrow_sum
from togi.plan.thrift import Thrift, find_thrifty_chains
from togi.plan.window_rows import window_rows
from togi.plan.winograd import winograd
from togi.targets import Target
from togi.tensor import (
    Branch,
    Constant,
    ForeignCall,
    Origin,
    Procedure,
    Program,
    Repetition,
    Routine,
    Symbol,
    Tensor,
    compute,
)

_ALGORITHMS = winograd, window_rows, partial_sums, packed_operands


class Planner:
    """The steps of one program. `cells` gathers, for all programs, where each count and step is kept."""

    def __init__(
        self,
        program: Program,
        results: Sequence[Tensor],
        places: Sequence[Layout],
        target: Target,
        cells: dict[Symbol, Buffer],
        thrift: Thrift | None,
        choices: Choices,
    ) -> None:
        """`places` are those of the program's inputs, which are dense, and then of `results`.

        With `thrift`, chains are chosen to save memory, and otherwise to stay in cache.
        """
        self._program, self._target, self._cells, self._thrift = program, target, cells, thrift
        self._choices = choices
        self._fusion = fusion = _stages(fuse(results, program.counts), target, choices)
        given = dict(zip((*program.inputs, *fusion.outputs), places, strict=True))
        self._layouts = assign_layouts(given, fusion, target.core)
        self._largest: dict[Tensor, int | None] = {stage.output: stage.largest for stage in fusion.stages}
        self._called: set[Procedure] = set()
        cells.update({symbol: self._layouts[tensor].buffer for symbol, tensor in fusion.counts.items()})

    def steps(self) -> tuple[Step, ...]:
        if self._thrift:
            chains = find_thrifty_chains(self._fusion, self._layouts, self._thrift)
        else:
            chains = find_chains(self._fusion, self._layouts, self._target.core, self._choices)
        loose = [chain.stages[0] for chain in chains if not chain.by_rows]
        groups = {s.output: g for g in find_groups(self._fusion, loose, self._layouts) for s in g.stages}
        steps: list[Step] = []
        for chain in chains:
            for procedure in self._fusion.procedures_before(chain.stages, self._called):
                steps += self._call(procedure)
            if (group := groups.get(chain.stages[0].output)) is None:
                steps += map(self._chain_kernel, self._with_paired_factors(chain))
            elif chain.stages[0] is group.stages[-1]:
                nests, blocking = group.nests(self._layouts, self._target.core)
                steps.append(NestKernel(nests, self._origins(group.stages), blocking=blocking))
        return tuple(steps)

    def _with_paired_factors(self, chain: Chain) -> list[Chain]:
        """A stage's new helper reads the same rows as the stage, so it slips into a chain just before it."""
        stages, windows, layouts = [], [], self._layouts
        for number, stage in enumerate(chain.stages):
            offered = paired_factors(stage, self._largest, self._target)
            *helpers, main = chosen_stages("factors", stage, offered, self._choices)
            for helper in helpers:
                layouts[helper.output] = laid_out_like(
                    helper.output, main.output, layouts[main.output], self._target.core
                )
            stages += [*helpers, main]
            windows += [RowWindow(1, 0, 0)] * len(helpers) + chain.windows[number : number + 1]
        return (
            [Chain(stages, windows, chain.serial)]
            if chain.by_rows
            else [Chain([stage], []) for stage in stages]
        )

    def _chain_kernel(self, chain: Chain) -> NestKernel:
        layouts = self._layouts
        rows = [row_axis(stage, layouts) if chain.by_rows else None for stage in chain.stages]
        for stage, window in zip(chain.stages, chain.windows, strict=False):
            layouts[stage.output] = as_ring(
                stage.output, layouts[stage.output], window.rows, self._target.core
            )
        nests = (build_nest(Sweep.of(s), layouts, row) for s, row in zip(chain.stages, rows, strict=True))
        return NestKernel(
            tuple(nests), self._origins(chain.stages), tuple(chain.windows), serial=chain.serial
        )

    def _origins(self, stages: Sequence[Stage]) -> tuple[Origin, ...]:
        return self._program.origins_of(tensor for stage in stages for tensor in stage.fused)

    def _call(self, procedure: Procedure) -> list[Step]:
        operands = [self._layouts[tensor] for tensor in self._fusion.operands[procedure]]
        results = [self._layouts[tensor] for tensor in procedure.results]
        origins = self._program.origins_of(procedure.results)
        if isinstance(procedure, Repetition):
            return self._loop(procedure, operands, results, origins)
        if isinstance(procedure, Branch):
            arms = (
                self._body(arm, [*operands[1:], *results]) for arm in (procedure.if_true, procedure.if_false)
            )
            return [Either(operands[0].buffer, *arms)]
        assert isinstance(procedure, Routine | ForeignCall)
        read, written = (tuple(layout.buffer for layout in layouts) for layouts in (operands, results))
        return [RoutineKernel(procedure, read, written, origins)]

    def _loop(
        self, loop: Repetition, operands: list[Layout], results: list[Layout], origins: tuple[Origin, ...]
    ) -> list[Step]:
        """What is carried lives in the results. The body writes its next value beside that, to be copied."""
        count = 1 + loop.carried
        flag, state = dense_layout(loop.operands[0]), results[1:count]
        following = [dense_layout(tensor) for tensor in loop.operands[1:count]]
        entries = [Layout(s.buffer, s.strides[1:], s.strides[0] * loop.step.extent) for s in results[count:]]
        self._cells[loop.step] = results[0].buffer

        def copies(first: int, sources: Sequence[Layout], destinations: Sequence[Layout]) -> list[Step]:
            pairs = zip(loop.operands[first:count], sources, destinations, strict=True)
            return [_copy(tensor, old, new, origins) for tensor, old, new in pairs if tensor.size != 0]

        # A flag that is true once the loop has been entered need not be set again.
        goes_on = isinstance(next_flag := loop.body.outputs[0], Constant) and bool(next_flag.values)
        body = replace(loop.body, outputs=loop.body.outputs[goes_on:])
        steps = self._body(body, [*state, *operands[count:], *[flag, *following, *entries][goes_on:]])
        stacks = tuple(stack.buffer for stack in results[count:])
        repeat = While(
            flag.buffer, results[0].buffer, loop.limit, (*steps, *copies(1, following, state)), stacks
        )
        return [*copies(0, operands[:count], [flag, *state]), repeat]

    def _body(self, body: Program, places: Sequence[Layout]) -> tuple[Step, ...]:
        settings = self._target, self._cells, self._thrift, self._choices
        return Planner(body, body.outputs, places, *settings).steps()


def _stages(fusion: Fusion, target: Target, choices: Choices) -> Fusion:
    stages = []
    for stage in fusion.stages:
        stage = with_narrow_sum(
            replace(stage, body=fold_into_weights(stage.body)), target.lanes > 1 and target.has_double_fpu
        )
        offered = (found for rule in _ALGORITHMS for found in rule(stage, target))
        for part in chosen_stages("algorithm", stage, offered, choices):
            stages += chosen_stages("weights", part, coded_weights(part, target), choices)
    return choose_containers(replace(fusion, stages=tuple(stages)), target)


def _copy(tensor: Tensor, source: Layout, destination: Layout, origins: tuple[Origin, ...]) -> NestKernel:
    value = Tensor(tensor.name, tensor.shape, tensor.dtype)
    copy = compute(tensor.shape, lambda *at: value[at])
    nest = build_nest(Sweep.of(Stage(copy, copy.body, ())), {value: source, copy: destination})
    return NestKernel((nest,), origins)
