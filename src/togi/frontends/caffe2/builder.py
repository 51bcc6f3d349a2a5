"""Collects the ONNX nodes that the converters emit, with as much of each result's shape as can be known.

An input may have no shape at all. What depends on one is spelled with numbers where they are known, and
otherwise with Shape nodes, which the compiler follows.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedNodesPass

from togi.errors import ModelError
from togi.frontends.names import UniqueNames
from togi.frontends.signature import PUBLIC_NAME
from togi.specs import Array, DType

_OPSET, _IR_VERSION = 21, 10
# Inference reads the values of shapes and axes alone.
_MOST_ELEMENTS_READ = 64
_IMPLIED_RANK = "togi.implied_rank"
_KEEPING_RANK = frozenset({"Cast", "DequantizeLinear", "QuantizeLinear", "Slice"})

# A list stands for int64s, and a number for a scalar of the type of the node's other operands.
Operand = ir.Value | Array | list[int] | float | None


def known(value: ir.Value) -> Array | None:
    return None if value.const_value is None else value.const_value.numpy()


def dtype_of(value: ir.Value) -> DType:
    assert value.dtype is not None
    return value.dtype.numpy()


def rank_of(value: ir.Value) -> int | None:
    return None if value.shape is None else len(value.shape)


def extents_of(value: ir.Value, start: int = 0, end: int | None = None) -> list[int] | None:
    """None unless all of these dimensions are known."""
    if value.shape is None:
        return None
    extents = [n for n in value.shape[start:end] if isinstance(n, int)]
    return extents if len(extents) == len(value.shape[start:end]) else None


def constant(array: Array, name: str = "") -> ir.Value:
    dtype = ir.DataType.from_numpy(array.dtype)
    return ir.val(name, dtype, ir.Shape(array.shape), const_value=ir.Tensor(array))


class Builder:
    """Until `finish`, names are only wishes, and need not differ."""

    def __init__(self) -> None:
        self.prefix = ""
        """What new nodes are named after."""
        self._nodes: list[ir.Node] = []

    def emit(self, op_type: str, *operands: Operand, **attributes: Any) -> ir.Value:
        return self.emit_many(op_type, 1, *operands, **attributes)[0]

    def emit_many(self, op_type: str, count: int, *operands: Operand, **attributes: Any) -> list[ir.Value]:
        name = f"{self.prefix}/{op_type}"
        inputs = [_as_value(operand, operands, f"{name}/input_{i}") for i, operand in enumerate(operands)]
        while inputs and inputs[-1] is None:
            inputs.pop()
        outputs = [ir.Value(name=name) for _ in range(count)]
        self._nodes.append(ir.node(op_type, inputs, attributes, outputs=outputs, name=name))
        if op_type != "If":  # Its converter knows more.
            _infer_outputs(self._nodes[-1])
        return outputs

    def branch(self, emit_results: Callable[[], Sequence[ir.Value]]) -> ir.Graph:
        around, self._nodes = self._nodes, []
        try:
            outputs = [self.emit("Identity", value) for value in emit_results()]
            return ir.Graph([], outputs, nodes=self._nodes, name="branch")
        finally:
            self._nodes = around

    def finish(self, name: str, inputs: Sequence[ir.Value], outputs: Mapping[str, ir.Value]) -> ir.Model:
        names, results = UniqueNames(value.name or "" for value in inputs), []
        for blob, value in outputs.items():
            self.prefix = blob
            results.append(
                self.emit("Identity", value) if not value.producer() or value in results else value
            )
            results[-1].name = names.claim(blob)
            results[-1].meta[PUBLIC_NAME] = blob  # A blob that is changed in place is an input too.
        graph = ir.Graph(inputs, results, nodes=self._nodes, opset_imports={"": _OPSET}, name=name or "main")
        model = ir.Model(graph, ir_version=_IR_VERSION, producer_name="togi")
        RemoveUnusedNodesPass()(model)
        node_names = UniqueNames()
        for node in graph.all_nodes():
            node.name = node_names.claim(node.name or "")
            for operand in filter(None, node.inputs):
                if operand.const_value is not None and not operand.is_initializer():
                    operand.name = names.claim(operand.name or "")
                    graph.register_initializer(operand)
            for value in node.outputs:
                if value not in results:
                    value.name = names.claim(value.name or node.name)
        return model

    def cast(self, x: ir.Value, dtype: DType | type[np.generic]) -> ir.Value:
        if dtype_of(x) == dtype:
            return x
        if (array := known(x)) is not None and np.can_cast(array.dtype, dtype):
            return constant(array.astype(dtype), x.name or "")
        return self.emit("Cast", x, to=ir.DataType.from_numpy(np.dtype(dtype)))

    def shape(self, x: ir.Value, start: int = 0, end: int | None = None) -> ir.Value:
        if (extents := extents_of(x, start, end)) is not None:
            return constant(np.array(extents, np.int64), f"{self.prefix}/shape")
        return self.emit("Shape", x, start=start, end=end)

    def joined(self, *parts: ir.Value | int) -> ir.Value:
        """One shape, from numbers and pieces of shapes."""
        pieces = [constant(np.array([n], np.int64)) if isinstance(n, int) else n for n in parts]
        arrays = [array for array in map(known, pieces) if array is not None]
        if len(arrays) == len(pieces):
            return constant(np.concatenate([np.zeros(0, np.int64), *arrays]), f"{self.prefix}/shape")
        return self.emit("Concat", *pieces, axis=0)

    def reshape(self, x: ir.Value, *parts: ir.Value | int) -> ir.Value:
        """A length of 0 is one of 0, unless another is -1."""
        return self.emit("Reshape", x, self.joined(*parts), allowzero=int(-1 not in parts))

    def full(self, fill: Array | np.generic, *parts: ir.Value | int) -> ir.Value:
        return self.emit("ConstantOfShape", self.joined(*parts), value=ir.tensor(np.reshape(fill, 1)))

    def positions(self, length: ir.Value) -> ir.Value:
        """0, 1, 2 and so on, for a shape of one dimension."""
        return self.emit("Range", 0, self.reshape(length), 1)

    def columns(self, x: ir.Value, start: int, end: int) -> ir.Value:
        return self.emit("Slice", x, [start], [end], [-1])

    def transposed(self, x: ir.Value, permutation: Sequence[int]) -> ir.Value:
        if (array := known(x)) is not None:
            return constant(np.ascontiguousarray(array.transpose(permutation)), x.name or "")
        imply_rank(x, rank := len(permutation))
        return with_rank(self.emit("Transpose", x, perm=permutation), rank)

    def aligned(self, operand: ir.Value, x: ir.Value, axis: int) -> ir.Value:
        """`operand` with the trailing 1s that make it line up with `x` from `axis`, when they broadcast."""
        rank, own_rank = rank_of(x), rank_of(operand)
        if rank is None or own_rank is None:
            ranks = [self.emit("Shape", self.shape(x, axis)), self.emit("Shape", self.shape(operand))]
            missing = self.emit("Max", self.emit("Sub", *ranks), 0)
            return self.reshape(operand, self.shape(operand), self.full(np.int64(1), missing))
        new_axes = list(range(own_rank, rank - axis))
        if (array := known(operand)) is not None:
            return constant(np.expand_dims(array, new_axes), operand.name or "")
        return self.emit("Unsqueeze", operand, new_axes) if new_axes else operand


def with_rank(value: ir.Value, rank: int) -> ir.Value:
    """Notes what ONNX does not infer where an operand has no shape."""
    if value.shape is None:
        value.shape = ir.Shape([None] * rank)
    return value


def imply_rank(value: ir.Value, rank: int) -> ir.Value:
    """Notes the one rank that a reader of `value` takes, on the input that it may come from."""
    origin = value
    while (node := origin.producer()) and node.op_type in _KEEPING_RANK and node.inputs[0]:
        origin = node.inputs[0]
    origin.meta.setdefault(_IMPLIED_RANK, rank)
    return value


def implied_rank(value: ir.Value) -> int | None:
    return value.meta.get(_IMPLIED_RANK)


def _as_value(operand: Operand, siblings: Sequence[Operand], name: str) -> ir.Value | None:
    if isinstance(operand, list):
        return constant(np.array(operand, np.int64), name)
    if isinstance(operand, int | float):
        dtypes = (dtype_of(value) for value in siblings if isinstance(value, ir.Value))
        return constant(np.array(operand).astype(next(each for each in dtypes if each != np.bool_)), name)
    if isinstance(operand, ir.Value):
        operand.name = operand.name or name
        return operand
    return None if operand is None else constant(operand, name)


def _infer_outputs(node: ir.Node) -> None:
    proto = ir.serde.serialize_node(node)
    proto.input[:] = [f"input {i}" if value else "" for i, value in enumerate(node.inputs)]
    proto.output[:] = [f"output {i}" for i in range(len(node.outputs))]
    operands = {name: value for name, value in zip(proto.input, node.inputs, strict=True) if value}
    types = {name: ir.serde.serialize_value(value).type for name, value in operands.items()}
    values = {
        name: ir.serde.serialize_tensor(tensor)
        for name, value in operands.items()
        if (tensor := value.const_value) is not None and tensor.size <= _MOST_ELEMENTS_READ
    }
    schema = onnx.defs.get_schema(node.op_type, _OPSET)
    try:
        inferred = onnx.shape_inference.infer_node_outputs(schema, proto, types, values)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
        finding = re.sub(r"\[\w+\] ", "", str(error)).strip().rstrip(".")
        raise ModelError(f"its operands do not suit it ({finding})") from None
    for name, value in zip(proto.output, node.outputs, strict=True):
        value.type = ir.serde.deserialize_type_proto_for_type(inferred[name])
        value.shape = ir.serde.deserialize_type_proto_for_shape(inferred[name])
