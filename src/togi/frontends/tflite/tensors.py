"""Decodes the tensors of one subgraph: their names, types, shapes, data and scales."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import onnx_ir as ir
import tflite
from flatbuffers.number_types import Int32Flags

from togi.frontends.names import UniqueNames
from togi.frontends.source import DamageError
from togi.frontends.tflite.records import AffineQuantization, Tensor
from togi.frontends.tflite.storage import PACKED_BITS, stored_array
from togi.frontends.tflite.tables import integers, member_names, pick, text
from togi.limits import Allowance, check_shape
from togi.specs import Array

# The `tflite` package's schema is older than the numbers that are spelled out here.
_TYPE_NAMES = {**member_names(tflite.TensorType), 19: "INT2", 20: "UINT4"}
_BLOCKWISE_DETAILS = 2
_SCALES_FIELD, _ZERO_POINTS_FIELD, _BLOCK_SIZE_FIELD = 4, 6, 8

_DTYPES = {
    "FLOAT16": ir.DataType.FLOAT16,
    "BFLOAT16": ir.DataType.BFLOAT16,
    "FLOAT32": ir.DataType.FLOAT,
    "FLOAT64": ir.DataType.DOUBLE,
    "COMPLEX64": ir.DataType.FLOAT,
    "COMPLEX128": ir.DataType.DOUBLE,
    "STRING": ir.DataType.STRING,
    "BOOL": ir.DataType.BOOL,
    **{name: ir.DataType[name] for bits in (8, 16, 32, 64) for name in (f"INT{bits}", f"UINT{bits}")},
    **{name: ir.DataType.UINT8 if name.startswith("U") else ir.DataType.INT8 for name in PACKED_BITS},
}


def decode_tensors(
    entries: Sequence[Any],
    buffers: Sequence[Array],
    inputs: Sequence[int],
    outputs: Sequence[int],
    allowance: Allowance,
) -> list[Tensor]:
    """Where names collide, the inputs and outputs keep theirs."""
    unique = UniqueNames()
    names = {
        index: unique.claim(text(pick(entries, index, "tensor").Name()) or f"tensor_{index}")
        for index in dict.fromkeys([*inputs, *outputs, *range(len(entries))])
    }
    tensors, fed = [], set(inputs)
    for index, table in enumerate(entries):
        try:
            tensors.append(_tensor(table, names[index], buffers, index in fed, allowance))
        except DamageError as damage:
            raise DamageError(f"tensor '{names[index]}' {damage}") from damage
    return [
        _with_details(tensor, table.Quantization(), tensors)
        for tensor, table in zip(tensors, entries, strict=True)
    ]


def _tensor(table: Any, name: str, buffers: Sequence[Array], is_input: bool, allowance: Allowance) -> Tensor:
    type_name = _TYPE_NAMES.get(table.Type(), f"type {table.Type()}")
    dtype = _DTYPES.get(type_name, ir.DataType.UNDEFINED)
    stored_shape, is_variable = integers(table.ShapeAsNumpy()), bool(table.IsVariable())
    check_shape(stored_shape, f"tensor '{name}'")
    data, parts = None, [2] if type_name.startswith("COMPLEX") else []
    if type_name in _DTYPES and not is_input and not is_variable:
        if not 0 <= table.Buffer() < len(buffers):
            raise DamageError(f"refers to buffer {table.Buffer()}, but there are only {len(buffers)}")
        buffer, bits = buffers[table.Buffer()], PACKED_BITS.get(type_name)
        if dtype == ir.DataType.STRING:
            data = _strings(buffer, stored_shape) if buffer.size else None
        else:
            data = stored_array(
                buffer, dtype.numpy(), bits, stored_shape + parts, table.Sparsity(), allowance
            )
    is_number = type_name in _DTYPES and dtype != ir.DataType.STRING
    is_readable = is_number and (data is not None or type_name not in PACKED_BITS)

    shape: tuple[int | None, ...] | None
    if data is not None:
        shape = data.shape
    elif stored_shape or is_input or table.HasRank():
        signature = integers(table.ShapeSignatureAsNumpy()) or stored_shape
        shape = tuple(None if extent < 0 else extent for extent in signature + parts)
    else:
        shape = None
    return Tensor(
        name,
        dtype,
        shape,
        data,
        quantization=_quantization(table.Quantization(), stored_shape) if dtype.is_integer() else None,
        unsupported_kind=None if is_readable else type_name,
        recorded_shape=tuple(stored_shape + parts),
        is_variable=is_variable,
        is_complex=bool(parts),
    )


def _strings(buffer: Array, shape: Sequence[int]) -> Array:
    """A count comes first, and then the offset of each string and of their end."""
    (count,) = np.frombuffer(buffer, "<u4", 1).tolist()
    offsets = np.frombuffer(buffer, "<u4", count + 1, 4).tolist()
    return np.array([buffer[start:end].tobytes() for start, end in pairwise(offsets)], object).reshape(shape)


def _quantization(table: Any, shape: Sequence[int]) -> AffineQuantization | None:
    if table is None or table.ScaleLength() == 0 or not table.ScaleAsNumpy().any():
        return None
    scale = table.ScaleAsNumpy()
    zero_points = integers(table.ZeroPointAsNumpy()) or [0]
    if len(zero_points) not in (1, scale.size):
        raise DamageError(f"has {len(zero_points)} zero points for {scale.size} scales")
    zero_point = np.broadcast_to(np.array(zero_points, np.int64), scale.shape)
    if scale.size == 1:
        return AffineQuantization(scale, zero_point, axis=None)
    # Old converters gave the bias of a depthwise convolution the axis of its weights.
    axis = 0 if len(shape) == 1 else table.QuantizedDimension()
    if not 0 <= axis < len(shape) or shape[axis] != scale.size:
        raise DamageError(f"has {scale.size} scales, which do not fit its shape {shape}")
    return AffineQuantization(scale, zero_point, axis)


def _with_details(tensor: Tensor, table: Any, tensors: Sequence[Tensor]) -> Tensor:
    """Weights with a scale for each block of a row become floats, since only float layers take them."""
    if table is None or table.DetailsType() < _BLOCKWISE_DETAILS or (details := table.Details()) is None:
        return tensor
    block = details.GetSlot(_BLOCK_SIZE_FIELD, 0, Int32Flags)
    if table.DetailsType() != _BLOCKWISE_DETAILS or tensor.data is None or block < 1:
        return replace(tensor, unsupported_kind="multi-axis quantised")
    if tensor.data.ndim == 0 or tensor.data.shape[-1] % block:
        raise DamageError(f"tensor '{tensor.name}' has rows that do not divide into blocks of {block}")
    blocks = tensor.data.reshape(-1, block).astype(np.float32)

    def per_block(field: int) -> Array | None:
        if (index := details.GetSlot(field, 0, Int32Flags)) < 0:
            return None
        values = pick(tensors, index, "tensor").data
        if values is None or values.size != len(blocks):
            raise DamageError(f"tensor '{tensor.name}' lacks a scale or zero point for each of its blocks")
        return values.reshape(-1, 1).astype(np.float32)

    scales, zero_points = per_block(_SCALES_FIELD), per_block(_ZERO_POINTS_FIELD)
    if scales is None:
        raise DamageError(f"tensor '{tensor.name}' lacks the scales of its blocks")
    real = (blocks if zero_points is None else blocks - zero_points) * scales
    return replace(tensor, dtype=ir.DataType.FLOAT, data=real.reshape(tensor.data.shape), quantization=None)
