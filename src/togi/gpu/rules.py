"""The schedules that a nest allows on a device, ranked by an estimate of their time."""

import itertools
import math
from collections.abc import Iterator

from togi.gpu.facts import Facts
from togi.gpu.schedule import VECTOR_LANES, GpuSchedule, Matrices, fault_in
from togi.plan import Choices, Nest
from togi.plan.choices import key_of
from togi.tensor import Axis, Index
from togi.tensor.traversal import loads

_PLAIN_ITEMS = 64
_DEEPEST = 16
_GPU_GROUPS = [
    (r, c) for r in (1, 2, 4, 8, 16, 32, 64) for c in (1, 2, 4, 8, 16, 32, 64) if 32 <= r * c <= 256
]
_CPU_GROUPS = [(rows, 1) for rows in (1, 2, 3, 4, 5, 7, 8, 16)]

# The estimate counts a work item's instructions, with these costs for what is not arithmetic.
_GLOBAL_LOAD, _LOCAL_LOAD, _BARRIER, _ITEM_START, _GROUP_START = 8, 1, 40, 30, 60
# A GPU runs this many items in step, and needs this many on each compute unit to hide its latencies.
_WARP, _ITEMS_FOR_A_UNIT = 32, 256
_ACCUMULATE_LATENCY, _FETCH, _STRIDED_FETCH = 8, 4, 4


def plain_schedule(nest: Nest, facts: Facts) -> GpuSchedule:
    """One work item for each output, with neighbours in memory side by side."""
    name, matrices = [*Matrices.all_of(nest).items()][-1]
    items = min(_PLAIN_ITEMS, facts.most_items)
    across = min(items, 1 << (matrices.columns - 1).bit_length())
    return GpuSchedule(name, group_rows=min(items // across, matrices.rows), group_columns=across)


def ranked_schedules(nest: Nest, facts: Facts, local_memory: bool = True) -> list[GpuSchedule]:
    """The likeliest to be fast come first."""
    costs: dict[GpuSchedule, float] = {}
    for matrices in Matrices.all_of(nest).values():
        estimate = _Estimate(matrices, facts)
        for schedule in _candidates(matrices, facts):
            if (local_memory or not schedule.depth) and not fault_in(schedule, matrices, facts):
                costs[schedule] = estimate(schedule)
    return sorted(costs, key=costs.__getitem__) or [plain_schedule(nest, facts)]


def schedule_key(nest: Nest) -> str:
    return key_of("gpu", nest.axes, nest.body, nest.address, nest.output.dtype)


def recorded_schedule(nest: Nest, facts: Facts, choices: Choices) -> GpuSchedule | None:
    if not choices.answers or (text := choices.answers.get(key := schedule_key(nest))) is None:
        return None
    if (schedule := GpuSchedule.parse(text)) is None:
        choices.reject(key, "it is not a schedule")
    elif fault := fault_in(schedule, Matrices.all_of(nest).get(schedule.column), facts):
        choices.reject(key, fault)
    else:
        return schedule
    return None


def _candidates(matrices: Matrices, facts: Facts) -> Iterator[GpuSchedule]:
    widest = max(n for n in VECTOR_LANES if n <= min(matrices.columns, facts.lanes if facts.is_cpu else 4))
    reduced = matrices.nest.reduce_axes
    depths = [0]
    if matrices.factors and facts.local_bytes:
        depths.append(max(n for n in range(1, _DEEPEST + 1) if reduced[-1].length % n == 0))
    tiles = itertools.product(
        (1, 2, 3, 4, 5, 6, 7, 8, 12) if reduced and facts.is_cpu else (1, 2, 4, 8) if reduced else (1,),
        (1, 2, 3, 4) if facts.is_cpu else (1, 2),
        {widest, widest if facts.is_cpu else 1},
    )
    for rows, vectors, lanes in tiles:
        registers = (rows + 1) * vectors * (1 if facts.is_cpu else lanes) + 2
        if rows > matrices.rows or (vectors - 1) * lanes >= matrices.columns or registers > facts.registers:
            continue
        for group, depth in itertools.product(_CPU_GROUPS if facts.is_cpu else _GPU_GROUPS, depths):
            yield GpuSchedule(matrices.column.name, rows, vectors, lanes, *group, depth)


class _Estimate:
    def __init__(self, matrices: Matrices, facts: Facts) -> None:
        self._matrices, self._facts = matrices, facts
        nest, column = matrices.nest, matrices.column
        self._terms = math.prod(axis.length for axis in nest.reduce_axes)
        summed = loads(nest.reduction) if nest.reduction else []
        self._summed, self._others = (
            [
                (_stride(nest.flat_index(x), column, x.free_axes), self._varies_by_row(x.free_axes))
                for x in reads
            ]
            for reads in (summed, [load for load in nest.loads if load not in summed])
        )
        self._others.append((_stride(nest.address, column, frozenset(nest.axes)), True))

    def __call__(self, schedule: GpuSchedule) -> float:
        facts, tile = self._facts, schedule.rows * schedule.vectors
        groups = math.prod(self._matrices.groups(schedule))
        ends = _ITEM_START * schedule.rows + self._memory(self._others, schedule)
        if facts.is_cpu:
            step = max(tile, _ACCUMULATE_LATENCY) + self._memory(self._summed, schedule) / 2
            # A group's first item fetches the weights for all, and slowly unless they lie in panels.
            is_strided = self._matrices.panel(schedule) > schedule.block_columns
            step += schedule.vectors * (_STRIDED_FETCH * is_strided + _FETCH / schedule.items)
            group = schedule.items * (self._terms * step + ends) + _GROUP_START
            return -(-groups // facts.compute_units) * group
        step = tile * schedule.lanes + self._memory(self._summed, schedule)
        if schedule.depth:
            fetched = (schedule.block_rows + schedule.block_columns / schedule.lanes) / schedule.items
            read = (schedule.rows + schedule.vectors) * _LOCAL_LOAD
            step = tile * schedule.lanes + fetched * _GLOBAL_LOAD + read + _BARRIER / schedule.depth
        items = -(-groups // facts.compute_units) * schedule.items
        return max(items, _ITEMS_FOR_A_UNIT) * (self._terms * step + ends) + items + groups

    def _varies_by_row(self, axes: frozenset[Axis]) -> bool:
        return not axes.isdisjoint(self._matrices.row_axes)

    def _memory(self, accesses: list[tuple[int | None, bool]], schedule: GpuSchedule) -> float:
        """Each access has its stride along the columns, and whether it varies along the rows."""
        total = 0.0
        for stride, by_row in accesses:
            count = (schedule.rows if by_row else 1) * (schedule.vectors if stride != 0 else 1)
            count *= 1 if stride in (0, 1) else schedule.lanes
            if not self._facts.is_cpu:
                # A warp pays for each stretch of memory that it touches.
                across = min(schedule.group_columns, _WARP)
                stretches = (_WARP // across if by_row else 1) * (1 if stride in (0, 1) else across)
                count *= _GLOBAL_LOAD + stretches // 2
            total += count
        return total


def _stride(address: Index | None, column: Axis, axes: frozenset[Axis]) -> int | None:
    """Without an address, it is a constant, which is laid out to suit."""
    if address is None:
        return int(column in axes)
    stride = address.stride(column)
    return None if stride is None else int(stride)
