"""Sums of integer products are exact, whatever instructions and containers a target gives them."""

import numpy as np
import pytest
from support import layers
from support.drawing import seeds
from support.kernels import INTEGER_TARGETS, assert_matches_evaluator, program_of
from support.layers import Window

from togi.ops.patterns import elementwise, reshaped, transposed
from togi.plan import make_plan
from togi.tensor import cast, compute, concatenate, constant, placeholder, quantize, sum_over


def check(draw, *outputs):
    program = program_of(*outputs)
    assert_matches_evaluator(program, scheduler=draw.schedule, targets=draw.shuffled(INTEGER_TARGETS)[:2])
    assert_matches_evaluator(program, targets=draw.shuffled(INTEGER_TARGETS)[:2])


def products(draw, x, outputs, groups=1, windows=None):
    windows = windows or draw.windows(x)
    shape = (outputs, x.shape[1] // groups, *(window.size for window in windows))
    filters = layers.weights(*shape, dtype=draw.one_of([np.int8, np.int8, np.int16]))
    if filters.dtype == np.int16 and draw.chance():
        filters = constant(filters.values >> 7)  # the range of uint8 weights less their zero point
    sums = layers.convolution(x, outputs, windows, groups, filters, fill=draw.one_of([0, 3, 127]))
    if draw.chance(0.3):
        return sums
    bias = layers.weights(outputs, *[1] * len(windows), dtype=np.int32).values >> draw.one_of([2, 18, 18])
    return layers.added(sums, constant(bias))


def requantized(draw, sums):
    dtype = draw.one_of([np.uint8, np.uint8, np.int8])
    scale, zero_point, limits = draw.one_of([2.0**-8, 0.0013, 1e-5]), draw.integer(0, 9), np.iinfo(dtype)
    return elementwise(
        lambda total: quantize(cast(total, np.float32) * scale, zero_point, limits.min, limits.max, dtype),
        sums,
    )


@seeds(4, 40)
def test_one_layer(draw):
    inputs, outputs, groups = draw.grouping()
    sums = products(
        draw, draw.image(inputs, draw.one_of([np.uint8, np.uint8, np.int8, np.int16])), outputs, groups
    )
    check(draw, requantized(draw, sums) if draw.chance() else sums)


@seeds(4, 40)
def test_layers_that_feed_each_other(draw):
    tensors = [
        layers.channels_last(
            draw.one_of([3, 16, 20]), draw.integer(3, 16), draw.integer(3, 6), dtype=np.uint8
        )
    ]
    for _ in range(draw.integer(2, 4)):
        x = draw.one_of(tensors[-1:] * 2 + tensors)
        match draw.one_of(["dense", "pointwise", "pointwise", "depthwise", "pool", "join", "view"]):
            case "dense":
                y = requantized(draw, products(draw, x, draw.channels()))
            case "pointwise":
                y = requantized(draw, products(draw, x, draw.one_of([7, 24, 32]), windows=layers.POINTWISE))
            case "depthwise":
                y = requantized(draw, products(draw, x, x.shape[1], groups=x.shape[1]))
            case "pool":
                y = layers.pool("max", x, draw.windows(x))
            case "join":
                y = concatenate([x, layers.relu(x)], 1)
            case "view":
                y = draw.one_of(
                    [
                        transposed(x, (0, 2, 1, 3)),
                        reshaped(x, (1, x.size, 1, 1)),
                        layers.extended(x, 1, 1, 2, 5),
                    ]
                )
        tensors.append(y)
    check(draw, products(draw, tensors[-1], 24, windows=layers.POINTWISE), *tensors[1:][: draw.integer(0, 1)])


@pytest.mark.parametrize(
    ("activation", "weight", "depth"),
    [(np.uint8, np.int8, 37), (np.uint8, np.int16, 32), (np.int8, np.int8, 32), (np.int16, np.int16, 32)],
)
def test_extremes_do_not_saturate(activation, weight, depth):
    """Two neighbouring products overflow 16 bits."""
    x = placeholder("x", (1, 2, 6, depth), activation)
    ends, weight_ends = ([np.iinfo(dtype).min, np.iinfo(dtype).max] for dtype in (activation, weight))
    filters = constant(np.broadcast_to(np.resize(weight(weight_ends), (26, 1, 1, 1)), (26, depth, 1, 3)))
    windows = Window(), Window(3, before=1, after=1)
    y = layers.convolution(transposed(x, (0, 3, 1, 2)), 26, windows, filters=filters, fill=ends[1])
    feed = np.broadcast_to(activation(ends).reshape(1, 2, 1, 1), x.shape)
    assert_matches_evaluator(program_of(y), {x: feed}, targets=INTEGER_TARGETS)


@pytest.mark.parametrize("taps", [517, 519])
def test_depthwise_sums_on_either_side_of_what_a_float_holds(taps):
    """255 × 127 × 518 is just below 2**24."""
    x = placeholder("x", (1, 3, taps), np.uint8)
    y = layers.convolution(
        x, 3, [Window(taps)], groups=3, filters=constant(np.full((3, 1, taps), 127, np.int8))
    )
    assert_matches_evaluator(
        program_of(y), {x: np.full(x.shape, 255, np.uint8)}, targets=INTEGER_TARGETS[-1:]
    )


def test_whole_row_of_padding_adds_the_zero_point():
    x = layers.channels_last(8, 4, 9, dtype=np.uint8)
    y = layers.convolution(x, 16, layers.SAME_3X3, filters=layers.weights(16, 8, 3, 3, dtype=np.int8), fill=3)
    assert_matches_evaluator(program_of(y), targets=INTEGER_TARGETS)


def test_a_bias_beyond_32_bits_is_rounded_once():
    x = layers.channels_last(8, 2, 3, dtype=np.uint8)
    filters = layers.weights(9, 8, dtype=np.int8)
    bias = constant(np.int64([2**31, -(2**31), 2**40 + 2**16, 2**24, 1, 0, -1, -(2**24), 2**51]))

    def element(row, column, channel):
        total = sum_over(
            [8], lambda k: cast(x[0, k, row, column], np.int64) * cast(filters[channel, k], np.int64)
        )
        return cast(total + bias[channel], np.float32)

    program = program_of(compute((2, 3, 9), element))
    assert "float64" in str(make_plan(program, INTEGER_TARGETS[-1]))
    assert_matches_evaluator(program, targets=INTEGER_TARGETS)


def test_a_last_vector_of_one_channel_stores_one_byte():
    x = layers.channels_last(8, 2, 3, dtype=np.uint8)
    sums = layers.convolution(x, 17, [Window(), Window()], filters=layers.weights(17, 8, 1, 1, dtype=np.int8))
    codes = elementwise(lambda total: quantize(cast(total, np.float32) / 512, 83, 0, 255, np.uint8), sums)
    assert_matches_evaluator(program_of(transposed(codes, (0, 2, 3, 1))), targets=INTEGER_TARGETS)
