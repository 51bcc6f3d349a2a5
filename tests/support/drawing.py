"""Draws declarations and schedules from a seed."""

import math

import numpy as np
import pytest

from support import layers
from support.kernels import drawn_feeds, program_of
from support.layers import Window
from togi.ops.patterns import elementwise, reduced, reshaped, transposed
from togi.schedule import Loop, Schedule
from togi.schedule.dots import dot_product_for
from togi.schedule.legality import can_mix, fault_in
from togi.tensor import clamp, concatenate, constant, evaluate, lookup, maximum, placeholder

# Registers' worth of points in a tile. More would only make the code long.
_LARGEST_TILE = 16
# Floats are held below this, so that sums of their products stay below 2**24 and exact.
_LARGEST_VALUE = 100
_LARGEST_TENSOR = 4000


def seeds(quick, slow, kind=None):
    """Parametrises a test by a `draw`, with this many seeds in each tier."""
    cases = [
        pytest.param((kind or Draw)(n), id=str(n), marks=[pytest.mark.slow] * (n >= quick))
        for n in range(quick + slow)
    ]
    return pytest.mark.parametrize("draw", cases)


class Draw:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)

    def integer(self, low, high):
        return int(self.random.integers(low, high, endpoint=True))

    def chance(self, probability=0.5):
        return self.random.random() < probability

    def one_of(self, options):
        return options[self.integer(0, len(options) - 1)]

    def shuffled(self, items):
        return [items[number] for number in self.random.permutation(len(items))]

    def channels(self):
        """A count on or beside a whole number of vectors."""
        return self.one_of([1, 2, 3, 4, 5, 7, 8, 9, 12, 15, 16, 17, 24, 33])

    def grouping(self):
        """Input channels, output channels and groups: dense, depthwise, or in between."""
        channels, groups = self.channels(), self.integer(2, 3)
        return self.one_of(
            [
                (self.channels(), channels, 1),
                (channels, channels * self.one_of([1, 1, 2]), channels),
                (groups * self.integer(1, 5), groups * self.integer(1, 9), groups),
            ]
        )

    def shape(self, rank):
        return self.shuffled([self.channels(), *(self.integer(1, 6) for _ in range(rank - 1))])

    def input(self, shape, dtype=np.float32):
        """Its dimensions lie in memory in any order."""
        order = self.shuffled(range(len(shape)))
        stored = placeholder("x", [shape[dimension] for dimension in order], dtype)
        return transposed(stored, [order.index(dimension) for dimension in range(len(shape))])

    def image(self, channels, dtype=np.float32):
        space = self.one_of([[self.integer(1, 40)], [self.integer(1, 9), self.integer(1, 19)]])
        if self.chance():
            return layers.channels_last(channels, *space, batch=self.integer(1, 2), dtype=dtype)
        return self.input([self.integer(1, 2), channels, *space], dtype)

    def windows(self, image):
        return [self.window(extent) for extent in image.shape[2:]]

    def window(self, extent):
        while True:
            size, stride, dilation = (self.one_of(n) for n in ([1, 2, 3, 3, 5], [1, 1, 2, 3], [1, 1, 1, 2]))
            window = Window(size, stride, dilation, self.integer(0, size), self.integer(0, size))
            if window.count(extent) > 0:
                return window

    def view(self, x):
        dimension = self.integer(0, x.rank - 1)
        extent = x.shape[dimension]
        match self.one_of(
            ["transpose", "reshape"] * 2 + ["slice", "reverse", "pad", "repeat", "tile", "gather"]
        ):
            case "transpose":
                return transposed(x, self.shuffled(range(x.rank)))
            case "reshape":
                return reshaped(x, self.factors(x.size))
            case "slice":
                start, step = self.integer(0, extent // 2), self.integer(1, 3)
                return layers.sliced(x, dimension, start, -(-(extent - start) // step), step)
            case "reverse":
                return layers.sliced(x, dimension, extent - 1, extent, -1)
            case "pad":
                fill = self.one_of([0, 0, 1])
                return layers.extended(x, dimension, self.integer(0, 3), self.integer(0, 3), fill)
            case "repeat":
                return layers.reindexed(x, dimension, 2 * extent - self.integer(0, 1), lambda i: i // 2)
            case "tile":
                return layers.reindexed(x, dimension, extent + self.integer(1, extent), lambda i: i % extent)
        table = constant(self.random.integers(0, extent, self.integer(1, 11)), "positions")
        return layers.reindexed(x, dimension, table.size, lambda i: lookup(table, i))

    def graph(self, steps):
        """A program of floats, in which tensors have any number of readers."""
        tensors = [self.image(self.integer(1, 9))]
        while len(tensors) <= steps:
            x = self.one_of(tensors[-2:] if self.chance(0.7) else tensors)
            if (y := self._step(x, tensors)).size <= _LARGEST_TENSOR:
                (values,) = evaluate([y], drawn_feeds(program_of(y)))
                too_large = np.abs(values).max() > _LARGEST_VALUE
                tensors.append(elementwise(lambda value: clamp(value, -9, 9), y) if too_large else y)
        return program_of(tensors[-1], *(self.one_of(tensors) for _ in range(self.integer(0, 2))))

    def schedule(self, nest, target):
        """Any legal schedule. This method is a scheduler."""
        free = [axis for axis in nest.axes if axis is not nest.row and axis not in nest.unrolled]
        vector = self.one_of([None, *free[-1:] * 2, *free, *nest.reduce_axes])
        steps = dict.fromkeys((*nest.axes, *nest.reduce_axes), 1) | nest.unrolled
        for axis in self.shuffled([*free, *nest.reduce_axes]):
            step = self.one_of([1, 1, 2, 3] if axis is vector else [1, 1, 2, 3, 5, axis.length])
            if step * math.prod(steps.values()) <= _LARGEST_TILE:
                steps[axis] = step
        if vector:
            steps[vector] *= target.lanes
        dot = dot_product_for(nest, vector, target)
        group = dot.group if dot and self.chance(0.9) else 1
        for axis in nest.reduce_axes[-1:]:
            steps[axis] *= group
        parallel = nest.row or self.one_of([None, *nest.axes * 3])
        window = self.one_of([None, *(axis for axis in nest.reduce_axes if axis is not vector)])
        order = self.shuffled(nest.axes) + self.shuffled(nest.reduce_axes)
        blocked = [axis for axis in self.shuffled(nest.axes) if self.chance(0.25)]
        schedule = Schedule(
            loops=tuple(Loop(axis.name, steps[axis]) for axis in order),
            vector=vector and vector.name,
            parallel=parallel and parallel.name,
            window=window and window.name,
            group=group,
            blocks=tuple(Loop(axis.name, steps[axis] * self.integer(1, 3)) for axis in blocked),
            prefetch=self.chance(0.3),
            mixed=self.one_of(
                [None, *(axis.name for axis in free if axis is not vector and can_mix(axis, nest))]
            ),
        )
        assert fault_in(schedule, nest, target) is None
        return schedule

    def _step(self, x, earlier):
        dimension = self.integer(0, x.rank - 1)
        kinds = ["view", "view", "relu", "binary", "binary", "join", "join", "reduce"]
        match self.one_of(
            kinds + ["matmul", "affine"] * (x.rank > 1) + ["convolve", "pool"] * (x.rank in (3, 4))
        ):
            case "view":
                return self.view(x)
            case "relu":
                return layers.relu(x)
            case "binary":
                fitting = [t for t in earlier if t.rank == x.rank and all(map(_stretches, t.shape, x.shape))]
                operation = self.one_of([lambda a, b: a + b, lambda a, b: a - b, lambda a, b: a * b, maximum])
                return elementwise(operation, *self.shuffled([x, self.one_of(fitting)]))
            case "join":
                fitting = [t for t in earlier if _section(t, dimension) == _section(x, dimension)]
                others = [self.one_of(fitting) for _ in range(self.integer(1, 2))]
                return concatenate(self.shuffled([x, *others]), dimension)
            case "reduce":
                return reduced(self.one_of(["add", "max", "min"]), x.shape, [dimension], x.__getitem__)
            case "matmul":
                return layers.matmul(x, layers.weights(x.shape[-1], self.integer(1, 9)))
            case "affine":
                return layers.biased(layers.scaled(x))
            case "convolve":
                groups = self.one_of([1, x.shape[1]])
                outputs = self.integer(1, 9) if groups == 1 else groups
                return layers.convolution(x, outputs, self.windows(x), groups)
        return layers.pool("add", x, self.windows(x))

    def factors(self, size):
        factors = []
        for _ in range(self.integer(0, 3)):
            factors.append(self.one_of([n for n in range(1, size + 1) if size % n == 0]))
            size //= factors[-1]
        return self.shuffled([*factors, size])


def _stretches(extent, wanted):
    return extent in (1, wanted)


def _section(tensor, dimension):
    return tensor.rank, tensor.shape[:dimension], tensor.shape[dimension + 1 :]
