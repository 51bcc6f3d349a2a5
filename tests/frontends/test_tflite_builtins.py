"""Each stateless builtin against LiteRT: in togi, and in ONNX Runtime on the converted file."""

import numpy as np
import onnx
import onnx_ir as ir
import pytest
from support.builtin_cases import CASES
from support.peers import run_onnxruntime
from support.quantized import steps_apart

import togi
from togi.frontends import read_model
from togi.graph import evaluate_model
from togi.interchange import nonstandard_operators, read_standard

# Compiling them all takes minutes, and the evaluator runs the same declarations.
ONE_OF_EACH_KIND = list({case.kind: case for case in reversed(CASES)}.values())
every_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.label)


def as_pairs(array):
    """Complex numbers as togi holds them."""
    return np.stack([array.real, array.imag], axis=-1) if array.dtype.kind == "c" else array


def prepared(case, is_dynamic):
    """The file, with the shapes of its results recorded, its feeds, and LiteRT's results."""
    expected = case.litert_results()
    content, feeds = case.written(is_dynamic, [array.shape for array in expected])
    return content, {name: as_pairs(array) for name, array in feeds.items()}, list(map(as_pairs, expected))


def assert_close(case, actual, expected, steps):
    for found, wanted, (_, scale, _) in zip(actual.values(), expected, case.results, strict=True):
        assert wanted.size
        if scale:
            assert steps_apart(found, wanted) <= steps
        elif wanted.dtype.kind == "f":
            # A sum errs in proportion to its terms. An empty segment holds the greatest float.
            sizes = abs(wanted[(abs(wanted) < 1e30) & (wanted != 0)])
            share = 1e-5 if wanted.dtype == np.float32 else 1e-13
            size = np.median(sizes) if sizes.size else 0
            np.testing.assert_allclose(found, wanted, rtol=share, atol=share * size, strict=True)
        else:
            np.testing.assert_array_equal(found, wanted, strict=True)


@every_case
def test_evaluator(case):
    content, feeds, expected = prepared(case, is_dynamic=False)
    model = read_model(content)
    assert_close(case, evaluate_model(model, feeds), expected, steps=max(case.steps, 1))
    if case.results[0][1]:
        assert_close(case, evaluate_model(model, feeds, "reference"), expected, case.steps)


@every_case
@pytest.mark.parametrize("is_dynamic", [False, True], ids=["static", "dynamic"])
def test_converted_file_in_onnxruntime(case, is_dynamic):
    content, feeds, expected = prepared(case, is_dynamic)
    model = read_standard(content)
    assert not nonstandard_operators(model)
    proto = ir.to_proto(model)
    onnx.checker.check_model(proto, full_check=True)
    assert_close(case, run_onnxruntime(proto, feeds), expected, steps=max(case.steps, 1))


@pytest.mark.slow
@pytest.mark.parametrize("case", ONE_OF_EACH_KIND, ids=lambda case: case.label)
def test_compiled_with_free_dimensions_and_parameters_from_inputs(case):
    content, feeds, expected = prepared(case, is_dynamic=True)
    model = togi.compile(content, threads=1, cache=False)
    assert_close(case, model.run(feeds), expected, steps=max(case.steps, 1))
