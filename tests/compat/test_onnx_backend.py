import unittest

import numpy as np
import pytest
from onnx.backend.test import BackendTest
from support.graphs import integers, model_of, node, noise
from support.node_suite import node_cases

from togi.compat import onnx_backend
from togi.errors import InputError, TargetError

X = noise(2, 6)
RESHAPE = model_of([node("Abs", "n", "shape"), node("Reshape", "x shape")], {"x": X, "n": integers(3, 4)})


@pytest.mark.slow
def test_onnx_accepts_the_module():
    node_cases()  # ONNX builds its cases once, and here without their warnings.
    tests = BackendTest(onnx_backend).test_cases["OnnxBackendNodeModelTest"]
    result = unittest.TestResult()
    tests("test_reshape_reduced_dims_cpu").run(result)
    assert result.testsRun == 1 and result.wasSuccessful() and not result.skipped


def test_an_input_may_decide_a_shape():
    prepared = onnx_backend.prepare(RESHAPE)
    for x, shape in [(X, (3, 4)), (X, (12, 1)), (-X, (3, 4))]:
        (y,) = prepared.run({"x": x, "n": integers(*shape)})
        np.testing.assert_array_equal(y, x.reshape(shape))


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [([X], "exactly the inputs"), ({"x": X, "m": X}, "exactly the inputs"), ([X, noise(2)], "must be int64")],
)
def test_wrong_inputs(inputs, cause):
    with pytest.raises(InputError, match=cause):
        onnx_backend.run_model(RESHAPE, inputs)


def test_only_the_cpu_is_a_device():
    assert onnx_backend.supports_device("CPU") and not onnx_backend.supports_device("CUDA")
    with pytest.raises(TargetError, match="CUDA"):
        onnx_backend.prepare(RESHAPE, "CUDA")
