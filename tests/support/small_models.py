"""Models and artifacts that are just large enough to test what surrounds the compiler."""

import dataclasses

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from togi import host
from togi.runtime.artifact import Artifact, KernelInfo
from togi.specs import Quantization, TensorSpec


def float_model(nodes, inputs, outputs, constants=None):
    """`inputs` and `outputs` are shapes by name, and `constants` are values by name."""

    def declared(shapes):
        return [helper.make_tensor_value_info(name, TensorProto.FLOAT, s) for name, s in shapes.items()]

    weights = [numpy_helper.from_array(np.float32(v), name) for name, v in (constants or {}).items()]
    graph = helper.make_graph(nodes, "small", declared(inputs), declared(outputs), weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])


def scaling(factor=2, shape=(2, 3), input_name="x", output_name="y"):
    """y = factor * x"""
    node = helper.make_node("Mul", [input_name, "factor"], [output_name], name="scale")
    return float_model([node], {input_name: shape}, {output_name: shape}, {"factor": [factor] * 3})


def sum_and_difference(shape=(2, 3)):
    nodes = [
        helper.make_node("Add", ["b", "a"], ["sum"]),
        helper.make_node("Sub", ["b", "a"], ["difference"]),
    ]
    return float_model(nodes, {"b": shape, "a": shape}, {"sum": shape, "difference": shape})


def saved(model, path, *, external=False):
    path.parent.mkdir(exist_ok=True)
    (path.parent / "weights.bin").unlink(missing_ok=True)  # onnx would append to it
    onnx.save(model, path, save_as_external_data=external, location="weights.bin", size_threshold=0)
    return path


def inert_artifact(weight_bytes=5000, **changes):
    """Has every field filled in, but its code is not meant to run."""
    weights = host.allocate_pages(weight_bytes)
    weights[:] = np.arange(weight_bytes).astype(np.uint8)
    artifact = Artifact(
        inputs=(TensorSpec("入力:0", (1, 3), np.dtype("int8"), Quantization(0.1, -128)),),
        outputs=(TensorSpec("y", (), np.dtype("float32")),),
        target="native",
        architecture=host.architecture(),
        features=(),
        code=bytes(range(100)),
        symbols={"togi_run": 0, "togi_serve": 64},
        weights=weights,
        arena_bytes=1 << 33,
        scratch_bytes=64,
        kernels=(KernelInfo("conv", ("a", "b"), "6x2", 1 << 40, 12, True),),
    )
    return dataclasses.replace(artifact, **changes)
