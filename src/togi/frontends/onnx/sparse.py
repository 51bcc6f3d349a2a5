"""Makes sparse initializers and constants dense, in the protobuf: onnx_ir has no place for them."""

import math
from collections.abc import Iterator

import numpy as np
import onnx
import onnx_ir as ir

from togi.frontends.onnx.checks import all_nodes, graphs_in
from togi.frontends.onnx.weights import WeightLoader
from togi.frontends.source import DamageError
from togi.limits import Allowance, check_shape


def with_dense_tensors(
    model: onnx.ModelProto, weights: WeightLoader, allowance: Allowance
) -> onnx.ModelProto:
    """`model` itself if nothing in it is sparse, otherwise a copy in which nothing is."""
    tensors = [sparse for graph in _graphs(model) for sparse in graph.sparse_initializer]
    tensors += [attribute.sparse_tensor for attribute in _sparse_constants(model)]
    if not tensors:
        return model
    for sparse in tensors:
        check_shape(sparse.dims, f"sparse tensor '{sparse.values.name}'")
        itemsize = ir.DataType(sparse.values.data_type).numpy().itemsize
        allowance.spend(abs(math.prod(sparse.dims)) * itemsize)
    dense = onnx.ModelProto()
    dense.CopyFrom(model)
    for graph in _graphs(dense):
        graph.initializer.extend(_expand(sparse, weights) for sparse in graph.sparse_initializer)
        graph.ClearField("sparse_initializer")
    for attribute in _sparse_constants(dense):
        attribute.CopyFrom(onnx.helper.make_attribute("value", _expand(attribute.sparse_tensor, weights)))
    return dense


def _expand(sparse: onnx.SparseTensorProto, weights: WeightLoader) -> onnx.TensorProto:
    name, shape = sparse.values.name, tuple(sparse.dims)
    values = weights.load(ir.serde.deserialize_tensor(sparse.values)).numpy()
    dense = np.zeros(shape, values.dtype)
    if values.size:
        # The indices are either positions in the flattened tensor or rows of coordinates.
        indices = weights.load(ir.serde.deserialize_tensor(sparse.indices)).numpy()
        bounds = dense.size if indices.ndim == 1 else shape
        if len(indices) != values.size or np.any(indices < 0) or np.any(indices >= bounds):
            raise DamageError(f"the indices of sparse tensor '{name}' do not fit its values and shape")
        dense.flat[indices if indices.ndim == 1 else np.ravel_multi_index(tuple(indices.T), shape)] = values
    return onnx.numpy_helper.from_array(dense, name)


def _graphs(model: onnx.ModelProto) -> list[onnx.GraphProto]:
    return [model.graph, *(graph for node in _all_nodes(model) for graph in graphs_in(node.attribute))]


def _sparse_constants(model: onnx.ModelProto) -> list[onnx.AttributeProto]:
    constants = (node for node in _all_nodes(model) if node.op_type == "Constant")
    return [each for node in constants for each in node.attribute if each.name == "sparse_value"]


def _all_nodes(model: onnx.ModelProto) -> Iterator[onnx.NodeProto]:
    yield from all_nodes(model.graph.node)
    for function in model.functions:
        yield from all_nodes(function.node)
