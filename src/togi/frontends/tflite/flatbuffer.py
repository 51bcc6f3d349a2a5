"""Decodes the flatbuffer into records, checking each index and size on the way."""

import math
import struct
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import onnx_ir as ir
import tflite

from togi.errors import UnsupportedError
from togi.frontends.names import UniqueNames
from togi.frontends.source import DamageError
from togi.frontends.tflite.records import AffineQuantization, Operator, Subgraph, Tensor
from togi.specs import Array

# The flatbuffers package has no verifier. These are what it and NumPy raise on following a bad offset.
DECODING_ERRORS = (struct.error, TypeError, ValueError, OverflowError)

_SCHEMA_VERSION = 3
_ABSENT = -1
_DTYPES = {
    "FLOAT16": ir.DataType.FLOAT16,
    "FLOAT32": ir.DataType.FLOAT,
    "FLOAT64": ir.DataType.DOUBLE,
    "BOOL": ir.DataType.BOOL,
    **{name: ir.DataType[name] for bits in (8, 16, 32, 64) for name in (f"INT{bits}", f"UINT{bits}")},
}

_Item = TypeVar("_Item")


def _member_names(schema_enum: type) -> dict[int, str]:
    return {code: name for name, code in vars(schema_enum).items() if not name.startswith("_")}


_BUILTIN_NAMES = _member_names(tflite.BuiltinOperator)
_OPTIONS_NAMES = _member_names(tflite.BuiltinOptions)
_TYPE_NAMES = _member_names(tflite.TensorType)


def decode(content: bytes) -> Subgraph:
    """The main subgraph. The data of its tensors are views of `content`."""
    try:
        return _decode_model(tflite.Model.GetRootAs(content), content)
    except DECODING_ERRORS as error:
        raise DamageError("it is truncated or damaged") from error


def _decode_model(model: Any, content: bytes) -> Subgraph:
    if model.SubgraphsLength() == 0:
        raise DamageError("it holds no graph")
    if model.Version() != _SCHEMA_VERSION:
        raise UnsupportedError(f"its schema version is {model.Version()}, not {_SCHEMA_VERSION}.")
    graph = model.Subgraphs(0)
    inputs, outputs = _integers(graph.InputsAsNumpy()), _integers(graph.OutputsAsNumpy())
    if not outputs:
        raise DamageError("its graph has no outputs")

    buffers = [_buffer(table, content) for table in _tables(model.Buffers, model.BuffersLength(), content)]
    kinds = [_kind(table) for table in _tables(model.OperatorCodes, model.OperatorCodesLength(), content)]
    tables = _tables(graph.Tensors, graph.TensorsLength(), content)
    names = _tensor_names(tables, first=[*inputs, *outputs])
    tensors = [_tensor(table, names[i], buffers, is_input=i in inputs) for i, table in enumerate(tables)]
    operators = _tables(graph.Operators, graph.OperatorsLength(), content)
    return Subgraph(
        name=_text(graph.Name()) or "main",
        tensors=tuple(tensors),
        inputs=tuple(_pick(tensors, index, "tensor") for index in inputs),
        outputs=tuple(_pick(tensors, index, "tensor") for index in outputs),
        operators=tuple(_operator(table, kinds, tensors) for table in operators),
    )


def _buffer(table: Any, content: bytes) -> Array:
    if table.Offset() > 1:  # Models over 2 GB keep their weights after the flatbuffer; 1 is a placeholder.
        return np.frombuffer(content, np.uint8, table.Size(), table.Offset())
    return table.DataAsNumpy() if table.DataLength() else np.empty(0, np.uint8)


def _kind(table: Any) -> str:
    code = table.BuiltinCode()
    if code == tflite.BuiltinOperator.CUSTOM:
        return f"CUSTOM {_text(table.CustomCode())}"
    return _BUILTIN_NAMES.get(code, f"builtin {code}")


def _tensor_names(tables: Sequence[Any], first: Sequence[int]) -> dict[int, str]:
    """Where names collide, the tensors in `first` keep theirs."""
    names = UniqueNames()
    return {
        index: names.claim(_text(_pick(tables, index, "tensor").Name()) or f"tensor_{index}")
        for index in dict.fromkeys([*first, *range(len(tables))])
    }


def _tensor(table: Any, name: str, buffers: Sequence[Array], is_input: bool) -> Tensor:
    type_name = _TYPE_NAMES.get(table.Type(), f"type {table.Type()}")
    dtype = _DTYPES.get(type_name, ir.DataType.UNDEFINED)
    unsupported_kind = _unsupported_kind(table, type_name)
    stored_shape = _integers(table.ShapeAsNumpy())
    data = None
    if not is_input and not unsupported_kind:
        data = _data(name, _pick(buffers, table.Buffer(), "buffer"), dtype, stored_shape)

    shape: tuple[int | None, ...] | None
    if data is not None:
        shape = data.shape
    elif stored_shape or is_input or table.HasRank():
        signature = _integers(table.ShapeSignatureAsNumpy()) or stored_shape
        shape = tuple(None if extent < 0 else extent for extent in signature)
    else:
        shape = None
    quantization = _quantization(name, table.Quantization(), stored_shape) if dtype.is_integer() else None
    return Tensor(name, dtype, shape, data, quantization, unsupported_kind, tuple(stored_shape))


def _unsupported_kind(table: Any, type_name: str) -> str | None:
    if type_name not in _DTYPES:
        return type_name
    if table.Sparsity() is not None:
        return "sparse"
    return "variable" if table.IsVariable() else None


def _data(name: str, buffer: Array, dtype: ir.DataType, shape: Sequence[int]) -> Array | None:
    size = math.prod(shape)
    if buffer.size == 0 and size != 0:
        return None
    if min(shape, default=0) < 0 or buffer.size < size * dtype.itemsize:
        raise DamageError(f"the {buffer.size} bytes of tensor '{name}' do not fit its shape {shape}")
    return np.frombuffer(buffer, dtype.numpy(), size).reshape(shape)


def _quantization(name: str, table: Any, shape: Sequence[int]) -> AffineQuantization | None:
    if table is None or table.ScaleLength() == 0 or not table.ScaleAsNumpy().any():
        return None
    scale = table.ScaleAsNumpy()
    zero_points = _integers(table.ZeroPointAsNumpy()) or [0]
    if len(zero_points) not in (1, scale.size):
        raise DamageError(f"tensor '{name}' has {len(zero_points)} zero points for {scale.size} scales")
    zero_point = np.broadcast_to(np.array(zero_points, np.int64), scale.shape)
    if scale.size == 1:
        return AffineQuantization(scale, zero_point, axis=None)
    # Old converters gave the bias of a depthwise convolution the axis of its weights.
    axis = 0 if len(shape) == 1 else table.QuantizedDimension()
    if not 0 <= axis < len(shape) or shape[axis] != scale.size:
        raise DamageError(f"the {scale.size} scales of tensor '{name}' do not fit its shape {shape}")
    return AffineQuantization(scale, zero_point, axis)


def _operator(table: Any, kinds: Sequence[str], tensors: Sequence[Tensor]) -> Operator:
    options = table.BuiltinOptions()
    return Operator(
        kind=_pick(kinds, table.OpcodeIndex(), "operator code"),
        operands=tuple(
            None if index == _ABSENT else _pick(tensors, index, "tensor")
            for index in _integers(table.InputsAsNumpy())
        ),
        outputs=tuple(_pick(tensors, index, "tensor") for index in _integers(table.OutputsAsNumpy())),
        options_type=_OPTIONS_NAMES.get(table.BuiltinOptionsType(), "NONE"),
        options_table=None if options is None else (options.Bytes, options.Pos),
    )


def _tables(table_at: Callable[[int], Any], count: int, content: bytes) -> list[Any]:
    if count * 4 > len(content):  # Each entry is an offset of four bytes.
        raise DamageError("it is truncated or damaged")
    return [table_at(index) for index in range(count)]


def _pick(items: Sequence[_Item], index: int, what: str) -> _Item:
    if not 0 <= index < len(items):
        raise DamageError(f"it refers to {what} {index}, but has only {len(items)}")
    return items[index]


def _integers(vector: Array | int) -> list[int]:
    """The generated accessors give 0 for a vector that is absent."""
    return [] if isinstance(vector, int) else vector.tolist()


def _text(string: bytes | None) -> str:
    return (string or b"").decode(errors="replace")
