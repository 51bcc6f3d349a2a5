"""Lays out a nest's constants in the order in which its schedule reads them."""

import math
from dataclasses import dataclass

import numpy as np

from togi.host import release_file_pages
from togi.plan import Nest
from togi.plan.buffers import aligned
from togi.schedule import Schedule
from togi.specs import Array
from togi.tensor import Axis, Constant, Load, Position, evaluate_over
from togi.tensor.index import row_major_strides
from togi.tensor.traversal import walk

_SLAB_BYTES = 64 << 20


@dataclass(frozen=True)
class Tiled:
    """A constant stored tile by tile, each padded to full size with zeros."""

    offset: int
    steps: dict[Axis, int]
    """In the order of the loops."""
    inner_order: tuple[Axis, ...]
    """The order of the axes within a tile."""
    grouped: Axis | None
    """The axis of which `group` neighbours share a lane, for a dot product."""
    group: int

    @property
    def shape(self) -> tuple[int, ...]:
        tiles = (-(-axis.length // step) for axis, step in self.steps.items())
        return (*tiles, *(self.steps[axis] for axis in self.inner_order))

    @property
    def origin_strides(self) -> dict[Axis, int]:
        """Per element of each axis, for positions that start a tile."""
        strides = row_major_strides(self.shape)
        return {
            axis: int(stride) // step
            for (axis, step), stride in zip(self.steps.items(), strides, strict=False)
        }

    @property
    def inner_strides(self) -> dict[Axis, int]:
        """Per element of each axis, for positions that start a group."""
        strides = dict(
            zip(self.inner_order, map(int, row_major_strides(self.shape)[len(self.steps) :]), strict=True)
        )
        if self.grouped:
            for axis in self.inner_order[self.inner_order.index(self.grouped) + 1 :]:
                strides[axis] *= self.group
        return strides

    def fill(self, destination: Array, values: Array) -> None:
        """`values` has a dimension for each axis, in the order of the loops."""
        tiles = destination.reshape(self.shape)
        if values.nbytes <= _SLAB_BYTES:
            self._fill_tiles(tiles, values)
            release_file_pages(values)
            return
        # Slab by slab, in the order of its memory, so that no copy or mapped file is resident whole.
        outermost = max(range(values.ndim), key=lambda n: (tiles.shape[n] > 1, abs(values.strides[n])))
        step, count = [*self.steps.values()][outermost], tiles.shape[outermost]
        at_once, before = max(count * _SLAB_BYTES // values.nbytes, 1), (slice(None),) * outermost
        for first in range(0, count, at_once):
            slab = values[(*before, slice(first * step, (first + at_once) * step))]
            self._fill_tiles(tiles[(*before, slice(first, first + at_once))], slab)
            release_file_pages(values)

    def _fill_tiles(self, destination: Array, values: Array) -> None:
        padding = [
            (0, -length % step) for length, step in zip(values.shape, self.steps.values(), strict=True)
        ]
        if any(after for _, after in padding):
            values = np.pad(values, padding)
        lengths = []
        for (axis, step), length in zip(self.steps.items(), values.shape, strict=True):
            group = self.group if axis is self.grouped else 1
            lengths += [length // step, step // group, group]
        axes = list(self.steps)
        tiles, groups = range(0, len(lengths), 3), range(2, len(lengths), 3)
        arranged = values.reshape(lengths).transpose(
            [*tiles, *(3 * axes.index(a) + 1 for a in self.inner_order), *groups]
        )
        destination.reshape(arranged.shape)[...] = arranged


class Packing:
    """Where each constant of a nest lies in the nest's block of weights."""

    def __init__(self, nest: Nest, schedule: Schedule) -> None:
        self.tiled: dict[Load, Tiled] = {}
        self.whole: dict[Constant, int] = {}
        """The offsets of constants that are stored as they are."""
        self.bytes = 0
        axes = {axis.name: axis for axis in (*nest.axes, *nest.reduce_axes)}
        grouped = nest.reduce_axes[-1] if schedule.group > 1 else None
        for load in nest.loads:
            if not isinstance(load.tensor, Constant):
                continue
            steps = {
                axes[loop.axis]: loop.step for loop in schedule.loops if axes[loop.axis] in load.free_axes
            }
            if not nest.is_repacked(load):
                self._keep_whole(load.tensor)
                continue
            inner = sorted(
                steps, key=lambda axis: (axis.name == schedule.vector, axis not in nest.reduce_axes)
            )
            tiled = self.tiled[load] = Tiled(
                self.bytes, steps, tuple(inner), grouped if grouped in steps else None, schedule.group
            )
            self.bytes += aligned(math.prod(tiled.shape) * load.dtype.itemsize)
        indices = [index for load in nest.loads if load not in self.tiled for index in load.indices]
        indices += [node.index for node in walk(nest.body) if isinstance(node, Position)]
        for index in indices + [condition.index for condition in nest.conditions]:
            for table in index.tables:
                self._keep_whole(table)

    def fill(self, block: Array) -> None:
        """Writes the constants into `block`, which is `bytes` zeros."""
        for load, tiled in self.tiled.items():
            destination = block[tiled.offset :].view(load.dtype)[: math.prod(tiled.shape)]
            tiled.fill(destination, evaluate_over(list(tiled.steps), load))
        for tensor, offset in self.whole.items():
            _copy_in_slabs(block[offset:].view(tensor.dtype)[: tensor.size], tensor.values.ravel())

    def _keep_whole(self, tensor: Constant) -> None:
        if tensor not in self.whole:
            self.whole[tensor] = self.bytes
            self.bytes += aligned(tensor.values.nbytes)


def _copy_in_slabs(destination: Array, values: Array) -> None:
    length = _SLAB_BYTES // values.itemsize
    for first in range(0, values.size, length):
        destination[first : first + length] = values[first : first + length]
        release_file_pages(values)
