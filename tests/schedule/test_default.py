"""What holds of any default schedule, whichever tile the cost model prefers."""

import math

import pytest
from support import layers
from support.drawing import seeds
from support.kernels import assert_matches_evaluator, program_of

from togi.ops.patterns import transposed
from togi.plan import make_plan
from togi.schedule import Loop, Schedule, default_schedule
from togi.schedule.legality import fault_in
from togi.targets import resolve_target, x86
from togi.tensor import placeholder

by_target = pytest.mark.parametrize("target", [*map(resolve_target, x86.LEVELS)], ids=x86.LEVELS)


def scheduled(program, target):
    kernels = make_plan(program, target).kernels
    return [(nest, default_schedule(nest, target)) for kernel in kernels for nest in kernel.nests]


def assert_legal(nest, schedule, target):
    assert fault_in(schedule, nest, target) is None


@seeds(10, 50)
def test_legal_for_any_graph(draw):
    target = resolve_target(draw.one_of(list(x86.LEVELS)))
    for nest, schedule in scheduled(draw.graph(12), target):
        assert_legal(nest, schedule, target)


def channels_last_result(y):
    return transposed(y, (0, 2, 3, 1))


LAYERS = {
    "pointwise": layers.convolution(layers.channels_last(512, 28, 28), 256),
    "depthwise": layers.depthwise(layers.channels_last(144, 56, 56)),
    "dense": layers.convolution(layers.channels_last(64, 56, 56), 64, layers.SAME_3X3),
    "stem": layers.convolution(placeholder("x", (1, 3, 224, 224)), 32, [layers.Window(3, 2, 1, 0, 1)] * 2),
    "bottleneck": layers.convolution(
        layers.depthwise(layers.convolution(layers.channels_last(32, 56, 56), 144)), 32
    ),
}


@by_target
@pytest.mark.parametrize("name", LAYERS)
def test_real_layers_are_vectorised_shared_and_kept_in_registers(name, target):
    for nest, schedule in scheduled(program_of(channels_last_result(LAYERS[name])), target):
        assert_legal(nest, schedule, target)
        assert schedule.vector
        assert schedule.parallel
        if nest.reduction:
            sums = math.prod(schedule.step(axis.name) for axis in nest.axes) / target.lanes
            assert 2 <= sums < target.vector_registers


@by_target
def test_dot_product_runs_along_the_reduction(target):
    ((nest, schedule),) = scheduled(
        program_of(layers.matmul(placeholder("x", (1, 999)), placeholder("y", (999, 1)))), target
    )
    assert schedule.vector == nest.reduce_axes[0].name


def test_schedule_is_plain_data():
    def build():
        loops = Loop("i0", 6), Loop("i1", 16), Loop("k0")
        return Schedule(loops, vector="i1", parallel="i0", blocks=(Loop("i0", 60),), prefetch=True)

    assert len({build(), build()}) == 1
    assert str(build()) == "blocks(i0:60) loops(i0:6 i1:16 k0) vector(i1) parallel(i0) prefetch"


@by_target
def test_the_pixels_of_a_dilated_window_share_their_loads(target):
    dilated = layers.depthwise(layers.channels_last(64, 33, 33), [layers.Window(3, 1, 2, 2, 2)] * 2)
    program = program_of(channels_last_result(dilated))
    ((nest, schedule),) = scheduled(program, target)
    assert schedule.window == nest.reduce_axes[-1].name
    assert_matches_evaluator(program)
