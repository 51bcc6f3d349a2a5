"""Models of one node whose inputs all arrive at run time, and their comparison with ONNX Runtime."""

import numpy as np
from onnx import helper, numpy_helper

from support.graphs import value_info
from support.peers import run_onnxruntime


def one_node(operator, inputs, output_types, constants=(), free=None, opset=19, **attributes):
    """The model and its feeds. `constants` and `free` name inputs by position; `free` gives their shapes."""
    arrays = {f"x{n}": np.asarray(array) for n, array in enumerate(inputs)}
    shapes = {name: (free or {}).get(n, array.shape) for n, (name, array) in enumerate(arrays.items())}
    feeds = {name: array for n, (name, array) in enumerate(arrays.items()) if n not in constants}
    outputs = [value_info(f"y{n}", dtype, None) for n, dtype in enumerate(output_types)]
    graph = helper.make_graph(
        [helper.make_node(operator, [*arrays], [y.name for y in outputs], "subject", **attributes)],
        "test",
        [value_info(name, array.dtype, shapes[name]) for name, array in feeds.items()],
        outputs,
        [numpy_helper.from_array(array, name) for name, array in arrays.items() if name not in feeds],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10), feeds


def assert_same_outputs(outputs, model, feeds):
    """As ONNX Runtime's, to the last bit."""
    for name, expected in run_onnxruntime(model, feeds).items():
        np.testing.assert_array_equal(outputs[name], expected, strict=True, err_msg=name)


def assert_agrees(run, model, feeds):
    assert_same_outputs(run(model, feeds), model, feeds)


def tied(*shape, dtype=np.float32, kinds=7):
    """Seeded whole numbers of so few `kinds` that many are equal."""
    return np.random.default_rng(shape).integers(0, kinds, shape).astype(dtype)
