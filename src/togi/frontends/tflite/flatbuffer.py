"""Decodes the flatbuffer into records, checking each index and size on the way."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tflite

from togi.errors import UnsupportedError
from togi.frontends.source import DamageError
from togi.frontends.tflite.records import File, Operator, Signature, Subgraph, Tensor
from togi.frontends.tflite.tables import DECODING_ERRORS, integers, member_names, pick, tables, text
from togi.frontends.tflite.tensors import decode_tensors
from togi.limits import Allowance
from togi.specs import Array

_SCHEMA_VERSION = 3
_ABSENT = -1

# The `tflite` package's schema is older than the number that is spelled out here.
BUILTIN_NAMES = {**member_names(tflite.BuiltinOperator), 209: "STABLEHLO_CASE"}
_OPTIONS_NAMES = member_names(tflite.BuiltinOptions)
_LATER_OPTIONS_NAMES = member_names(tflite.BuiltinOptions2)


def decode(content: bytes) -> File:
    """The data of its dense tensors are views of `content`."""
    try:
        return _file(tflite.Model.GetRootAs(content), content)
    except DECODING_ERRORS as error:
        raise DamageError("it is truncated or damaged") from error


def _file(model: Any, content: bytes) -> File:
    if model.SubgraphsLength() == 0:
        raise DamageError("it holds no graph")
    if model.Version() != _SCHEMA_VERSION:
        raise UnsupportedError(f"its schema version is {model.Version()}, not {_SCHEMA_VERSION}.")
    buffers = [_buffer(table, content) for table in tables(model, "Buffers")]
    kinds = [_kind(table) for table in tables(model, "OperatorCodes")]
    graph_tables, allowance = tables(model, "Subgraphs"), Allowance(len(content))
    _check_lengths(graph_tables, len(content))
    subgraphs = [
        _subgraph(table, index, kinds, buffers, content, allowance)
        for index, table in enumerate(graph_tables)
    ]
    if not subgraphs[0].outputs and not subgraphs[0].operators:
        raise DamageError("its graph has no outputs")
    return File(
        subgraphs=tuple(subgraphs),
        signatures={
            text(table.SignatureKey()): _signature(table, subgraphs)
            for table in tables(model, "SignatureDefs")
        },
        metadata={
            text(table.Name()): buffers[table.Buffer()].tobytes()
            for table in tables(model, "Metadata")
            if table.Buffer() < len(buffers)  # No result depends on it.
        },
    )


def _check_lengths(subgraphs: Sequence[Any], size: int) -> None:
    """Offsets may lead to one list again and again, so that a small file holds a billion tensors."""
    entries = 0
    for table in subgraphs:
        entries += (
            table.TensorsLength() + table.OperatorsLength() + table.InputsLength() + table.OutputsLength()
        )
        if 4 * entries > size:  # Each entry is an offset or an index of four bytes.
            raise DamageError("it is truncated or damaged")


def _buffer(table: Any, content: bytes) -> Array:
    inline = table.DataAsNumpy() if table.DataLength() else None
    return _bytes(inline, table.Offset(), table.Size(), content)


def _bytes(inline: Array | None, offset: int, size: int, content: bytes) -> Array:
    if offset > 1:  # Models over 2 GB keep their data after the flatbuffer; 1 is a placeholder.
        return np.frombuffer(content, np.uint8, size, offset)
    return np.empty(0, np.uint8) if inline is None else inline


def _kind(table: Any) -> str:
    code = table.BuiltinCode()
    if code == tflite.BuiltinOperator.CUSTOM:
        return f"CUSTOM {text(table.CustomCode())}"
    return BUILTIN_NAMES.get(code, f"builtin {code}")


def _subgraph(
    table: Any,
    index: int,
    kinds: Sequence[str],
    buffers: Sequence[Array],
    content: bytes,
    allowance: Allowance,
) -> Subgraph:
    inputs, outputs = integers(table.InputsAsNumpy()), integers(table.OutputsAsNumpy())
    tensors = decode_tensors(tables(table, "Tensors"), buffers, inputs, outputs, allowance)
    return Subgraph(
        name=text(table.Name()) or (f"subgraph_{index}" if index else "main"),
        tensors=tuple(tensors),
        inputs=_picked(tensors, inputs),
        outputs=_picked(tensors, outputs),
        operators=tuple(_operator(entry, kinds, tensors, content) for entry in tables(table, "Operators")),
        index=index,
    )


def _operator(table: Any, kinds: Sequence[str], tensors: Sequence[Tensor], content: bytes) -> Operator:
    if table.BuiltinOptions2Type():
        options_type, options = _LATER_OPTIONS_NAMES.get(table.BuiltinOptions2Type()), table.BuiltinOptions2()
    else:
        options_type, options = _OPTIONS_NAMES.get(table.BuiltinOptionsType()), table.BuiltinOptions()
    inline = table.CustomOptionsAsNumpy() if table.CustomOptionsLength() else None
    custom_options = _bytes(inline, table.LargeCustomOptionsOffset(), table.LargeCustomOptionsSize(), content)
    return Operator(
        kind=pick(kinds, table.OpcodeIndex(), "operator code"),
        operands=tuple(
            None if index == _ABSENT else pick(tensors, index, "tensor")
            for index in integers(table.InputsAsNumpy())
        ),
        outputs=_picked(tensors, integers(table.OutputsAsNumpy())),
        options_type=options_type or "NONE",
        options_table=None if options is None else (options.Bytes, options.Pos),
        custom_options=custom_options.tobytes(),
        intermediates=_picked(tensors, integers(table.IntermediatesAsNumpy())),
    )


def _signature(table: Any, subgraphs: Sequence[Subgraph]) -> Signature:
    subgraph = pick(subgraphs, table.SubgraphIndex(), "subgraph")
    inputs, outputs = (
        {
            text(entry.Name()): pick(subgraph.tensors, entry.TensorIndex(), "tensor")
            for entry in tables(table, role)
        }
        for role in ("Inputs", "Outputs")
    )
    return Signature(subgraph, inputs, outputs)


def _picked(tensors: Sequence[Tensor], indices: Sequence[int]) -> tuple[Tensor, ...]:
    return tuple(pick(tensors, index, "tensor") for index in indices)
