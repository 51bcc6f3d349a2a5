"""What costs a kernel and what does not. Every plan here is also run against the evaluator."""

import numpy as np
import pytest
from support import layers
from support.kernels import TARGETS, assert_matches_evaluator, program_of
from support.layers import Window

from togi.ops.patterns import elementwise, reduced, reshaped, transposed
from togi.plan import Region, make_plan
from togi.tensor import Apply, Constant, compute, concatenate, constant, maximum, placeholder
from togi.tensor.traversal import walk

TARGET = TARGETS[-1]
IMAGE = layers.channels_last(4, 6, 6)
FEATURES = layers.convolution(IMAGE, 8, layers.SAME_3X3)
MATRIX = placeholder("x", (6, 8))
PRODUCT = layers.matmul(MATRIX, layers.weights(8, 12))


def checked_plan(*outputs):
    program = program_of(*outputs)
    assert_matches_evaluator(program, targets=[TARGET])
    return make_plan(program, TARGET)


def nests(*outputs):
    return [nest for kernel in checked_plan(*outputs).kernels for nest in kernel.nests]


def epilogue(nest):
    """The operations that follow the reduction."""
    inside = set(walk(nest.reduction))
    return sorted(node.op for node in walk(nest.body) if isinstance(node, Apply) and node not in inside)


def batch_norm(x):
    mean, scale, shift = (
        constant(np.float32(np.arange(x.shape[1]) % n + 1).reshape(-1, 1, 1)) for n in (2, 3, 4)
    )
    return elementwise(lambda value, m, s, t: (value - m) * s + t, x, mean, scale, shift)


def zero_padded(image):
    return layers.extended(layers.extended(image, 2, 1, 1), 3, 1, 1)


def shuffled_channels(image):
    groups = reshaped(image, (1, 2, image.shape[1] // 2, *image.shape[2:]))
    return reshaped(transposed(groups, (0, 2, 1, 3, 4)), image.shape)


def test_batch_norm_folds_into_the_weights_and_one_bias():
    (nest,) = nests(batch_norm(layers.biased(FEATURES)))
    assert epilogue(nest) == ["add"]
    assert sum(isinstance(load.tensor, Constant) for load in nest.loads) == 2


@pytest.mark.parametrize(
    "y",
    [
        layers.scaled(layers.relu(FEATURES)),
        elementwise(lambda y, scale: y * scale, FEATURES, layers.weights(6, 6)),
        elementwise(lambda y, scale: y * scale, FEATURES, placeholder("gate", (8, 1, 1))),
        elementwise(lambda y, scale: maximum(y * scale, y), FEATURES, layers.weights(8, 1, 1)),
        elementwise(lambda y: (1 - y) * 2, FEATURES),
        layers.scaled(layers.pool("max", IMAGE, layers.SAME_3X3)),
    ],
    ids=["after relu", "by pixel", "by an input", "sum used twice", "sum subtracted", "of a maximum"],
)
def test_scale_that_must_not_fold(y):
    (nest,) = nests(y)
    assert "mul" in epilogue(nest)


FREE = {
    "padding": (layers.convolution(zero_padded(IMAGE), 8, [Window(3)] * 2), 1),
    "padding on padding": (layers.depthwise(zero_padded(IMAGE)), 1),
    "bias, residual and relu": (
        layers.relu(layers.added(layers.biased(FEATURES), placeholder("r", FEATURES.shape))),
        1,
    ),
    "one value read twice": (layers.added(FEATURES, layers.relu(FEATURES)), 1),
    "transposed operand": (layers.matmul(transposed(MATRIX, (1, 0)), layers.weights(6, 3)), 1),
    "transposed result": (transposed(PRODUCT, (1, 0)), 1),
    "reshaped result": (reshaped(PRODUCT, (2, 3, 4, 3)), 1),
    "chain of views": (transposed(reshaped(transposed(MATRIX, (1, 0)), (2, 4, 6)), (2, 0, 1)), 1),
    "flattening": (layers.matmul(reshaped(FEATURES, (1, 288)), layers.weights(288, 3)), 2),
    "channel shuffle": (layers.convolution(shuffled_channels(FEATURES), 3), 2),
    "concatenation": (layers.convolution(concatenate([FEATURES, layers.depthwise(IMAGE)], 1), 3), 3),
    "nested concatenation": (
        concatenate([concatenate([PRODUCT, layers.relu(MATRIX)], 1), layers.scaled(MATRIX)], 1),
        3,
    ),
    "split": (concatenate([layers.depthwise(layers.sliced(FEATURES, 1, at, 4)) for at in (4, 0)], 1), 3),
}


@pytest.mark.parametrize("name", FREE)
def test_costs_no_kernel(name):
    y, working_kernels = FREE[name]
    assert len(nests(y)) == working_kernels


RECTIFIED = layers.relu(MATRIX)
STORED = {
    "needed by the caller": (FEATURES, layers.relu(FEATURES)),
    "read in a reduction": (layers.matmul(RECTIFIED, layers.weights(8, 12)),),
    "read in two places": (layers.added(layers.sliced(PRODUCT, 0, 0, 5), layers.sliced(PRODUCT, 0, 1, 5)),),
    "broadcast": (layers.added(MATRIX, reduced("max", MATRIX.shape, [1], MATRIX.__getitem__)),),
    "upscaled": (layers.reindexed(PRODUCT, 0, 12, lambda i: i // 2),),
    "a second reduction": (layers.added(FEATURES, layers.convolution(IMAGE, 8)),),
    "a reduction under padding": (zero_padded(FEATURES),),
}


@pytest.mark.parametrize("name", STORED)
def test_value_is_stored_and_not_computed_again(name):
    assert len(nests(*STORED[name])) == 2


def test_value_that_two_kernels_need_is_computed_once():
    assert len(nests(layers.scaled(RECTIFIED), layers.biased(RECTIFIED))) == 3


def test_part_that_lives_elsewhere_is_copied():
    """An input, an output, and a part that is in the concatenation already."""
    assert len(nests(concatenate([MATRIX, PRODUCT, RECTIFIED, RECTIFIED], 1), PRODUCT)) == 5


def test_zero_padding_before_a_max_pool_stays_zero():
    x = placeholder("x", (1, 1, 2, 2))
    program = program_of(layers.pool("max", zero_padded(x), [Window(2, stride=2)] * 2))
    assert_matches_evaluator(program, {x: -np.float32([[[[1, 2], [3, 4]]]])})


def test_channels_go_innermost_between_convolutions():
    x = placeholder("x", (1, 3, 6, 6))
    first, _ = nests(layers.depthwise(layers.convolution(x, 8, layers.SAME_3X3)))
    (channels,) = (axis for axis in first.axes if axis.extent == 8)
    assert first.output.region is Region.ARENA
    assert first.address.stride(channels) == 1


def test_a_broadcast_part_leaves_a_concatenation_channels_last():
    pooled = layers.convolution(layers.channels_last(4, 1, 1), 8)
    everywhere = compute(FEATURES.shape, lambda n, c, h, w: pooled[n, c, 0, 0])
    *_, last = nests(layers.convolution(concatenate([everywhere, FEATURES], 1), 8))
    (read,) = (load for load in last.loads if not isinstance(load.tensor, Constant))
    assert last.flat_index(read).stride(last.reduce_axes[-1]) == 1
