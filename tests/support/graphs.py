"""Builds small ONNX models for tests."""

import numpy as np
import onnx
from onnx import helper, numpy_helper


def floats(values):
    return np.array(values, np.float32)


def integers(*values):
    return np.array(values, np.int64)


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def node(operator, inputs, outputs="y", **attributes):
    """Inputs and outputs are names with spaces between them; `_` is an absent one."""
    inputs, outputs = (["" if name == "_" else name for name in names.split()] for names in (inputs, outputs))
    return helper.make_node(operator, inputs, outputs, **attributes)


def model_of(nodes, feeds, constants=None, outputs="y", opset=19, dtype=np.float32):
    """The inputs take their types and shapes from `feeds`. The outputs have `dtype` and declare no shape."""
    graph = helper.make_graph(
        nodes,
        "test",
        [value_info(name, array.dtype, array.shape) for name, array in feeds.items()],
        [value_info(name, dtype, None) for name in outputs.split()],
        [numpy_helper.from_array(np.asarray(array), name) for name, array in (constants or {}).items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)


def single(operator, x, *constants, opset=19, dtype=None, **attributes) -> tuple[onnx.ModelProto, dict]:
    """A model of one node, 'subject', and its feeds. Inputs after `x` are constants, or None if absent."""
    named = {f"c{number}": array for number, array in enumerate(constants)}
    inputs = " ".join(["x", *("_" if array is None else name for name, array in named.items())])
    present = {name: array for name, array in named.items() if array is not None}
    subject = node(operator, inputs, name="subject", **attributes)
    return model_of([subject], {"x": x}, present, opset=opset, dtype=dtype or x.dtype), {"x": x}


def value_info(name, dtype, shape):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)
