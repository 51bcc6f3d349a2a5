"""Models whose values are strings, sequences, optionals and maps, and how to compare their results."""

import numpy as np
import onnx.parser

import togi
from support.peers import run_onnxruntime


def parse(graph, opset=21, ml_opset=4):
    """`graph` starts at its list of inputs."""
    imports = f'"": {opset}, "ai.onnx.ml": {ml_opset}'
    return onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{imports}]> test {graph}")


def strings(*values):
    return np.array(values, object)


def assert_same(actual, expected):
    if isinstance(expected, dict):
        assert list(actual) == list(expected)
        assert_same(list(actual.values()), list(expected.values()))
    elif isinstance(expected, list):
        assert isinstance(actual, list)
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair)
    elif expected is None:
        assert actual is None
    else:
        assert type(actual) is type(expected)
        if np.asarray(expected).dtype.kind == "f":
            np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6, strict=True)
        else:
            np.testing.assert_array_equal(actual, expected, strict=True)


def agrees_with_onnxruntime(proto, *feeds):
    """Checks each of `feeds`, and returns the compiled model."""
    model = togi.compile(proto, threads=1, cache=False)
    for inputs in feeds:
        assert_same(model.run(inputs), run_onnxruntime(proto, inputs))
    return model
