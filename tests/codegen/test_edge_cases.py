"""Programs at the edges of what can be declared."""

import numpy as np
import pytest
from support import layers
from support.kernels import TARGETS, assert_matches_evaluator, program_of

from togi.ops.patterns import elementwise, reduced, reshaped
from togi.schedule import Loop, Schedule
from togi.tensor import Expr, Program, compute, concatenate, constant, literal, lookup, placeholder, sum_over

X = placeholder("x", (3, 5))
SCALAR = placeholder("scalar", ())
EMPTY = placeholder("empty", (3, 0))
RECTIFIED = layers.relu(X)
JOINED = concatenate([RECTIFIED, X], 1)

PROGRAMS = {
    "no outputs": Program((X,), ()),
    "no kernels": program_of(layers.relu(EMPTY)),
    "empty input as output": program_of(EMPTY),
    "empty beside full": program_of(layers.relu(EMPTY), RECTIFIED),
    "sum of nothing": program_of(reduced("add", EMPTY.shape, [1], EMPTY.__getitem__)),
    "padding round nothing": program_of(layers.extended(EMPTY, 1, 2, 1, fill=7)),
    "empty part": program_of(concatenate([X, EMPTY, RECTIFIED], 1)),
    "only empty parts": program_of(concatenate([EMPTY, EMPTY], 1)),
    "scalar": program_of(elementwise(lambda x: x * x, SCALAR)),
    "scalar broadcast": program_of(layers.added(X, layers.relu(SCALAR))),
    "sum to a scalar": program_of(compute((), lambda: sum_over(X.shape, lambda i, j: X[i, j]))),
    "sum of one value": program_of(compute((3,), lambda i: sum_over([21], lambda _: X[i, 0]))),
    "sum of a literal": program_of(compute((3,), lambda i: sum_over([21], lambda _: literal(2, X.dtype)))),
    "dimensions of one": program_of(layers.relu(reshaped(SCALAR, (1, 1, 1)))),
    "input as output": program_of(X, SCALAR),
    "constant as output": program_of(layers.weights(3, 21), constant(np.int64(5))),
    "literal as output": program_of(compute((21,), lambda _: literal(2, X.dtype))),
    "output twice": program_of(RECTIFIED, RECTIFIED, JOINED, JOINED),
    "output that is read": program_of(RECTIFIED, layers.matmul(RECTIFIED, layers.weights(5, 2))),
    "unused input": Program((SCALAR, X), (RECTIFIED,)),
    "part that reads its neighbour": program_of(concatenate([RECTIFIED, layers.scaled(RECTIFIED)], 0)),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_program(name):
    assert_matches_evaluator(PROGRAMS[name], targets=[TARGETS[0], TARGETS[-1]])


@pytest.mark.parametrize("length", [2, 4, 5, 12, 20, 24])
def test_spare_lanes_divide_zero_by_zero_unseen(length):
    x, y = (placeholder(name, (2, length)) for name in "xy")
    feeds = {x: np.full(x.shape, 6, np.float32), y: np.full(y.shape, 2, np.float32)}
    padded = layers.extended(elementwise(lambda a, b: a / b, x, y), 1, 0, 1)
    summed = compute((2,), lambda i: sum_over([length], lambda k: x[i, k] / y[i, k]))
    for result in padded, summed:
        assert_matches_evaluator(program_of(result), feeds)


def test_long_chain_of_element_wise_work():
    y = X
    for _ in range(400):
        y = elementwise(lambda value: 1 - value, y)
    assert_matches_evaluator(program_of(y), targets=TARGETS[-1:])


def test_nests_that_share_code_keep_their_own_weights():
    filters = layers.weights(5, 5)
    assert_matches_evaluator(program_of(*(layers.matmul(X, constant(filters.values + n)) for n in (0, 1))))


def test_large_constant_under_a_sliding_window():
    taps, signal = placeholder("taps", (1, 1, 9)), layers.weights(1, 1, 700)
    windows = [layers.Window(9, before=4, after=4)]
    assert_matches_evaluator(program_of(layers.convolution(signal, 1, windows, filters=taps)))


def test_tile_of_more_sums_than_registers():
    def tall(nest, target):
        (rows, columns), (depth,) = nest.axes, nest.reduce_axes
        loops = Loop(rows.name, rows.extent), Loop(columns.name, target.lanes), Loop(depth.name)
        return Schedule(loops, vector=columns.name)

    # Every row reads the same weights, and they are the load that has the most values.
    weights = layers.weights(5, 16)
    y = compute((40, 16), lambda _, j: sum_over([5], lambda k: X[0, k] * weights[k, j]))
    assert_matches_evaluator(program_of(layers.added(y, placeholder("rows", (40, 1)))), scheduler=tall)


def gathered(x, positions):
    table = constant(np.int64(positions), "positions")
    return layers.reindexed(x, 1, 4, lambda i: lookup(table, i))


VECTOR = placeholder("vector", (15,))
ROW, OTHER_ROW = (constant(np.arange(15, dtype=np.float32) * n) for n in (1, 2))
LOOKALIKES = {
    "constant for buffer": [elementwise(Expr.__sub__, VECTOR, ROW), elementwise(Expr.__sub__, ROW, VECTOR)],
    "one load for two": [
        elementwise(lambda x, a, b: x * a + a + b, VECTOR, ROW, OTHER_ROW),
        elementwise(lambda x, a, again, b: x * a + again + b, VECTOR, ROW, ROW, OTHER_ROW),
    ],
    "another table": [gathered(X, [1, 0, 4, 3]), gathered(X, [4, 2, 0, 1])],
}


@pytest.mark.parametrize("name", LOOKALIKES)
def test_nests_that_only_look_alike_do_not_share_code(name):
    assert_matches_evaluator(program_of(*LOOKALIKES[name]), targets=TARGETS[-1:])
