"""A schedule as numbers, from which the cost model learns. None is measured."""

import math
from collections import defaultdict
from collections.abc import Mapping

from togi.schedule import Schedule
from togi.schedule.profile import Profile, Stream, window_reads
from togi.schedule.schedule import tile_sizes
from togi.schedule.tiles import Tile, cycles, registers_for, registers_needed
from togi.tensor import Axis
from togi.tensor.extent import typical

_LINE_BYTES = 64
_SET_SPAN_BYTES = 4096


def estimated_cycles(schedule: Schedule, profile: Profile) -> float:
    """What the model behind the defaults says, which knows tiles of two axes and nothing of loop order."""
    return cycles(_Tiling(schedule, profile).tile, profile, profile.target)


def features(schedule: Schedule, profile: Profile) -> list[float]:
    """The first is the logarithm of `estimated_cycles`."""
    tiling, nest, core = _Tiling(schedule, profile), profile.nest, profile.target.core
    tile, counts = tiling.tile, tiling.counts
    terms = math.prod(axis.length for axis in tiling.order)
    sums = math.prod(counts[axis] for axis in {*nest.axes, tile.vector} if axis)
    unrolled = math.prod(counts.values())
    streams = profile.term_streams or profile.epilogue_streams
    loads = defaultdict[object, float](float)
    for stream in streams:
        stride = stream.strides.get(tile.vector, 0) if tile.vector else 0
        loads[stride if stride in (0, 1) else "gathered"] += tiling.values(stream) / unrolled
    passes = math.prod(tiling.trips(axis) for axis in nest.reduce_axes)
    guarded = {axis for condition in nest.conditions for axis in condition.index.axes}
    extra_registers = registers_needed(tile, profile, profile.target) - tile.vectors * tile.pixels
    in_memory_order = [axis for axis in tiling.order if axis in nest.axes and tiling.trips(axis) > 1]
    traffic = (tiling.traffic(share) for share in (core.l1_bytes // 2, core.l1_bytes, core.l2_bytes * 3 // 4))
    return [
        math.log(cycles(tile, profile, profile.target)),
        sums,
        sums + extra_registers - registers_for(profile, profile.target),
        tile.vectors,
        sum(counts[axis] > 1 for axis in nest.axes),
        math.log2(unrolled),
        math.log2(unrolled / sums),
        math.log2(passes),
        math.log2(tiling.trips(tiling.order[-1])) if tiling.order else 0,
        loads[0],
        loads[1],
        loads["gathered"],
        loads[0] + loads[1] + 8 * loads["gathered"],
        tile.vector in nest.reduce_axes,
        tile.vector in nest.axes and nest.address.stride(tile.vector) != 1,
        tile.vector in guarded,
        tile.window is not None,
        sum(counts[axis] > 1 for axis in guarded if axis in nest.axes),
        sum(counts[axis] == 1 for axis in guarded if axis in nest.reduce_axes),
        bool(tiling.order) and tiling.order[-1] in guarded and tiling.trips(tiling.order[-1]) > 1,
        math.prod(axis.length / (tiling.trips(axis) * tiling.steps[axis]) for axis in tiling.order),
        tiling.smallest_tile(),
        math.log2(unrolled) + sum(map(tiling.kinds_of_tile, tiling.order)) + len(guarded),
        max((tiling.rows_in_one_set(stream) for stream in streams), default=0),
        math.log2(abs(typical(nest.address.stride(in_memory_order[-1]) or 0)) + 1) if in_memory_order else 0,
        bool(in_memory_order) and in_memory_order[-1] is tile.vector,
        *(math.log2(moved / terms) for moved in traffic),
        len(schedule.blocks),
        schedule.prefetch,
        schedule.group,
    ]


class _Tiling:
    def __init__(self, schedule: Schedule, profile: Profile) -> None:
        nest = profile.nest
        self._schedule, self._profile = schedule, profile
        self._axes = axes = {axis.name: axis for axis in (*nest.axes, *nest.reduce_axes)}
        self.order = [axes[loop.axis] for loop in schedule.loops]
        self.steps = {axes[loop.axis]: loop.step for loop in schedule.loops}
        vector, window = (axes.get(name or "") for name in (schedule.vector, schedule.window))
        widths = dict.fromkeys(nest.reduce_axes[-1:], schedule.group) | {vector: profile.target.lanes}
        self.counts = {a: -(-min(step, a.length) // widths.get(a, 1)) for a, step in self.steps.items()}
        """The instructions' worth of each axis in one tile."""
        tiled = [a for a in nest.axes if self.counts[a] > 1 and a is not vector and a not in nest.unrolled]
        pixel = tiled[-1] if tiled else None
        slides = pixel and window and profile.slides(pixel, window)
        self.tile = Tile(
            vector,
            self.counts[vector] if vector else 1,
            pixel,
            self.counts[pixel] if pixel else 1,
            window if slides else None,
        )

    def trips(self, axis: Axis) -> int:
        return -(-axis.length // self.steps[axis])

    def kinds_of_tile(self, axis: Axis) -> int:
        return len(self._sizes(axis)) - 1

    def smallest_tile(self) -> float:
        """As a share of a whole one."""
        return math.prod(self._sizes(axis)[-1][1] / self.steps[axis] for axis in self._profile.nest.axes)

    def values(self, stream: Stream) -> float:
        """The loads of a stream in one pass."""
        tile, counts = self.tile, {axis: self.counts[axis] for axis in stream.strides}
        if tile.window in counts and tile.pixel in counts and not stream.constant:
            slide = self._profile.slides(tile.pixel, tile.window)
            counts[tile.pixel] = window_reads(slide, counts[tile.pixel], counts.pop(tile.window))
        return math.prod(counts.values())

    def rows_in_one_set(self, stream: Stream) -> int:
        """How many of a tile's rows compete for the ways of one set of the first-level cache."""
        strides = {axis: typical(stride or 0) * stream.item_bytes for axis, stride in stream.strides.items()}
        return math.prod(self.counts[a] for a, n in strides.items() if n and n % _SET_SPAN_BYTES == 0)

    def traffic(self, capacity: int) -> float:
        """The bytes that enter a cache. A loop whose body fits brings in its data once."""
        loops = [(self._axes[block.axis], block.step) for block in self._schedule.blocks]
        spans, trips = {axis: axis.length for axis in self.order}, 1.0
        moved = self._footprint(spans)
        for axis, step in (*loops, *self.steps.items()):
            trips *= max(spans[axis] / step, 1)
            spans[axis] = min(spans[axis], step)
            if (inside := self._footprint(spans)) <= capacity:
                break
            moved = trips * inside
        return moved

    def _sizes(self, axis: Axis) -> list[tuple[int, int]]:
        return tile_sizes(axis.length, self.steps[axis], axis.name == self._schedule.mixed)

    def _footprint(self, spans: Mapping[Axis, int]) -> float:
        streams = (*self._profile.term_streams, self._profile.output, *self._profile.epilogue_streams[:3])
        return sum(_bytes_touched(stream, spans) for stream in streams)


def _bytes_touched(stream: Stream, spans: Mapping[Axis, int]) -> float:
    if stream.constant:
        return math.prod(spans[axis] for axis in stream.strides) * stream.item_bytes
    # Axes of one stride, such as a pixel and a tap, slide over the same elements.
    lengths: dict[int, int] = defaultdict(lambda: 1)
    for axis, stride in stream.strides.items():
        lengths[abs(typical(stride or 1))] += spans[axis] - 1
    run, runs = 1, 1
    for stride, length in sorted(lengths.items()):
        if runs == 1 and (stride - run) * stream.item_bytes < _LINE_BYTES:
            run += stride * (length - 1)
        else:
            runs *= length
    return min(runs * max(run * stream.item_bytes, _LINE_BYTES), max(stream.bytes, _LINE_BYTES))
