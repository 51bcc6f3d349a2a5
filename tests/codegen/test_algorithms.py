"""Kernels of several stages: row chains and Winograd. Each test first shows that the plan holds one."""

from dataclasses import replace

import numpy as np
import pytest
from support import layers
from support.drawing import seeds
from support.kernels import TARGETS, assert_matches_evaluator, program_of
from support.layers import Window

from togi.ops.patterns import transposed
from togi.plan import make_plan

by_target = pytest.mark.parametrize(
    "target", [pytest.param(t, id=t.name, marks=[pytest.mark.slow] * (t is not TARGETS[-1])) for t in TARGETS]
)


def chaining(program, target):
    """The target with the size of cache at which the program has its longest chain."""
    targets = [replace(target, core=replace(target.core, l2_bytes=512 << n)) for n in range(9)]
    return max(targets, key=lambda target: longest_chain(program, target))


def longest_chain(program, target):
    return max(len(kernel.nests) for kernel in make_plan(program, target).kernels)


def as_channels_last(image):
    return transposed(image, (0, 2, 3, 1))


def check_chain(program, length, target, **options):
    target = chaining(program, target)
    assert longest_chain(program, target) >= length
    assert_matches_evaluator(program, targets=[target], **options)


@by_target
@pytest.mark.parametrize("stride", [1, 2])
def test_inverted_bottleneck(stride, target):
    x = layers.channels_last(4, 45, 15)
    expanded = layers.relu(layers.biased(layers.convolution(x, 20)))
    y = layers.convolution(layers.relu(layers.depthwise(expanded, [Window(3, stride, 1, 1, 1)] * 2)), 4)
    check_chain(program_of(as_channels_last(layers.added(x, y) if stride == 1 else y)), 3, target)


@seeds(5, 30)
def test_chain_of_windows(draw):
    """Windows may overlap, skip rows, or lie wholly in the padding."""
    dtype = draw.one_of([np.float32, np.uint8])
    y = layers.channels_last(draw.integer(2, 4), draw.integer(150, 160), draw.integer(10, 14), dtype=dtype)
    y = layers.pool("max", y, [Window(), Window(2)])
    for _ in range(draw.integer(1, 2)):
        windows = [draw.window(y.shape[2]), Window(2, after=1)]
        y = (
            layers.pool("min", y, windows)
            if draw.chance() or dtype is np.uint8
            else layers.depthwise(y, windows)
        )
    check_chain(program_of(as_channels_last(y)), 2, draw.one_of(TARGETS), scheduler=draw.schedule)


def direct_operations(y, depth):
    return 2 * y.size * depth * 9


def operations(program, target):
    return sum(kernel.operations for kernel in make_plan(program, target).kernels)


@seeds(1, 15)
def test_winograd(draw):
    depth, space = draw.integer(64, 70), [draw.integer(14, 21) for _ in range(2)]
    x = (
        layers.channels_last(depth, *space, batch=draw.integer(1, 2))
        if draw.chance()
        else draw.input([1, depth, *space])
    )
    windows = [Window(3, before=draw.integer(0, 2), after=draw.integer(0, 2)) for _ in space]
    y = layers.convolution(x, draw.integer(64, 70), windows, fill=draw.one_of([0, 0, 1]))
    if draw.chance():
        y = layers.relu(layers.added(layers.scaled(layers.biased(y)), draw.input(y.shape)))
    program, target = program_of(y), draw.one_of(TARGETS)
    assert operations(program, target) < direct_operations(y, depth) * 0.8
    assert_matches_evaluator(program, scheduler=draw.schedule, targets=[target], tolerance=2e-5)


@by_target
@pytest.mark.parametrize(("depth", "extent"), [(64, 19), (256, 10)], ids=["large tiles", "small tiles"])
def test_winograd_is_accurate_on_real_numbers(depth, extent, target):
    y = layers.convolution(layers.channels_last(depth, extent, extent), depth, layers.SAME_3X3)
    program = program_of(y)
    assert operations(program, target) < direct_operations(y, depth) * 0.9
    feeds = {x: np.random.default_rng(0).standard_normal(x.shape, np.float32) for x in program.inputs}
    assert_matches_evaluator(program, feeds, targets=[target], tolerance=2e-5)


@pytest.mark.parametrize(
    ("window", "groups", "dtype"),
    [
        (Window(3, stride=2), 1, np.float32),
        (Window(3, dilation=2), 1, np.float32),
        (Window(3), 2, np.float32),
        (Window(3), 1, np.int8),
    ],
    ids=["strided", "dilated", "grouped", "integer"],
)
def test_near_misses_of_winograd(window, groups, dtype):
    x = layers.channels_last(64, 18, 18, dtype=dtype)
    y = layers.convolution(x, 64, [window] * 2, groups, layers.weights(64, 64 // groups, 3, 3, dtype=dtype))
    assert_matches_evaluator(program_of(y), targets=TARGETS[-1:], tolerance=2e-5)
