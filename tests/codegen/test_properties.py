"""Drawn declarations under drawn schedules, against the evaluator."""

import numpy as np
from support import layers
from support.drawing import seeds
from support.kernels import TARGETS, assert_matches_evaluator, drawn, program_of

from togi.ops.patterns import elementwise, reduced
from togi.tensor import choose, compute, concatenate, constant, placeholder, select, take

# The data are whole numbers, so a wrong term is off by 1 at least. This only allows for Winograd's fractions.
ROUNDING = 1e-5
DTYPES = [np.float32, np.float32, np.uint8, np.int8, np.int16, np.int32, np.int64]


def check(draw, program, feeds=None, tolerance=0):
    """Under another schedule on each target, and under the default one on one of them."""
    assert_matches_evaluator(program, feeds, draw.schedule, tolerance=tolerance)
    assert_matches_evaluator(program, feeds, targets=[draw.one_of(TARGETS)], tolerance=tolerance)


def with_epilogue(draw, x):
    steps = [layers.biased, layers.scaled, layers.relu, lambda y: layers.added(y, draw.input(y.shape))]
    for step in draw.shuffled(steps)[: draw.integer(0, 3)]:
        x = step(x)
    return x


@seeds(6, 30)
def test_convolution(draw):
    inputs, outputs, groups = draw.grouping()
    x = draw.image(inputs)
    y = layers.convolution(x, outputs, draw.windows(x), groups)
    check(draw, program_of(with_epilogue(draw, y)), tolerance=ROUNDING)


@seeds(3, 20)
def test_pool(draw):
    x = draw.image(draw.channels(), draw.one_of(DTYPES))
    check(draw, program_of(layers.pool(draw.one_of(["add", "max", "min"]), x, draw.windows(x))))


@seeds(4, 20)
def test_matmul(draw):
    batch, rows, depth, columns = [2] * draw.integer(0, 1), draw.channels(), draw.channels(), draw.channels()
    a, b = draw.one_of(
        [
            (draw.input([*batch, rows, depth]), layers.weights(depth, columns)),
            (draw.input([*batch, rows, depth]), draw.input([*batch, depth, columns])),
            (layers.weights(*batch, rows, depth), draw.input([depth, columns])),
        ]
    )
    check(draw, program_of(with_epilogue(draw, layers.matmul(a, b))))


@seeds(5, 25)
def test_reduction(draw):
    x = draw.input(draw.shape(draw.integer(1, 4)), draw.one_of([*DTYPES, bool]))
    operations = {"b": ["max", "min"], "f": ["add", "max", "min"]}.get(
        x.dtype.kind, ["add", "mul", "max", "min"]
    )
    x = draw.view(x) if draw.chance() else x
    dimensions = draw.shuffled(range(x.rank))[: draw.integer(1, x.rank)]
    check(draw, program_of(reduced(draw.one_of(operations), x.shape, dimensions, x.__getitem__)))


@seeds(3, 15)
def test_broadcasting(draw):
    shape, dtype = draw.shape(draw.integer(1, 4)), draw.one_of(DTYPES)

    def operand():
        own = [extent if draw.chance(0.7) else 1 for extent in shape]
        return layers.weights(*own, dtype=dtype) if draw.chance(0.3) else draw.input(own, dtype)

    operands = draw.input(shape, dtype), operand(), operand()
    check(draw, program_of(elementwise(lambda a, b, c: select(b < c, a * b + c, c - a), *operands)))


@seeds(6, 40)
def test_chain_of_views(draw):
    x = draw.input(
        draw.shape(draw.integer(1, 4)), draw.one_of([np.uint8, np.int16, np.int32, np.int64, bool])
    )
    for _ in range(draw.integer(1, 5)):
        x = draw.view(x)
    check(draw, program_of(x))


@seeds(4, 20)
def test_concatenations(draw):
    """Parts are inputs, constants, computed tensors or other concatenations, and may repeat."""
    shape, dtype = draw.shape(draw.integer(1, 3)), draw.one_of(DTYPES)
    given = placeholder("x", shape, dtype)
    parts = [given, layers.weights(*shape, dtype=dtype), layers.relu(given)]
    for _ in range(2):
        dimension = draw.integer(0, len(shape) - 1)
        wholes = [concatenate([draw.one_of(parts), draw.one_of(parts)], dimension) for _ in range(2)]
        parts = [*wholes, layers.relu(wholes[0])]
    check(draw, program_of(draw.one_of(parts), draw.one_of(parts)))


@seeds(2, 15)
def test_take(draw):
    table = constant(drawn(draw.random, draw.integer(1, 200), draw.one_of([*DTYPES, bool])))
    dtype = draw.one_of([np.uint8, np.int8, np.int32, np.int64])
    x = placeholder("x", draw.shape(2), dtype)
    positions = draw.random.integers(-20, table.size + 20, x.shape).astype(dtype)
    check(draw, program_of(elementwise(lambda position: take(table, position), x)), {x: positions})


@seeds(2, 10)
def test_choice(draw):
    rows, options = draw.integer(2, 11), draw.integer(2, 4)
    x = draw.input((rows, draw.channels()))
    y = compute(x.shape, lambda i, j: choose(i % options, [x[i // options, j] + n for n in range(options)]))
    check(draw, program_of(y))


@seeds(5, 50)
def test_graph(draw):
    check(draw, draw.graph(draw.integer(3, 8)), tolerance=ROUNDING)
