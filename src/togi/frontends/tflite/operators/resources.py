"""Resource variables and hash tables."""

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir
import tflite

from togi.errors import UnsupportedError
from togi.frontends.source import DamageError
from togi.frontends.tflite.builder import Attribute, Builder, Converter, Stored, verbatim
from togi.frontends.tflite.records import Operator
from togi.frontends.tflite.tables import text
from togi.frontends.tflite.variables import Resource
from togi.specs import Array


@verbatim
def var_handle(builder: Builder, operator: Operator) -> Sequence[Stored]:
    options = operator.options(tflite.VarHandleOptions)
    container, name = text(options.Container()), text(options.SharedName())
    return [Resource(f"resource/{container}:{name}" if container else f"resource/{name}")]


@verbatim
def read_variable(builder: Builder, operator: Operator) -> ir.Value:
    name = _resource(builder, operator).name
    builder.conversion.store.describe(name, operator.outputs[0])
    return builder.emit("Identity", builder.variables.read(name))


@verbatim
def assign_variable(builder: Builder, operator: Operator) -> Sequence[Stored]:
    name, tensor = _resource(builder, operator).name, operator.input(1)
    builder.conversion.store.describe(name, tensor)
    builder.variables.written[name] = builder.result(tensor)
    return []


@verbatim
def hashtable(builder: Builder, operator: Operator) -> Sequence[Stored]:
    return [Resource(f"table/{operator.options(tflite.HashtableOptions).TableId()}")]


@verbatim
def hashtable_import(builder: Builder, operator: Operator) -> Sequence[Stored]:
    """A table is filled once, and of equal keys the first counts."""
    keys, values = (builder.constant(operator.input(n)).ravel() for n in (1, 2))
    if keys.size != values.size:
        raise DamageError(f"it has {keys.size} keys for {values.size} values")
    _, first = np.unique(keys, return_index=True)
    builder.conversion.store.tables.setdefault(_resource(builder, operator), (keys[first], values[first]))
    return []


@verbatim
def hashtable_size(builder: Builder, operator: Operator) -> Array:
    return np.array([len(_table(builder, operator)[0])], np.int64)


@verbatim
def hashtable_find(builder: Builder, operator: Operator) -> ir.Value:
    """The key's position in the table, or one after its end, where the default lies."""
    keys, values = _table(builder, operator)
    if not keys.size:
        raise UnsupportedError("in an empty table")
    table: dict[str, Attribute] = {"values_int64s": range(keys.size), "default_int64": keys.size}
    if keys.dtype.kind == "O":
        table["keys_strings"] = [text(key) for key in keys]
    else:
        table["keys_int64s"] = keys.tolist()
    builder.conversion.opsets["ai.onnx.ml"] = 2  # The first in which LabelEncoder has keys.
    (positions,) = builder.emit_node("ai.onnx.ml::LabelEncoder", 1, [operator.input(1)], table)
    default = builder.stored(operator.input(2))
    if isinstance(default, np.ndarray):
        return builder.emit("Gather", np.append(values, default.ravel()[:1]), positions)
    flat = builder.emit("Reshape", operator.input(2), np.array([-1], np.int64))
    return builder.emit("Gather", builder.emit("Concat", values, flat, axis=0), positions)


def _resource(builder: Builder, operator: Operator) -> Resource:
    if not isinstance(handle := builder.stored(operator.input(0)), Resource):
        raise UnsupportedError("on a handle that is not known at import")
    return handle


def _table(builder: Builder, operator: Operator) -> tuple[Array, Array]:
    if (table := builder.conversion.store.tables.get(_resource(builder, operator))) is None:
        raise UnsupportedError("on a table that has not been filled")
    return table


CONVERTERS: dict[str, Converter] = {
    "ASSIGN_VARIABLE": assign_variable,
    "HASHTABLE": hashtable,
    "HASHTABLE_FIND": hashtable_find,
    "HASHTABLE_IMPORT": hashtable_import,
    "HASHTABLE_SIZE": hashtable_size,
    "READ_VARIABLE": read_variable,
    "VAR_HANDLE": var_handle,
}
