"""Chooses chains to lower the peak of live bytes, for a core whose memory is small rather than slow."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from togi.plan.buffers import Buffer, Layout, Region
from togi.plan.chains import Chain, find_runs, ring_bytes, row_axis, row_window, tensors_read
from togi.plan.fusion import Fusion, Stage
from togi.plan.layout import memory_order
from togi.tensor import Placeholder, Tensor
from togi.tensor.extent import typical
from togi.tensor.traversal import loads

# An output that is written over its operand stays about this many rows behind the reading.
_ROWS_BEHIND = 2


@dataclass(frozen=True)
class Thrift:
    """How much speed a plan may give up for memory."""

    longest_chain: int = 3
    fewest_dimensions: int = 3
    """Of a tensor that is computed by rows. With two, a row leaves a register tile only one axis."""
    overwrites_rows: bool = False
    """Whether a kernel may run on one thread, and write each row over operand rows that it is done with."""


ESCALATION = tuple(Thrift(longest, 2, overwrites_rows=True) for longest in (1, 2, 3, 5, 8))
"""What to try, in this order, while a plan is too large."""


@dataclass(frozen=True)
class _Option:
    """One way to run the stages from number `start` on as a kernel."""

    start: int
    chain: Chain
    live_bytes: int


def find_thrifty_chains(fusion: Fusion, layouts: Mapping[Tensor, Layout], thrift: Thrift) -> list[Chain]:
    """Every stage in one chain, with as few stages run by rows as the lowest peak allows."""

    def has_rows(stage: Stage) -> bool:
        dimensions = memory_order(stage.output, layouts[stage.output])
        return row_axis(stage, layouts) is not None and len(dimensions) >= thrift.fewest_dimensions

    runs = find_runs(fusion, layouts, lambda writer, reader: has_rows(writer) and has_rows(reader))
    pressure = _Pressure([stage for run in runs for stage in run.stages], fusion, layouts)
    endings: list[list[_Option]] = []
    for run in runs:
        first = len(endings)
        for end, last in enumerate(run.stages, 1):
            options = []
            for start in range(max(end - thrift.longest_chain, 0), end):
                piece = run.piece(start, end)
                ways = (
                    [piece, replace(piece, serial=True)]
                    if thrift.overwrites_rows and has_rows(last)
                    else [piece]
                )
                options += [_Option(first + start, way, pressure.during(way, first + start)) for way in ways]
            endings.append(options)
    return _cheapest(endings, _lowest_peak(endings))


def _lowest_peak(endings: Sequence[Sequence[_Option]]) -> int:
    """`endings` holds, for each stage, the options that end with it."""
    peaks = [0]
    for options in endings:
        peaks.append(min(max(peaks[option.start], option.live_bytes) for option in options))
    return peaks[-1]


def _cheapest(endings: Sequence[Sequence[_Option]], peak: int) -> list[Chain]:
    """Each ring costs one, and so does each kernel that is left to one thread."""
    costs: dict[int, int] = {0: 0}
    picks: dict[int, _Option] = {}

    def cost(option: _Option) -> int:
        return costs[option.start] + len(option.chain.windows) + option.chain.serial

    for end, options in enumerate(endings, 1):
        if fitting := [option for option in options if option.start in costs and option.live_bytes <= peak]:
            picks[end] = min(fitting, key=lambda option: (cost(option), option.live_bytes))
            costs[end] = cost(picks[end])
    chains, end = [], len(endings)
    while end:
        chains.append(picks[end].chain)
        end = picks[end].start
    return chains[::-1]


class _Pressure:
    """Estimates the bytes that are live while a chain runs. It steers choices, and nothing relies on it."""

    def __init__(self, stages: Sequence[Stage], fusion: Fusion, layouts: Mapping[Tensor, Layout]) -> None:
        self._layouts = layouts
        self._first = {layout.buffer: -1 for t, layout in layouts.items() if isinstance(t, Placeholder)}
        self._last: dict[Buffer, int] = {}
        for number, stage in enumerate(stages):
            for tensor in stage.output, *self._operands(stage):
                self._first.setdefault(layouts[tensor].buffer, number)
                self._last[layouts[tensor].buffer] = number
        self._last |= {layouts[tensor].buffer: len(stages) for tensor in fusion.outputs}
        changes = [0] * (len(stages) + 2)
        for buffer in self._first.keys() & self._last.keys():
            changes[self._first[buffer] + 1] += _bytes(buffer)
            changes[self._last[buffer] + 1] -= _bytes(buffer)
        self._live_before = list(itertools.accumulate(changes))

    def during(self, chain: Chain, start: int) -> int:
        """`start` is the number of the chain's first stage."""
        total = self._live_before[start] + ring_bytes(chain, self._layouts)
        output = self._layouts[chain.stages[-1].output].buffer
        if self._first[output] < start:
            return total
        return total + _bytes(output) - max(self._savings(chain, start), default=0)

    def _savings(self, chain: Chain, start: int) -> Iterator[int]:
        """What the output could share with each operand that dies in the chain."""
        layouts, last, end = self._layouts, chain.stages[-1], start + len(chain.stages)
        output = layouts[last.output]
        for tensor in {tensor for stage in chain.stages for tensor in self._operands(stage)}:
            operand = layouts[tensor]
            if self._first[operand.buffer] >= start or self._last[operand.buffer] >= end:
                continue
            shared = min(_bytes(operand.buffer), _bytes(output.buffer))
            readers = [stage for stage in chain.stages if tensor in tensors_read(stage)]
            if len(readers) == 1 and readers[0] is last and self._reads_in_place(last, tensor):
                yield shared
            elif chain.serial and all(row_window(tensor, reader, layouts) for reader in readers):
                rows = typical(last.output.shape[memory_order(last.output, output)[0]])
                yield shared - shared * min(_ROWS_BEHIND, rows) // rows

    def _reads_in_place(self, stage: Stage, tensor: Tensor) -> bool:
        written = self._layouts[stage.output].address([axis.index for axis in stage.output.axes])
        read = (
            self._layouts[tensor].address(load.indices) for load in loads(stage.body) if load.tensor is tensor
        )
        return tensor.dtype.itemsize == stage.output.dtype.itemsize and all(at == written for at in read)

    def _operands(self, stage: Stage) -> list[Tensor]:
        return [tensor for tensor in tensors_read(stage) if tensor in self._layouts]


def _bytes(buffer: Buffer) -> int:
    return typical(buffer.needed_bytes) if buffer.region is Region.ARENA else 0
