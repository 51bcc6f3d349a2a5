"""Products of matrices and vectors."""

import math
from functools import partial

import onnx_ir as ir

from togi.frontends.caffe2.builder import Builder, constant, dtype_of, known, rank_of
from togi.frontends.caffe2.workspace import Call, Converter


def as_matrix(b: Builder, x: ir.Value, axis: int) -> ir.Value:
    """The dimensions before `axis` make the rows, and the rest the columns."""
    if rank_of(x) == 2 and axis in (1, -1):
        return x
    if (array := known(x)) is not None:
        return constant(array.reshape(math.prod(array.shape[:axis]), -1), x.name or "")
    return b.emit("Flatten", x, axis=axis)


def _fully_connected(b: Builder, op: Call, outputs_first: bool = True) -> ir.Value:
    x, axis = op.input(0), op.integer("axis", 1)
    weights = b.cast(as_matrix(b, op.weights(1), op.integer("axis_w", 1)), dtype_of(x))
    bias = op.weights(2)
    bias = b.cast(bias if rank_of(bias) == 1 else b.reshape(bias, -1), dtype_of(x))
    y = b.emit("Gemm", as_matrix(b, x, axis), weights, bias, transB=int(outputs_first))
    return y if axis == 1 else b.reshape(y, b.shape(x, 0, axis), b.shape(y, 1))


def _matmul(b: Builder, op: Call) -> ir.Value:
    left, right = (as_matrix(b, op.input(n), op.integer(f"axis_{x}", 1)) for n, x in enumerate("ab"))
    return b.emit("Gemm", left, right, transA=op.integer("trans_a", 0), transB=op.integer("trans_b", 0))


def _batch_matmul(b: Builder, op: Call) -> ir.Value:
    def factor(position: int, is_transposed: bool) -> ir.Value:
        x = op.input(position)
        if not is_transposed or (rank := rank_of(x)) == 1:
            return x
        if rank is None:
            return b.emit("Einsum", x, equation="...ij->...ji")
        return b.transposed(x, [*range(rank - 2), rank - 1, rank - 2])

    left, right = factor(0, op.flag("trans_a")), factor(1, op.flag("trans_b"))
    product = b.emit("MatMul", left, right)
    return b.reshape(product, 1) if rank_of(product) == 0 else product


def _dot_product(b: Builder, op: Call) -> ir.Value:
    products = b.emit("Flatten", b.emit("Mul", op.input(0), op.input(1)))
    return b.emit("ReduceSum", products, [1], keepdims=0)


def _elementwise_linear(b: Builder, op: Call) -> ir.Value:
    x = op.input(0)
    scaled = b.emit("Mul", as_matrix(b, x, op.integer("axis", 1)), op.weights(1))
    return b.reshape(b.emit("Add", scaled, op.weights(2)), b.shape(x))


CONVERTERS: dict[str, Converter] = {
    "BatchMatMul": _batch_matmul,
    "DotProduct": _dot_product,
    "ElementwiseLinear": _elementwise_linear,
    "FC": _fully_connected,
    "FCTransposed": partial(_fully_connected, outputs_first=False),
    "FbFCPacked": _fully_connected,
    "MatMul": _matmul,
}
