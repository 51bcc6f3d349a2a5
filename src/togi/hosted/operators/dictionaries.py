"""The operators of ai.onnx.ml that look up strings, or that take or give maps."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx_ir as ir

from togi.errors import ModelError
from togi.hosted.operators.registry import Function, host_operator
from togi.hosted.operators.text import mapped
from togi.hosted.values import string_array
from togi.ops.node import require
from togi.specs import Array

_DEFAULTS = {"O": ("default_string", "_Unused"), "i": ("default_int64", -1), "f": ("default_float", -0.0)}
_LIST_TYPES = {ir.AttributeType.INTS: np.int64, ir.AttributeType.FLOATS: np.float32}


@host_operator("ai.onnx.ml.LabelEncoder")
def encode_labels(node: ir.Node) -> Function:
    if "classes_strings" in node.attributes:  # The operator's first version
        strings = _listed(node, "classes_strings")
        return _either_way(node, strings, np.arange(strings.size, dtype=np.int64))
    keys = _listed(node, "keys_strings", "keys_int64s", "keys_floats", "keys_tensor")
    values = _listed(node, "values_strings", "values_int64s", "values_floats", "values_tensor")
    return _lookup(node, keys, values)


@host_operator("ai.onnx.ml.CategoryMapper")
def map_categories(node: ir.Node) -> Function:
    return _either_way(node, _listed(node, "cats_strings"), _listed(node, "cats_int64s"))


@host_operator("ai.onnx.ml.ZipMap")
def zip_map(node: ir.Node) -> Function:
    keys = _listed(node, "classlabels_strings", "classlabels_int64s").tolist()

    def maps(x: Array) -> list[dict[Any, float]]:
        if x.ndim not in (1, 2) or x.shape[-1] != len(keys):
            raise ValueError(f"it takes rows of {len(keys)} scores, not {list(x.shape)}")
        return [dict(zip(keys, row, strict=True)) for row in np.atleast_2d(x).tolist()]

    return maps


@host_operator("ai.onnx.ml.DictVectorizer")
def vectorize(node: ir.Node) -> Function:
    keys = _listed(node, "string_vocabulary", "int64_vocabulary").tolist()
    dtype = (node.outputs[0].dtype or ir.DataType.FLOAT).numpy()
    absent = "" if dtype.kind == "O" else 0

    def row(entries: Mapping[Any, Any]) -> Array:
        return np.array([[entries.get(key, absent) for key in keys]], dtype)

    return row


def _either_way(node: ir.Node, strings: Array, integers: Array) -> Function:
    to_integers, to_strings = _lookup(node, strings, integers), _lookup(node, integers, strings)
    return lambda x: to_integers(x) if x.dtype == object else to_strings(x)


def _lookup(node: ir.Node, keys: Array, values: Array) -> Function:
    require(keys.size == values.size, f"it has {keys.size} keys for {values.size} values")
    require(values.dtype.kind in _DEFAULTS, f"its values cannot be {values.dtype}")
    table = dict(zip(map(_hashable, keys.tolist()), values.tolist(), strict=True))
    name, default = _DEFAULTS[values.dtype.kind]
    if "default_tensor" in node.attributes:
        default = _listed(node, "default_tensor")[0]
    elif name in node.attributes:
        default = node.attributes[name].value
    return lambda x: mapped(lambda key: table.get(_hashable(key), default), x, values.dtype)


def _hashable(key: object) -> object:
    """Any NaN matches a key of NaN."""
    return key if key == key else None


def _listed(node: ir.Node, *names: str) -> Array:
    """The values of the first of these attributes that has any."""
    for attribute in (node.attributes[name] for name in names if name in node.attributes):
        is_tensor = attribute.type == ir.AttributeType.TENSOR
        listed = attribute.value.numpy() if is_tensor else attribute.value
        array = np.array(listed, _LIST_TYPES.get(attribute.type)).ravel()
        if array.size:
            return string_array(array) if array.dtype.kind in "OSU" else array
    raise ModelError(f"attribute {' or '.join(map(repr, names))} is missing")
