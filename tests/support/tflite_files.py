"""Writes small TFLite files, for the options that no real model at hand uses."""

from dataclasses import dataclass

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

_INDEX_TYPES = {"Int32Vector": np.int32, "Uint16Vector": np.uint16, "Uint8Vector": np.uint8}


@dataclass(frozen=True)
class Input:
    """An operand that is fed at run time. The axes in `free` are declared as resizable."""

    shape: tuple[int, ...]
    free: tuple[int, ...] = ()
    dtype: type = np.float32


def unpack(content):
    """The model as objects that can be edited and then given to `pack`."""
    return schema.ModelT.InitFromPackedBuf(bytearray(content), 0)


def pack(model):
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def options(name, /, **fields):
    return getattr(schema, f"{name}OptionsT")(**fields)


def one_operator(kind, operands, builtin_options=None, outputs=1, output_dtype=np.float32):
    """An unpacked model of one operator. Each operand is an `Input`, a constant array or None."""
    code = getattr(schema.BuiltinOperator, kind)
    graph = schema.SubGraphT(tensors=[], inputs=[], outputs=[])
    model = schema.ModelT(
        version=3,
        operatorCodes=[schema.OperatorCodeT(deprecatedBuiltinCode=min(code, 127), builtinCode=code)],
        subgraphs=[graph],
        buffers=[schema.BufferT()],
    )
    indices = [_add_operand(model, operand, f"x{position}") for position, operand in enumerate(operands)]
    graph.outputs = [_add_tensor(graph, f"y{position}", output_dtype) for position in range(outputs)]
    operator = schema.OperatorT(inputs=indices, outputs=list(graph.outputs), builtinOptions=builtin_options)
    if builtin_options is not None:
        operator.builtinOptionsType = getattr(schema.BuiltinOptions, type(builtin_options).__name__[:-1])
    graph.operators = [operator]
    return model


def store(model, index, content):
    tensor = model.subgraphs[0].tensors[index]
    model.buffers[tensor.buffer].data = np.frombuffer(content.tobytes(), np.uint8)
    return tensor


def make_sparse(model, index, dense, order, blocks, compressed, vector="Int32Vector"):
    """`blocks` maps axes to block sizes. `compressed` lists the levels that leave out their zeros."""
    sizes = [blocks.get(axis, 1) for axis in range(dense.ndim)]
    shape = [n for extent, size in zip(dense.shape, sizes, strict=True) for n in (extent // size, size)]
    axes = [*range(0, len(shape), 2), *(2 * axis + 1 for axis in blocks)]
    units = [axis for axis in range(len(shape)) if axis not in axes]
    nodes = dense.reshape(shape).transpose(axes + units).reshape([shape[axis] for axis in axes])
    nodes, levels = nodes.transpose(order)[None], []
    for level in range(len(order)):
        if level not in compressed:
            levels.append(schema.DimensionMetadataT(schema.DimensionType.DENSE, nodes.shape[1]))
            nodes = nodes.reshape(-1, *nodes.shape[2:])
            continue
        kept = nodes.reshape(*nodes.shape[:2], -1).any(axis=2)
        segments, indices = (
            getattr(schema, f"{vector}T")(values.astype(_INDEX_TYPES[vector]))
            for values in (np.append(0, kept.sum(axis=1).cumsum()), kept.nonzero()[1])
        )
        kind = getattr(schema.SparseIndexVector, vector)
        levels.append(
            schema.DimensionMetadataT(schema.DimensionType.SPARSE_CSR, 0, kind, segments, kind, indices)
        )
        nodes = nodes[kept]
    store(model, index, nodes).sparsity = schema.SparsityParametersT(list(order), list(blocks), levels)
    return model


def _add_operand(model, operand, name):
    graph = model.subgraphs[0]
    if operand is None:
        return -1
    if isinstance(operand, Input):
        signature = [-1 if axis in operand.free else extent for axis, extent in enumerate(operand.shape)]
        graph.inputs.append(
            _add_tensor(graph, name, operand.dtype, shape=operand.shape, shapeSignature=signature)
        )
        return graph.inputs[-1]
    model.buffers.append(schema.BufferT(data=np.frombuffer(operand.tobytes(), np.uint8)))
    return _add_tensor(graph, name, operand.dtype, shape=operand.shape, buffer=len(model.buffers) - 1)


def _add_tensor(graph, name, dtype, **fields):
    tensor_type = getattr(schema.TensorType, np.dtype(dtype).name.upper())
    graph.tensors.append(schema.TensorT(name=name, type=tensor_type, **fields))
    return len(graph.tensors) - 1
