"""Operators that scale a tensor by statistics, stored or its own."""

import onnx_ir as ir

from togi.errors import UnsupportedError
from togi.frontends.caffe2.builder import Builder, extents_of
from togi.frontends.caffe2.operators.linear import as_matrix
from togi.frontends.caffe2.operators.windows import channels_first, image_rank, in_own_order
from togi.frontends.caffe2.workspace import Call, Converter
from togi.frontends.source import DamageError


def _by_channel(b: Builder, op: Call, op_type: str, parameters: int, **attributes: float) -> ir.Value:
    """The namesake in ONNX, which takes channels first and so many vectors."""
    x, vectors = op.input(0), [op.weights(1 + n) for n in range(parameters)]
    if not op.channels_last:
        return b.emit(op_type, x, *vectors, **attributes)
    rank = image_rank(op, x)
    return in_own_order(b, op, b.emit(op_type, channels_first(b, op, x, rank), *vectors, **attributes), rank)


def _spatial_bn(b: Builder, op: Call) -> ir.Value:
    if not op.flag("is_test"):
        raise UnsupportedError("in training mode (is_test is not 1)")
    return _by_channel(b, op, "BatchNormalization", 4, epsilon=op.real("epsilon", 1e-5))


def _instance_norm(b: Builder, op: Call) -> ir.Value:
    return _by_channel(b, op, "InstanceNormalization", 2, epsilon=op.real("epsilon", 1e-5))


def _group_norm(b: Builder, op: Call) -> ir.Value:
    groups = op.integer("group", 32)
    return _by_channel(b, op, "GroupNormalization", 2, num_groups=groups, epsilon=op.real("epsilon", 1e-5))


def _lrn(b: Builder, op: Call) -> ir.Value:
    if (size := op.integer("size")) < 1 or size % 2 == 0:
        raise DamageError(f"its size is {size}, and must be odd")
    alpha, beta, bias = op.real("alpha"), op.real("beta"), op.real("bias", 1)
    return _by_channel(b, op, "LRN", 0, size=size, alpha=alpha, beta=beta, bias=bias)


def _affine_channel(b: Builder, op: Call) -> ir.Value:
    x = op.input(0)
    scale, bias = (op.weights(n) if op.channels_last else b.aligned(op.weights(n), x, 1) for n in (1, 2))
    return b.emit("Add", b.emit("Mul", x, scale), bias)


def _softmax(b: Builder, op: Call) -> ir.Value:
    """It spans all the dimensions from `axis` on."""
    x, axis = op.input(0), op.integer("axis", 1)
    later = [] if axis == -1 else extents_of(x, axis + 1)
    if later is not None and set(later) <= {1}:
        return b.emit("Softmax", x, axis=axis)
    return b.reshape(b.emit("Softmax", b.emit("Flatten", x, axis=axis)), b.shape(x))


def _layer_norm(b: Builder, op: Call) -> list[ir.Value]:
    x, axis = op.input(0), op.integer("axis", 1)
    rows = as_matrix(b, x, axis)
    centred = b.emit("Sub", rows, mean := b.emit("ReduceMean", rows, [1]))
    deviation = _root_mean_square(b, centred, op.real("epsilon", 1e-5))
    y = b.emit("Div", centred, deviation)
    statistics = [b.reshape(value, b.shape(x, 0, axis), 1) for value in (mean, deviation)]
    return [b.reshape(_affine(b, op, y) if len(op.inputs) > 1 else y, b.shape(x)), *statistics]


def _rms_norm(b: Builder, op: Call) -> list[ir.Value]:
    x, axis = op.input(0), op.integer("axis", 1)
    rows = as_matrix(b, x, axis)
    factor = b.emit("Reciprocal", _root_mean_square(b, rows, op.real("eps", 0)))
    y = _affine(b, op, b.emit("Mul", rows, factor))
    return [b.reshape(y, b.shape(x)), b.reshape(factor, b.shape(x, 0, axis))]


def _root_mean_square(b: Builder, rows: ir.Value, epsilon: float) -> ir.Value:
    return b.emit("Sqrt", b.emit("Add", b.emit("ReduceMean", b.emit("Mul", rows, rows), [1]), epsilon))


def _affine(b: Builder, op: Call, rows: ir.Value) -> ir.Value:
    scale, bias = (b.reshape(op.weights(n), -1) for n in (1, 2))
    return b.emit("Add", b.emit("Mul", rows, scale), bias)


def _normalize(b: Builder, op: Call) -> ir.Value:
    x = op.input(0)
    return b.emit("Div", x, b.emit("Max", b.emit("ReduceL2", x, [op.integer("axis", -1)]), 1e-12))


CONVERTERS: dict[str, Converter] = {
    "AffineChannel": _affine_channel,
    "GroupNorm": _group_norm,
    "InstanceNorm": _instance_norm,
    "LRN": _lrn,
    "LayerNorm": _layer_norm,
    "Normalize": _normalize,
    "RMSNorm": _rms_norm,
    "Softmax": _softmax,
    "SpatialBN": _spatial_bn,
}
