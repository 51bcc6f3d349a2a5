"""Writes small TFLite files, for the options that no real model at hand uses."""

from dataclasses import dataclass

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema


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
