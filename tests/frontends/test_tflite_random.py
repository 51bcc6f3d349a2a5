"""The random builtins draw other numbers than LiteRT's, so their distributions are compared."""

import numpy as np
import onnx
import onnx_ir as ir
import pytest
from support.builtin_cases.case import F32, I32, I64, Case, fed, ints
from support.peers import run_onnxruntime
from support.tflite_files import options

import togi
from togi.interchange import read_standard

DRAWS = 4000
# Kolmogorov and Smirnov: two samples of one distribution are this far apart once in a million times.
MOST_DISTANCE = 2.7 * np.sqrt(2 / DRAWS)
SEEDS = options("Random", seed=3, seed2=4)
CASES = [
    Case("RANDOM_UNIFORM", [ints(2, DRAWS)], SEEDS, [F32]),
    Case("RANDOM_STANDARD_NORMAL", [ints(2, DRAWS)], SEEDS, [F32]),
    Case("MULTINOMIAL", [fed([[0, 1, 2], [3, -9, 2]], F32), I32(DRAWS)], SEEDS, [I64]),
]


def distance(first, second):
    points = np.concatenate([first, second])
    below = [np.searchsorted(np.sort(sample), points, "right") for sample in (first, second)]
    return abs(below[0] - below[1]).max() / DRAWS


@pytest.mark.parametrize("is_dynamic", [False, True], ids=["static", "dynamic"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.kind)
def test_distribution(case, is_dynamic):
    (expected,) = case.litert_results()
    content, feeds = case.written(is_dynamic, [expected.shape])
    proto = ir.to_proto(read_standard(content))
    onnx.checker.check_model(proto, full_check=True)
    for results in togi.compile(content, threads=1).run(feeds), run_onnxruntime(proto, feeds):
        assert (results["y0"].shape, results["y0"].dtype) == (expected.shape, expected.dtype)
        assert max(map(distance, results["y0"], expected)) < MOST_DISTANCE
