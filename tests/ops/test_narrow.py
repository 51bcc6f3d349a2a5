"""The narrow types. Floats are checked against NumPy at every code, and on both sides of every tie."""

import numpy as np
import pytest
from onnx import TensorProto, helper
from support.graphs import model_of, node, noise
from support.peers import relative_error, run_onnxruntime

import togi
from togi.compat import onnx_backend

FLOATS = ["FLOAT16", "BFLOAT16", "FLOAT8E4M3FN", "FLOAT8E4M3FNUZ", "FLOAT8E5M2", "FLOAT8E5M2FNUZ"]

pytestmark = pytest.mark.filterwarnings("ignore:(overflow|invalid value) encountered")


def every_value(name):
    dtype = helper.tensor_dtype_to_np_dtype(getattr(TensorProto, name))
    return np.arange(256**dtype.itemsize).astype(f"u{dtype.itemsize}").view(dtype)


def converted(x, dtype):
    cast = node("Cast", "x", to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), saturate=0)
    return onnx_backend.run_model(model_of([cast], {"x": x}, dtype=dtype), [x])[0]


@pytest.mark.parametrize("name", FLOATS)
def test_widening(name):
    values = every_value(name)
    np.testing.assert_array_equal(converted(values, np.float32), values.astype(np.float32))


@pytest.mark.parametrize("name", FLOATS)
def test_rounding(name):
    narrow = every_value(name)
    values = np.unique(narrow.astype(np.float32))
    ties = values[:-1] + np.diff(values) / 2
    x = np.concatenate([values, values * 1.1, ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf)])
    actual, expected = converted(x, narrow.dtype), x.astype(narrow.dtype)
    np.testing.assert_array_equal(actual.astype(np.float32), expected.astype(np.float32))


@pytest.mark.parametrize("name", ["INT4", "UINT4", "INT2", "UINT2"])
def test_a_float_beyond_a_narrow_integer_wraps(run, name):
    feeds = {"x": np.arange(-40, 40, dtype=np.float32)}
    narrowing = node("Cast", "x", "narrow", to=getattr(TensorProto, name))
    model = model_of([narrowing, node("Cast", "narrow", to=TensorProto.FLOAT)], feeds, opset=25)
    np.testing.assert_array_equal(run(model, feeds)["y"], run_onnxruntime(model, feeds)["y"], strict=True)


def test_a_float16_model_computes_in_float32():
    x, weights = (noise(*shape).astype(np.float16) * 300 for shape in [(3, 40), (40, 20)])
    nodes = [node("MatMul", "x w", "beyond_float16"), node("LpNormalization", "beyond_float16")]
    y = togi.compile(model_of(nodes, {"x": x}, {"w": weights}, dtype=np.float16))(x)
    product = x.astype(float) @ weights.astype(float)
    assert y.dtype == np.float16
    assert relative_error(y, product / np.linalg.norm(product, axis=1, keepdims=True)) < 2**-11


def test_an_output_without_a_declared_type_is_narrow_too(run):
    feeds = {"x": noise(5).astype(np.float16)}
    model = model_of([node("Neg", "x")], feeds)
    model.graph.output[0].ClearField("type")
    np.testing.assert_array_equal(run(model, feeds)["y"], -feeds["x"], strict=True)
