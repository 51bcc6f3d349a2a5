"""Any order of kernels that the dependencies allow must leave each reader its data."""

import itertools
from dataclasses import replace

import pytest
from support import layers
from support.drawing import seeds
from support.kernels import TARGETS, program_of

from togi.plan import Region, make_plan
from togi.targets import Core
from togi.tensor import placeholder
from togi.tensor.extent import LONGEST, Assumptions, Symbol

ROOMY = Core(l2_bytes=1 << 30)
"""Nothing is chained for the sake of its cache."""


def ancestors_of(plan):
    ancestors = []
    for number, dependencies in enumerate(plan.memory.dependencies):
        assert all(earlier < number for earlier in dependencies)
        ancestors.append(set(dependencies).union(*(ancestors[earlier] for earlier in dependencies)))
    return ancestors


def overlap(plan, first, second):
    offsets = plan.memory.offsets
    return offsets[first] < offsets[second] + second.bytes and offsets[second] < offsets[first] + first.bytes


def assert_safe(plan):
    kernels, ancestors = list(enumerate(plan.kernels)), ancestors_of(plan)
    for (writer, earlier), (reader, later) in itertools.combinations(kernels, 2):
        assert earlier.outputs[0] not in later.buffers_read or writer in ancestors[reader]

    buffers = list(
        dict.fromkeys(b for kernel in plan.kernels for b in kernel.buffers if b.region is Region.ARENA)
    )
    for buffer in buffers:
        assert plan.memory.offsets[buffer] % TARGETS[-1].core.alignment == 0
        assert plan.memory.offsets[buffer] + buffer.bytes <= plan.memory.fixed_bytes
    for former, latter in itertools.combinations(buffers, 2):
        if overlap(plan, former, latter):
            users = {number for number, kernel in kernels if former in kernel.buffers}
            assert all(users <= ancestors[number] for number, kernel in kernels if latter in kernel.buffers)


@seeds(30, 100)
def test_space_is_reused_only_after_its_last_user(draw):
    assert_safe(make_plan(draw.graph(draw.integer(10, 25)), TARGETS[-1]))


def stack(depth, rows=4, columns=16):
    y = placeholder("x", (rows, columns))
    for _ in range(depth):
        y = layers.matmul(y, layers.weights(columns, columns))
    return y


def test_a_deep_stack_needs_two_buffers():
    plan = make_plan(program_of(stack(10)), TARGETS[-1])
    assert plan.memory.fixed_bytes == 2 * 4 * 16 * 4
    assert_safe(plan)


@pytest.mark.parametrize(
    "rows", [4, Symbol("rows", 1, LONGEST, 4, 4, Assumptions()).extent], ids=["fixed", "free"]
)
def test_branches_keep_out_of_each_others_space(rows):
    plan = make_plan(program_of(stack(4, rows), stack(4, rows)), TARGETS[-1])
    assert ancestors_of(plan)[7] == {4, 5, 6}


def test_large_branches_take_turns_rather_than_swell_the_arena():
    plan = make_plan(program_of(*(stack(2, 4096, 256) for _ in range(10))), replace(TARGETS[-1], core=ROOMY))
    assert len(plan.kernels) == 20
    assert plan.memory.fixed_bytes == next(iter(plan.kernels)).outputs[0].bytes
    assert ancestors_of(plan)[2] == {0, 1}
    assert_safe(plan)


def test_branches_that_share_nothing_are_not_ordered():
    assert make_plan(program_of(stack(1), stack(1)), TARGETS[-1]).memory.dependencies == ((), ())
