"""Operators that look up numeric categories."""

import numpy as np

from togi.ops.functions import equal, is_nan
from togi.ops.ml.operands import FLOAT, listed
from togi.ops.node import Node, require
from togi.ops.patterns import elementwise
from togi.ops.registry import operator
from togi.specs import Array
from togi.tensor import Expr, Tensor, cast, compute, constant, literal, select, take


@operator("ai.onnx.ml.LabelEncoder")
def encode_labels(node: Node) -> Tensor:
    x = node.input(0)
    keys = listed(node, "keys_int64s", "keys_floats", "keys_tensor")
    values = listed(node, "values_int64s", "values_floats", "values_tensor")
    require(keys.size == values.size, f"it has {keys.size} keys for {values.size} values")
    require(keys.dtype == x.dtype, f"its keys are {keys.dtype}, but its input is {x.dtype}")
    name, usual = ("default_float", -0.0) if values.dtype.kind == "f" else ("default_int64", -1)
    default = listed(node, "default_tensor", name, default=np.array([usual]))[:1]
    table = constant(np.concatenate([values, default.astype(values.dtype)]), "values")
    return elementwise(lambda key: take(table, _position_of(key, keys)), x)


@operator("ai.onnx.ml.OneHotEncoder")
def encode_one_hot(node: Node) -> Tensor:
    x, listing = node.input(0), listed(node, "cats_int64s").astype(np.int64)
    if not node.flag("zeros", True):
        is_known = elementwise(lambda value: _position_of(cast(value, np.int64), listing) < listing.size, x)
        node.check(is_known, "a value is not among its categories")
    categories = constant(listing, "categories")
    return compute(
        (*x.shape, listing.size),
        lambda *at: cast(equal(cast(x[at[:-1]], np.int64), categories[at[-1]]), FLOAT),
    )


def _position_of(key: Expr, keys: Array) -> Expr:
    """The last position of `key` in `keys`, or their number if it is not there. By binary search."""
    absent = keys.size
    order = np.argsort(keys, kind="stable").astype(np.int32)  # NaNs come last.
    ascending, positions = constant(keys[order], "keys"), constant(order, "positions")
    found: Expr = literal(0, np.dtype(np.int32))
    for bit in reversed(range((keys.size - 1).bit_length())):
        further = found + (1 << bit)
        found = select(take(ascending, further) <= key, further, found)
    position = select(equal(take(ascending, found), key), take(positions, found), absent)
    return select(is_nan(key), int(order[-1]), position) if np.isnan(keys[order[-1]]) else position
