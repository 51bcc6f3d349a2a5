"""Finds runs of stages to compute row by row, so that what passes between them stays in cache."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from togi.plan.buffers import Layout, Region
from togi.plan.fusion import Fusion, Stage
from togi.plan.layout import memory_order
from togi.plan.splitting import find_splits
from togi.targets import Core
from togi.tensor import Axis, Choice, Constant, Tensor
from togi.tensor.traversal import loads, walk

# A row must offer a register tile enough pixels, and a thread enough rows to repay those it recomputes.
_FEWEST_ROWS = 14
_MOST_WINDOWS = 2


@dataclass(frozen=True)
class RowWindow:
    """Row `r` of a stage reads rows `r * stride + first` to `r * stride + last` of the stage before it."""

    stride: int
    first: int
    last: int

    @property
    def rows(self) -> int:
        return self.last - self.first + 1


@dataclass
class Chain:
    stages: list[Stage]
    windows: list[RowWindow]
    """One between each stage and the next."""


def find_chains(fusion: Fusion, layouts: Mapping[Tensor, Layout], core: Core) -> list[Chain]:
    """Every stage in one chain, in an order in which the chains can run."""
    readers = Counter(tensor for stage in fusion.stages for tensor in _tensors_read(stage))
    by_output: dict[Tensor, Chain] = {}
    for stage in fusion.stages:
        chain = Chain([stage], [])
        for tensor in _tensors_read(stage):
            private = tensor in by_output and readers[tensor] == 1 and tensor not in fusion.slots
            window = (
                private and layouts[tensor].buffer.region is Region.ARENA and _window(tensor, stage, layouts)
            )
            if window:
                longer = Chain([*by_output[tensor].stages, stage], [*by_output[tensor].windows, window])
                if _pays(longer, layouts, core):
                    del by_output[tensor]
                    chain = longer
                    break
        by_output[stage.output] = chain
    return list(by_output.values())


def row_axis(stage: Stage, layouts: Mapping[Tensor, Layout]) -> Axis | None:
    """The outermost axis in memory, if the stage's nest can be stepped along it one row at a time."""
    order = memory_order(stage.output, layouts[stage.output])
    nodes = list(walk(stage.body))
    if any(isinstance(node, Choice) for node in nodes):
        return None
    splits = find_splits(index for node in nodes for index in node.indices_used)
    return axis if order and (axis := stage.output.axes[order[0]]) not in splits else None


def _tensors_read(stage: Stage) -> list[Tensor]:
    return list(dict.fromkeys(load.tensor for load in loads(stage.body)))


def _window(tensor: Tensor, reader: Stage, layouts: Mapping[Tensor, Layout]) -> RowWindow | None:
    row = row_axis(reader, layouts)
    order = memory_order(tensor, layouts[tensor])
    if row is None or not order:
        return None
    indices = [load.indices[order[0]] for load in loads(reader.body) if load.tensor is tensor]
    stride = indices[0].stride(row) or 0
    others = set(reader.output.axes) - {row}
    if stride <= 0 or any(index.stride(row) != stride or index.axes & others for index in indices):
        return None
    limits = [index.bounds({row: (0, 0)}) for index in indices]
    return RowWindow(stride, min(low for low, _ in limits), max(high for _, high in limits))


def _pays(chain: Chain, layouts: Mapping[Tensor, Layout], core: Core) -> bool:
    """Whether the last link spares traffic beyond the second-level cache, and the chain itself fits there."""
    if any(len(memory_order(stage.output, layouts[stage.output])) < 3 for stage in chain.stages):
        return False
    rows = [row_axis(stage, layouts) for stage in chain.stages]
    if any(row is None or row.extent < _FEWEST_ROWS for row in rows):
        return False
    sizes = [layouts[stage.output].buffer.bytes for stage in chain.stages]
    rings = sum(
        size // row.extent * w.rows for size, row, w in zip(sizes, rows, chain.windows, strict=False) if row
    )
    constants = {
        tensor for stage in chain.stages for tensor in _tensors_read(stage) if isinstance(tensor, Constant)
    }
    weights = sum(tensor.values.nbytes for tensor in constants)
    return (
        sum(window.rows > 1 for window in chain.windows) <= _MOST_WINDOWS
        and sizes[-2] > core.l2_bytes // 4
        and rings + weights < core.l2_bytes * 3 // 4
    )
