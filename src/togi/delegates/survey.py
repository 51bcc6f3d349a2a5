"""Finds the shape, the type and, for a constant, the content of every value, for one call's shapes.

Each node is declared alone, so one that togi cannot declare hides only what follows from it.
"""

import math
from collections.abc import Mapping

import onnx_ir as ir

from togi.custom.registry import preferring_opencl_kernels
from togi.delegates.nodes import lone_model, used_outputs
from togi.errors import ModelError, UnsupportedError
from togi.frontends import inferred_types, may_draw
from togi.graph import declare_with_types
from togi.graph.custom import custom_operator, is_built_in
from togi.graph.nodes import nested_nodes, values_in
from togi.graph.outside import node_reason
from togi.graph.values import is_fixed
from togi.specialization.shapes import Shape
from togi.tensor import Computed, Constant, Program
from togi.tensor.extent import typical
from togi.tensor.traversal import reduction_of, topological_order

# A core does some 100 GFLOP/s, and reads some 10 GB/s.
_MULTIPLY_ADDS_PER_BYTE = 5


class Survey:
    """`model` is a copy that holds what was found. A value whose shape depends on data has none."""

    def __init__(self, model: ir.Model, shapes: Mapping[str, Shape]) -> None:
        self.model = model.clone()
        self.constant: set[ir.Node] = set()
        """The nodes whose results follow from constants and shapes alone."""
        self.unsized: set[ir.Node] = set()
        """Those that read or give a value of unknown shape."""
        self.obstacles: dict[ir.Node, str] = {}
        """Why no delegate may have a node."""
        self.work: dict[ir.Node, float] = {}
        """As `Unit` counts it."""
        for value in self.model.graph.inputs:
            shape = shapes.get(value.name or "")
            value.shape = None if shape is None else ir.Shape(shape)
        with preferring_opencl_kernels():  # A custom operator may have no other native form.
            for node in self.model.graph:
                self._visit(node)

    def _visit(self, node: ir.Node) -> None:
        results = used_outputs(node)
        if any(value.const_value is None for value in results):
            if reason := node_reason(node):
                self.obstacles[node] = reason
            elif any(map(may_draw, (node, *nested_nodes(node)))):
                self.obstacles[node] = "its random numbers must be togi's own"
            # What a file says may date from before its inputs were freed, so it is the last resort.
            stated = {value: value.shape for value in results}
            for value in node.outputs:
                value.shape = None
            if all(map(_is_sized, values_in(node))):
                self._measure(node, stated)
        if all(value.const_value is not None for value in results):
            self.constant.add(node)
            return
        values = {*values_in(node), *results}
        if all(map(_is_sized, values)):
            self.work[node] = self.work.get(node, 0) + sum(map(size_of, values))
        else:
            self.unsized.add(node)

    def _measure(self, node: ir.Node, stated: Mapping[ir.Value, ir.Shape | None]) -> None:
        try:
            self._declare(node)
        except ModelError as error:  # The CPU's compile will report it, if the whole model bears it out.
            self.obstacles[node] = str(error).removesuffix(".")
        except UnsupportedError:
            _infer(node, {} if is_built_in(node) or custom_operator(node) else stated)

    def _declare(self, node: ir.Node) -> None:
        program, dtypes = declare_with_types(lone_model(node), {})
        is_constant = all(isinstance(tensor, Constant) for tensor in program.outputs)
        for value, tensor, dtype in zip(used_outputs(node), program.outputs, dtypes, strict=True):
            value.type = ir.TensorType(ir.DataType.from_numpy(dtype))
            if all(isinstance(extent, int) for extent in tensor.shape):
                value.shape = ir.Shape(map(int, tensor.shape))
            if is_constant and isinstance(tensor, Constant):
                value.const_value = ir.Tensor(tensor.values.view(dtype), name=value.name)
        self.work[node] = _multiply_adds(program) / _MULTIPLY_ADDS_PER_BYTE


def size_of(value: ir.Value) -> int:
    """In bytes, or 0 where they cannot be counted."""
    if value.shape is None or value.dtype in (None, ir.DataType.STRING):
        return 0
    assert value.dtype is not None
    return math.ceil(math.prod(value.shape.numpy()) * value.dtype.itemsize)


def _is_sized(value: ir.Value) -> bool:
    return value.const_value is not None or (value.shape is not None and value.dtype is not None)


def _infer(node: ir.Node, stated: Mapping[ir.Value, ir.Shape | None]) -> None:
    """For a node that togi cannot declare. A delegate may run it all the same."""
    lone = lone_model(node)
    inferred = inferred_types(lone)
    for value, copy in zip(used_outputs(node), lone.graph.outputs, strict=True):
        shape = stated.get(value)
        if (found := inferred.get(copy)) and found.HasField("tensor_type"):
            value.type = value.type or ir.serde.deserialize_type_proto_for_type(found)
            if found.tensor_type.HasField("shape"):
                shape = ir.serde.deserialize_type_proto_for_shape(found)
        if isinstance(value.type, ir.TensorType) and shape is not None and all(map(is_fixed, shape)):
            value.shape = shape


def _multiply_adds(program: Program) -> int:
    sums = (
        (tensor, reduction_of(tensor.body))
        for tensor in topological_order(program.outputs)
        if isinstance(tensor, Computed)
    )
    return sum(
        typical(tensor.size) * math.prod(typical(axis.extent) for axis in reduction.axes)
        for tensor, reduction in sums
        if reduction
    )
