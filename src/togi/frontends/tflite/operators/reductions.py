"""Operators that reduce or normalise along axes."""

import numpy as np
import onnx_ir as ir
import tflite

from togi.frontends.tflite.builder import Builder, Converter, Operand, int64s
from togi.frontends.tflite.operators.activation import fused_activation
from togi.frontends.tflite.operators.integers import PAST_LAST, Integers, rank_of
from togi.frontends.tflite.operators.widening import widened
from togi.frontends.tflite.records import Operator

# LiteRT divides by no less, so that a vector of zeros stays one.
_LEAST_NORM = 1e-6


def reduction(op_type: str) -> Converter:
    def convert(builder: Builder, operator: Operator) -> ir.Value:
        data, axes = operator.input(0), Integers.of(builder, operator.input(1)).reshaped(-1)
        if axes.known is not None and axes.known.size == 0:
            return builder.emit("Identity", data)
        # TFLite lets an axis be listed twice, even once from each end.
        distinct = (axes % data.rank if data.rank else axes).distinct()
        keep_dims = int(operator.options(tflite.ReducerOptions).KeepDims())
        settings = {"noop_with_empty_axes": 1} if axes.known is None else {}
        return builder.emit(op_type, data, distinct.operand, keepdims=keep_dims, **settings)

    return convert


def position_of_extreme(op_type: str) -> Converter:
    def convert(builder: Builder, operator: Operator) -> ir.Value:
        data, axis = operator.input(0), Integers.of(builder, operator.input(1))
        # Bytes stay bytes, since this is often the last layer of a whole picture.
        is_lacking = data.dtype in (ir.DataType.BOOL, ir.DataType.INT16)
        values = builder.emit("Cast", data, to=ir.DataType.INT32) if is_lacking else data
        if axis.known is not None:
            positions = builder.emit(op_type, values, axis=axis.known.item(), keepdims=0)
        else:  # ONNX fixes the axis in an attribute, so it is made the middle one of three.
            shape, axis = Integers.shape_of(builder, data), axis.reshaped(1) % rank_of(data)
            before, after = shape.between([0], axis), shape.between(axis + 1, [PAST_LAST])
            three = Integers.joined(builder, before.product(), shape[axis], after.product())
            positions = builder.emit(
                op_type, builder.emit("Reshape", values, three.operand), axis=1, keepdims=0
            )
            positions = builder.emit("Reshape", positions, Integers.joined(builder, before, after).operand)
        return builder.emit("Cast", positions, to=operator.outputs[0].dtype)

    return convert


def cumulative_sum(builder: Builder, operator: Operator) -> ir.Value:
    options, axis = operator.options(tflite.CumsumOptions), Integers.of(builder, operator.input(1)).reshaped()
    settings = {"exclusive": int(options.Exclusive()), "reverse": int(options.Reverse())}
    return builder.emit("CumSum", operator.input(0), axis.operand, **settings)


def l2_normalization(builder: Builder, operator: Operator) -> ir.Value:
    data = operator.input(0)
    norm = builder.emit("ReduceL2", data, int64s([-1]))
    result = builder.emit("Div", data, builder.emit("Max", norm, np.array(_LEAST_NORM, data.real_dtype)))
    return fused_activation(builder, operator, operator.options(tflite.L2NormOptions), result)


def softmax(builder: Builder, operator: Operator) -> ir.Value:
    logits: Operand = operator.input(0)
    beta = operator.options(tflite.SoftmaxOptions).Beta()
    if beta != 1:
        logits = builder.emit("Mul", logits, np.array(beta, operator.input(0).real_dtype))
    return builder.emit("Softmax", logits, axis=-1)


def log_softmax(builder: Builder, operator: Operator) -> ir.Value:
    return builder.emit("LogSoftmax", operator.input(0), axis=-1)


CONVERTERS: dict[str, Converter] = {
    "ARG_MAX": position_of_extreme("ArgMax"),
    "ARG_MIN": position_of_extreme("ArgMin"),
    "CUMSUM": cumulative_sum,
    "L2_NORMALIZATION": l2_normalization,
    "LOG_SOFTMAX": log_softmax,
    "MEAN": widened(reduction("ReduceMean")),
    "REDUCE_ALL": reduction("ReduceMin"),
    "REDUCE_ANY": reduction("ReduceMax"),
    "REDUCE_MAX": widened(reduction("ReduceMax")),
    "REDUCE_MIN": widened(reduction("ReduceMin")),
    "REDUCE_PROD": widened(reduction("ReduceProd")),
    "SOFTMAX": softmax,
    "SUM": widened(reduction("ReduceSum")),
}
