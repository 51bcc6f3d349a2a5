"""Drawn declarations with free extents: one compile under a drawn schedule, run at many lengths."""

import numpy as np
import pytest
from support import layers
from support.drawing import Draw, seeds
from support.kernels import INTEGER_TARGETS, TARGETS, assert_matches_at, compile_finely, program_of

from togi.ops.patterns import elementwise, reduced, reshaped, transposed
from togi.schedule import default_schedule
from togi.tensor import cast, choose, compute, concatenate, gather, maximum, placeholder, position
from togi.tensor.extent import LONGEST, Assumptions, Symbol, larger

ROUNDING = 1e-5
LENGTHS = [0, 1, 1, 2, 3, 4, 5, 7, 8, 9, 13, 16, 17, 25, 33]


class FreeDraw(Draw):
    def length(self, typical=128):
        self.assumptions = getattr(self, "assumptions", Assumptions())
        name = f"n{self.integer(0, 10**6)}"
        return Symbol(name, self.one_of([0, 1, 1]), LONGEST, typical, 5, self.assumptions).extent

    def free_shape(self, rank):
        return self.shuffled(
            [self.length(), *(self.length() if self.chance() else n for n in self.shape(rank)[1:])]
        )

    def picture(self, channels, dtype=np.float32):
        space = [self.length(320) for _ in range(self.integer(1, 2))]
        return self.input([self.one_of([1, self.length(1)]), channels, *space], dtype)

    def free_windows(self, image):
        """Padded enough to fit in a picture of no pixels."""
        windows = [self.window(50) for _ in image.shape[2:]]
        return [w._replace(after=max(w.after, (w.size - 1) * w.dilation - w.before)) for w in windows]

    def free_view(self, x):
        dimension = self.integer(0, x.rank - 1)
        extent = x.shape[dimension]
        match self.one_of(["transpose", "merge", "regroup", "slice", "reverse", "pad", "repeat", "tile"]):
            case "transpose":
                return transposed(x, self.shuffled(range(x.rank)))
            case "merge":
                return reshaped(x, [*x.shape[:dimension], np.prod([*x.shape[dimension:]], dtype=object)])
            case "regroup":
                return reshaped(x, self.shuffled(x.shape))
            case "slice":
                start, step = self.integer(0, 2), self.integer(1, 3)
                return layers.sliced(x, dimension, start, -(-larger(extent - start, 0) // step), step)
            case "reverse":
                return layers.sliced(x, dimension, extent - 1, extent, -1)
            case "pad":
                return layers.extended(x, dimension, self.integer(0, 3), self.integer(0, 3), 1)
            case "repeat":
                return layers.reindexed(x, dimension, 2 * extent, lambda i: i // 2)
        return layers.reindexed(x, dimension, 2 * extent, lambda i: i % (extent or 1))

    def check(self, *outputs, tolerance=0, targets=TARGETS):
        program = program_of(*outputs)
        calls = [{s: max(self.one_of(LENGTHS), s.least) for s in program.dimensions} for _ in range(5)]
        for scheduler in self.schedule, default_schedule:
            assert_matches_at(program, calls, self.one_of(targets), scheduler, tolerance)
        assert not self.assumptions.pinned


@seeds(2, 12, FreeDraw)
def test_convolution(draw):
    inputs, outputs, groups = draw.grouping()
    x = draw.picture(inputs)
    y = layers.convolution(x, outputs, draw.free_windows(x), groups)
    draw.check(layers.relu(layers.biased(y)), tolerance=ROUNDING)


@seeds(1, 4, FreeDraw)
def test_integer_convolution(draw):
    x = draw.picture(inputs := draw.channels(), np.uint8)
    windows = draw.free_windows(x)
    filters = layers.weights(outputs := draw.channels(), inputs, *(w.size for w in windows), dtype=np.int8)
    draw.check(layers.convolution(x, outputs, windows, filters=filters), targets=INTEGER_TARGETS)


@seeds(1, 6, FreeDraw)
def test_pool(draw):
    x = draw.picture(draw.channels(), draw.one_of([np.float32, np.int8]))
    draw.check(layers.pool(draw.one_of(["add", "max"]), x, draw.free_windows(x)))


@seeds(0, 2, FreeDraw)
def test_chain_and_winograd(draw):
    x = layers.channels_last(32, draw.length(320), draw.length(320))
    y = layers.convolution(layers.depthwise(layers.relu(layers.convolution(x, 48))), 32)
    draw.check(y, layers.convolution(x, 32, layers.SAME_3X3), tolerance=ROUNDING)


@seeds(2, 10, FreeDraw)
def test_matmul(draw):
    batch, rows, depth, columns = draw.free_shape(4)
    a = draw.input([batch, rows, depth])
    fixed = isinstance(depth, int) and isinstance(columns, int)
    draw.check(
        layers.matmul(a, layers.weights(depth, columns) if fixed else draw.input([batch, depth, columns]))
    )


@seeds(2, 10, FreeDraw)
def test_reduction(draw):
    x = draw.input(draw.free_shape(draw.integer(1, 3)), draw.one_of([np.float32, np.uint8, np.int64]))
    x = draw.free_view(x) if draw.chance() else x
    dimensions = draw.shuffled(range(x.rank))[: draw.integer(1, x.rank)]
    draw.check(reduced(draw.one_of(["add", "max", "min"]), x.shape, dimensions, x.__getitem__))


@seeds(4, 25, FreeDraw)
def test_chain_of_views(draw):
    x = draw.input(draw.free_shape(draw.integer(1, 3)), draw.one_of([np.uint8, np.int32, np.int64, bool]))
    for _ in range(draw.integer(1, 3)):
        x = draw.free_view(x)
    draw.check(x)


@seeds(1, 6, FreeDraw)
def test_positions_gathers_and_choices(draw):
    x = draw.input(draw.free_shape(2), np.int32)
    rows, options = x.shape[0], draw.integer(2, 3)
    draw.check(
        compute(x.shape, lambda i, j: x[i, j] + cast(position(i * x.shape[1] - j // 2 + rows), np.int32)),
        compute(x.shape, lambda i, j: gather(x, (x[i, j] & 7, j))),
        compute(x.shape, lambda i, j: choose(i % options, [x[i // options, j] + n for n in range(options)])),
    )


@seeds(1, 6, FreeDraw)
def test_concatenation(draw):
    shape, dimension = draw.free_shape(3), draw.integer(0, 2)
    other = [*shape[:dimension], draw.length(), *shape[dimension + 1 :]]
    whole = concatenate([layers.relu(draw.input(shape)), draw.input(other)], dimension)
    draw.check(layers.relu(whole), *[whole] * draw.chance())


def attention(q, k, v):
    """With whole numbers in the place of the exponentials, so that every order of summing is exact."""
    scores = layers.matmul(q, transposed(k, (0, 1, 3, 2)))
    peaks = reduced("max", scores.shape, [3], scores.__getitem__)
    weights = elementwise(lambda score, peak: maximum(score - peak + 9, 0), scores, peaks)
    totals = reduced("add", scores.shape, [3], weights.__getitem__)
    return elementwise(lambda mix, total: mix - total, layers.matmul(weights, v), totals)


@seeds(1, 6, FreeDraw)
def test_blocks_of_rows(draw):
    batch, queries, keys = draw.length(1), *(draw.one_of([draw.length(), 30, 48]) for _ in range(2))
    heads, depth = draw.integer(1, 3), draw.channels()
    q, k, v = (
        transposed(placeholder("x", (batch, n, heads, depth)), (0, 2, 1, 3)) for n in (queries, keys, keys)
    )
    draw.check(reshaped(transposed(attention(q, k, v), (0, 2, 1, 3)), (batch, queries, heads * depth)))


@pytest.mark.parametrize("length", [100, FreeDraw(0).length()])
def test_attention_is_one_kernel_that_stores_no_scores(length):
    q, v = (placeholder("x", (2, 3, length, 32)) for _ in range(2))
    k = transposed(placeholder("x", (2, 3, 32, length)), (0, 1, 3, 2))  # or it would first be packed
    artifact = compile_finely(program_of(attention(q, k, v)), TARGETS[-1])
    assert len(artifact.kernels) == 1
    assert artifact.arena_bytes == 0
    assert artifact.scratch_bytes < 128 * 128 * 4
