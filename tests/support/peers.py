"""Runs models in the established runtimes, which serve as oracles."""

import os

import numpy as np
import onnx
import onnx_ir as ir


def run_onnxruntime(model_or_path, feeds):
    """The outputs by name, in order. Takes a path, bytes, a `ModelProto` or an `onnx_ir.Model`."""
    return onnxruntime_runner(model_or_path)(feeds)


def onnxruntime_runner(model_or_path):
    """`run_onnxruntime` as a function of the feeds, which reads the model once."""
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    model = ir.to_proto(model_or_path) if isinstance(model_or_path, ir.Model) else model_or_path
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else os.fspath(model)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4  # Its errors come as exceptions too.
    # An oracle should run the graph as it is written.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda feeds: dict(zip(names, session.run(names, feeds), strict=True))


def run_litert(path, feeds, kernels=None):
    """The outputs by name, in order. Takes a path or bytes, and resizes the inputs to fit the feeds."""
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    source = {"model_content": path} if isinstance(path, bytes) else {"model_path": os.fspath(path)}
    interpreter = Interpreter(
        **source, num_threads=1, experimental_op_resolver_type=kernels or OpResolverType.AUTO
    )
    inputs = interpreter.get_input_details()
    for detail in inputs:
        if tuple(detail["shape"]) != feeds[detail["name"]].shape:
            interpreter.resize_tensor_input(detail["index"], feeds[detail["name"]].shape)
    interpreter.allocate_tensors()
    for detail in inputs:
        interpreter.set_tensor(detail["index"], feeds[detail["name"]])
    interpreter.invoke()
    return {out["name"]: interpreter.get_tensor(out["index"]) for out in interpreter.get_output_details()}


def relative_error(actual, expected):
    """The L2 norm of the difference over that of `expected`; absolute where `expected` is all zero."""
    actual, expected = np.asarray(actual, np.float64), np.asarray(expected, np.float64)
    assert actual.shape == expected.shape, f"shape {actual.shape}, expected {expected.shape}"
    return float(np.linalg.norm(actual - expected) / (np.linalg.norm(expected) or 1.0))
