"""Finds runs of stages to compute row by row, so that what passes between them stays in cache."""

import itertools
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from togi.plan.buffers import Layout
from togi.plan.choices import Choices, key_of
from togi.plan.fusion import Fusion, Stage
from togi.plan.layout import memory_order
from togi.plan.splitting import find_splits
from togi.targets import Core
from togi.tensor import Axis, Choice, Constant, Tensor
from togi.tensor.extent import symbols_of, typical
from togi.tensor.traversal import loads, walk

# A row must offer a register tile enough pixels, and a thread enough rows to repay those it recomputes.
_FEWEST_ROWS = 14
_MOST_WINDOWS = 2
_STORED, _CHAINED = "stored", "chained"


@dataclass(frozen=True)
class RowWindow:
    """Row `r` of a stage reads rows `r * stride + first` to `r * stride + last` of the stage before it."""

    stride: int
    first: int
    last: int

    @property
    def rows(self) -> int:
        return self.last - self.first + 1

    def mirrored(self, written: int, reading: int) -> "RowWindow":
        """With the rows of both stages counted from the last. The arguments say how many each has."""
        turn = written - 1 - (reading - 1) * self.stride
        return RowWindow(self.stride, turn - self.last, turn - self.first)


@dataclass
class Chain:
    stages: list[Stage]
    windows: list[RowWindow]
    """One between each stage and the next."""
    serial: bool = False
    """Whether one thread computes all the rows in turn, so that they may overwrite an operand's."""

    @property
    def by_rows(self) -> bool:
        return self.serial or bool(self.windows)

    def piece(self, start: int, end: int) -> "Chain":
        return Chain(self.stages[start:end], self.windows[start : end - 1])


def find_chains(
    fusion: Fusion, layouts: Mapping[Tensor, Layout], core: Core, choices: Choices
) -> list[Chain]:
    """Every stage in one chain, in an order in which the chains can run."""

    def have_rows(fewest: int, *stages: Stage) -> bool:
        return all(_rows(stage, layouts) >= fewest for stage in stages)

    def spills(writer: Stage, reader: Stage) -> bool:
        large = typical(layouts[writer.output].buffer.bytes) > core.l2_bytes // 4
        return large and have_rows(_FEWEST_ROWS, writer, reader)

    chains = (chain for run in find_runs(fusion, layouts, spills) for chain in _cut(run, layouts, core))
    favoured = {(a.output, b.output) for chain in chains for a, b in itertools.pairwise(chain.stages)}

    def chosen(writer: Stage, reader: Stage) -> bool:
        if not have_rows(_FEWEST_ROWS // 2, writer, reader):
            return False
        key = key_of("link", writer.output.axes, writer.body, key_of("", reader.output.axes, reader.body))
        default = _CHAINED if (writer.output, reader.output) in favoured else _STORED
        return choices.pick(key, (_STORED, _CHAINED), default, (*writer.fused, *reader.fused)) == _CHAINED

    return find_runs(fusion, layouts, chosen)


def find_runs(
    fusion: Fusion, layouts: Mapping[Tensor, Layout], worth_linking: Callable[[Stage, Stage], bool]
) -> list[Chain]:
    """The longest chains in which each stage and its only reader are `worth_linking`."""
    readers = Counter(tensor for stage in fusion.stages for tensor in tensors_read(stage))
    runs: dict[Tensor, Chain] = {}
    for stage in fusion.stages:
        run = Chain([stage], [])
        for tensor in tensors_read(stage):
            if tensor not in runs or readers[tensor] > 1 or tensor in fusion.slots or tensor in fusion.dense:
                continue
            window = row_window(tensor, stage, layouts)
            if window and worth_linking(runs[tensor].stages[-1], stage):
                run = runs.pop(tensor)
                run.stages.append(stage)
                run.windows.append(window)
                break
        runs[stage.output] = run
    return list(runs.values())


def ring_bytes(chain: Chain, layouts: Mapping[Tensor, Layout]) -> int:
    return sum(
        max(map(typical, layouts[stage.output].strides)) * stage.output.dtype.itemsize * window.rows
        for stage, window in zip(chain.stages, chain.windows, strict=False)
    )


def row_axis(stage: Stage, layouts: Mapping[Tensor, Layout]) -> Axis | None:
    """The outermost axis in memory, if the stage's nest can be stepped along it one row at a time."""
    order = memory_order(stage.output, layouts[stage.output])
    nodes = list(walk(stage.body))
    if any(isinstance(node, Choice) for node in nodes):
        return None
    splits = find_splits(index for node in nodes for index in node.indices_used)
    return axis if order and (axis := stage.output.axes[order[0]]) not in splits else None


def tensors_read(stage: Stage) -> list[Tensor]:
    return list(dict.fromkeys(load.tensor for load in loads(stage.body)))


def row_window(tensor: Tensor, reader: Stage, layouts: Mapping[Tensor, Layout]) -> RowWindow | None:
    row = row_axis(reader, layouts)
    order = memory_order(tensor, layouts[tensor])
    if row is None or not order:
        return None
    indices = [load.indices[order[0]] for load in loads(reader.body) if load.tensor is tensor]
    stride = indices[0].stride(row) or 0
    others = set(reader.output.axes) - {row}
    limits = [limit for index in indices for limit in index.bounds({row: (0, 0)})]
    if symbols_of(stride, *limits) or stride <= 0:
        return None
    if any(index.stride(row) != stride or index.axes & others for index in indices):
        return None
    return RowWindow(int(stride), int(min(limits)), int(max(limits)))


def _rows(stage: Stage, layouts: Mapping[Tensor, Layout]) -> int:
    """None count unless each has both pixels and channels."""
    row = row_axis(stage, layouts)
    return typical(row.extent) if row and len(memory_order(stage.output, layouts[stage.output])) > 2 else 0


def _cut(run: Chain, layouts: Mapping[Tensor, Layout], core: Core) -> list[Chain]:
    """The pieces of `run` that each fit in cache and leave the fewest bytes stored between them."""
    best: list[tuple[int, list[Chain]]] = [(0, [])]
    for end, last in enumerate(run.stages, 1):
        options = []
        for start in reversed(range(end)):
            piece = run.piece(start, end)
            if piece.windows and not _fits(piece, layouts, core):
                break
            stored, pieces = best[start]
            options.append((stored + typical(layouts[last.output].buffer.bytes), [*pieces, piece]))
        best.append(min(options, key=lambda option: option[0]))
    return best[-1][1]


def _fits(chain: Chain, layouts: Mapping[Tensor, Layout], core: Core) -> bool:
    constants = {
        tensor for stage in chain.stages for tensor in tensors_read(stage) if isinstance(tensor, Constant)
    }
    weights = sum(tensor.values.nbytes for tensor in constants)
    overlaps = sum(window.rows > window.stride for window in chain.windows)
    return overlaps <= _MOST_WINDOWS and ring_bytes(chain, layouts) + weights < core.l2_bytes * 3 // 4
