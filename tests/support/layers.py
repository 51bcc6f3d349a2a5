"""Layers in the declaration language, with seeded weights. Images are [batch, channel, *space]."""

from typing import NamedTuple

import numpy as np

from support.kernels import drawn
from togi.ops.patterns import elementwise, transposed
from togi.tensor import cast, compute, constant, maximum, padded, placeholder, reduce, sum_over
from togi.tensor.primitives import identity


class Window(NamedTuple):
    size: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0

    def count(self, extent):
        return (self.before + extent + self.after - (self.size - 1) * self.dilation - 1) // self.stride + 1

    def position(self, stop, tap):
        return stop * self.stride + tap * self.dilation - self.before


POINTWISE = (Window(), Window())
SAME_3X3 = (Window(3, before=1, after=1),) * 2


def weights(*shape, dtype=np.float32):
    return constant(drawn(np.random.default_rng([len(shape), *shape]), shape, dtype), "weights")


def channels_last(channels, *space, batch=1, dtype=np.float32):
    """An input image whose channels are innermost in memory."""
    x = placeholder("x", (batch, *space, channels), dtype)
    return transposed(x, (0, x.rank - 1, *range(1, x.rank - 1)))


def convolution(x, outputs, windows=POINTWISE, groups=1, filters=None, fill=0):
    """Integers are widened to 32 bits before they are multiplied."""
    depth, sizes = x.shape[1] // groups, [window.size for window in windows]
    filters = filters or weights(outputs, depth, *sizes)
    wide = np.float32 if x.dtype.kind == "f" else np.int32

    def element(image, output, *stops):
        def product(*along):
            *taps, channel = along
            source = output // (outputs // groups) * depth + channel
            value = padded(x, (image, source, *map(Window.position, windows, stops, taps)), fill)
            return cast(value, wide) * cast(filters[(output, channel, *taps)], wide)

        return sum_over([*sizes, depth], product)

    return compute((x.shape[0], outputs, *map(Window.count, windows, x.shape[2:])), element, "convolution")


def depthwise(x, windows=SAME_3X3):
    return convolution(x, x.shape[1], windows, groups=x.shape[1])


def pool(op, x, windows):
    def element(image, channel, *stops):
        def term(*taps):
            source = (image, channel, *map(Window.position, windows, stops, taps))
            return padded(x, source, identity(op, x.dtype))

        return reduce(op, [window.size for window in windows], term)

    return compute((*x.shape[:2], *map(Window.count, windows, x.shape[2:])), element, "pool")


def matmul(a, b):
    """`b` is one matrix, or has the batch dimensions of `a`."""

    def element(*at):
        *batch, row, column = at
        return sum_over([a.shape[-1]], lambda k: a[(*batch, row, k)] * b[(*batch[: b.rank - 2], k, column)])

    return compute((*a.shape[:-1], b.shape[-1]), element, "matmul")


def biased(x):
    bias = weights(x.shape[1], dtype=x.dtype)
    return compute(x.shape, lambda *at: x[at] + bias[at[1]], "biased")


def scaled(x):
    scale = constant(np.arange(x.shape[1], dtype=x.dtype) % 3 + 1, "scale")
    return compute(x.shape, lambda *at: x[at] * scale[at[1]], "scaled")


def relu(x):
    return compute(x.shape, lambda *at: maximum(x[at], 0), "relu")


def added(a, b):
    return elementwise(lambda left, right: left + right, a, b)


def reindexed(x, dimension, extent, source, fill=None):
    """Entry `i` along `dimension` is entry `source(i)` of `x`, or `fill` where `x` has no such entry."""

    def element(*at):
        indices = (*at[:dimension], source(at[dimension]), *at[dimension + 1 :])
        return x[indices] if fill is None else padded(x, indices, fill)

    return compute((*x.shape[:dimension], extent, *x.shape[dimension + 1 :]), element, "view")


def sliced(x, dimension, start, count, step=1):
    return reindexed(x, dimension, count, lambda i: i * step + start)


def extended(x, dimension, before, after, fill=0):
    return reindexed(x, dimension, before + x.shape[dimension] + after, lambda i: i - before, fill)
