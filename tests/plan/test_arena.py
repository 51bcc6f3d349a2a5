"""Any order of kernels that the dependencies allow must leave each reader its data."""

import itertools

from support import layers
from support.drawing import seeds
from support.kernels import TARGETS, program_of

from togi.plan import Region, make_plan
from togi.tensor import placeholder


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


def stack(depth):
    y = placeholder("x", (4, 16))
    for _ in range(depth):
        y = layers.matmul(y, layers.weights(16, 16))
    return y


def test_a_deep_stack_needs_two_buffers():
    plan = make_plan(program_of(stack(10)), TARGETS[-1])
    assert plan.memory.fixed_bytes == 2 * 4 * 16 * 4
    assert_safe(plan)


def test_reuse_orders_branches_that_share_no_data():
    plan = make_plan(program_of(stack(2), stack(2)), TARGETS[-1])
    assert overlap(plan, *(kernel.outputs[0] for kernel in [*plan.kernels][:3:2]))
    assert ancestors_of(plan)[2] == {0, 1}


def test_branches_that_share_nothing_are_not_ordered():
    assert make_plan(program_of(stack(1), stack(1)), TARGETS[-1]).memory.dependencies == ((), ())
