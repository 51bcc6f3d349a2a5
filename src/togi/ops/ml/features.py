"""Operators that prepare numeric features."""

import numpy as np

from togi.ops.functions import absolute, equal, is_nan, sqrt
from togi.ops.ml.operands import FLOAT, listed, rows
from togi.ops.node import Node, require
from togi.ops.patterns import as_type, elementwise, reduced, reshaped, tabulated
from togi.ops.registry import operator
from togi.specs import Array
from togi.tensor import (
    Constant,
    Expr,
    Index,
    Tensor,
    cast,
    compute,
    concatenate,
    constant,
    gather,
    padded,
    select,
)
from togi.tensor.extent import agree


@operator("ai.onnx.ml.ArrayFeatureExtractor")
def extract_features(node: Node) -> Tensor:
    x, indices = node.input(0), node.input(1)
    require(x.rank > 0 and indices.dtype == np.int64, "it takes a tensor with features, and int64 indices")
    x, indices = x if x.rank > 1 else reshaped(x, (1, *x.shape)), reshaped(indices, (indices.size,))
    extent, given = int(x.shape[-1]), node.input(1)
    require(extent > 0, "there is nothing to pick from")
    node.check(elementwise(lambda i: (i >= 0) & (i < extent), given), f"an index is not below {extent}")

    def element(*at: Index) -> Expr:
        if isinstance(given, Constant):
            return x[(*at[:-1], tabulated(given.values.reshape(-1) % extent, at[-1]))]
        return gather(x, (*at[:-1], indices[at[-1]]))

    return compute((*x.shape[:-1], *indices.shape), element)


@operator("ai.onnx.ml.Binarizer")
def binarize(node: Node) -> Tensor:
    threshold = node.real("threshold", 0.0)
    return elementwise(
        lambda x: cast((x if x.dtype.kind == "f" else cast(x, FLOAT)) > threshold, x.dtype), node.input(0)
    )


@operator("ai.onnx.ml.Scaler")
def scale(node: Node) -> Tensor:
    x = as_type(node.input(0), FLOAT)
    offsets = _by_feature(x, listed(node, "offset", default=np.zeros(1)))
    scales = _by_feature(x, listed(node, "scale", default=np.ones(1)))
    return elementwise(lambda value, offset, factor: (value - offset) * factor, x, offsets, scales)


@operator("ai.onnx.ml.Imputer")
def impute(node: Node) -> Tensor:
    x = node.input(0)
    if x.dtype.kind == "f":
        missing, imputed = node.real("replaced_value_float", 0.0), listed(node, "imputed_value_floats")
    else:
        missing, imputed = node.integer("replaced_value_int64", 0), listed(node, "imputed_value_int64s")

    def filled(value: Expr, filler: Expr) -> Expr:
        return select(is_nan(value) if np.isnan(missing) else equal(value, missing), filler, value)

    return elementwise(filled, x, _by_feature(x, imputed))


@operator("ai.onnx.ml.Normalizer")
def normalize(node: Node) -> Tensor:
    x, norm = rows(node), node.choice("norm", "MAX", "L1", "L2")
    if norm == "MAX":
        divisors = reduced("max", x.shape, [1], lambda at: x[at])
    elif norm == "L1":
        divisors = reduced("add", x.shape, [1], lambda at: absolute(x[at]))
    else:
        divisors = reduced("add", x.shape, [1], lambda at: x[at] * x[at], sqrt)
    result = elementwise(
        lambda value, divisor: select(equal(divisor, 0), value, value / divisor), x, divisors
    )
    return reshaped(result, node.input(0).shape)


@operator("ai.onnx.ml.FeatureVectorizer")
def join_features(node: Node) -> Tensor:
    """Each input is cut, or padded with zeros, to its stated width."""
    widths = node.integers("inputdimensions")
    require(0 < len(widths) == len(node.inputs) and min(widths) > 0, "it needs a width for each input")
    tables = [rows(node, position) for position in range(len(widths))]
    require(
        all(agree(table.shape[0], tables[0].shape[0]) for table in tables),
        "its inputs must have one number of rows",
    )
    parts = [
        compute((table.shape[0], width), lambda *at, table=table: padded(table, at, 0))
        for table, width in zip(tables, widths, strict=True)
    ]
    return concatenate(parts, 1)


def _by_feature(x: Tensor, values: Array) -> Constant:
    require(
        x.rank > 0 and (values.size == 1 or agree(x.shape[-1], values.size)),
        f"{values.size} values do not suit {list(x.shape)}",
    )
    return constant(values.astype(x.dtype))
