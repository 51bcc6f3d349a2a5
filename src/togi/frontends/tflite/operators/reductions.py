"""Operators that reduce or normalise along axes."""

import numpy as np
import onnx_ir as ir
import tflite

from togi.frontends.tflite.builder import Builder, Converter, Operand, int64s
from togi.frontends.tflite.records import Operator


def reduction(op_type: str) -> Converter:
    def convert(builder: Builder, operator: Operator) -> ir.Value:
        data, axes = operator.input(0), builder.constant(operator.input(1))
        if axes.size == 0:  # ONNX would take this to mean every axis.
            return builder.emit("Identity", data)
        # TFLite lets an axis be listed twice, even once from each end.
        distinct_axes = np.unique(axes % data.rank if data.rank else axes)
        keep_dims = operator.options(tflite.ReducerOptions).KeepDims()
        return builder.emit(op_type, data, int64s(distinct_axes), keepdims=int(keep_dims))

    return convert


def position_of_extreme(op_type: str) -> Converter:
    def convert(builder: Builder, operator: Operator) -> ir.Value:
        axis = builder.constant(operator.input(1)).item()
        position = builder.emit(op_type, operator.input(0), axis=axis, keepdims=0)
        return builder.emit("Cast", position, to=operator.outputs[0].dtype)

    return convert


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
    "LOG_SOFTMAX": log_softmax,
    "MEAN": reduction("ReduceMean"),
    "REDUCE_MAX": reduction("ReduceMax"),
    "REDUCE_MIN": reduction("ReduceMin"),
    "REDUCE_PROD": reduction("ReduceProd"),
    "SOFTMAX": softmax,
    "SUM": reduction("ReduceSum"),
}
