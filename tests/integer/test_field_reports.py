"""Wrong answers that users of other runtimes have met."""

import numpy as np
import pytest
from support.graphs import floats, single
from support.quantized import Coded, qdq_group, run_togi, runnable_targets, weights

import togi


@pytest.mark.parametrize("target", runnable_targets())
def test_sums_do_not_saturate(target):
    model, feeds = single(
        "MatMulInteger", np.uint8([[255, 255, 0, 0]]), np.int8([[127], [127], [0], [0]]), dtype=np.int32
    )
    assert togi.compile(model, target=target, cache=False).run(feeds)["y"].item() == 64770


@pytest.mark.parametrize(
    ("operator", "rounding", "expected"),
    [("Conv", "fast", 11), ("Conv", "reference", 12), ("Gemm", "fast", 11), ("Gemm", "reference", 11)],
)
def test_rounding_once_and_twice(operator, rounding, expected):
    # The true value is 11.499. Only the reference convolution rounds twice.
    shape, ratio = (1,) * (4 if operator == "Conv" else 2), 1583594044 / 2**40
    x, w = Coded(np.full(shape, 16, np.int8), 1.0), weights(np.full(shape, 99, np.int8), ratio)
    bias = weights(np.int32([7984 - 16 * 99]), ratio)
    assert run_togi(*qdq_group(operator, [x, w, bias], (np.int8, 1.0, 0)), rounding).item() == expected


@pytest.mark.parametrize("rounding", ["fast", "reference"])
def test_quantize_linear_takes_ties_to_even_and_saturates(rounding):
    reals = floats([0.25, 0.75, 1.25, 1.75, -0.25, -0.75, 1e10, -1e10])
    model, feeds = single("QuantizeLinear", reals, floats(0.5), np.int8(0), dtype=np.int8)
    assert run_togi(model, feeds, rounding).tolist() == [0, 2, 2, 4, 0, -2, 127, -128]
