"""The activation that many TFLite operators carry among their options."""

from typing import Any

import numpy as np
import onnx_ir as ir
from tflite import ActivationFunctionType

from togi.errors import UnsupportedError
from togi.frontends.tflite.builder import Builder, Operand
from togi.frontends.tflite.records import Operator


def fused_activation(builder: Builder, operator: Operator, options: Any, value: ir.Value) -> ir.Value:
    match options.FusedActivationFunction():
        case ActivationFunctionType.NONE:
            return value
        case ActivationFunctionType.RELU if operator.outputs[0].real_dtype.kind in "iu":
            # ONNX Runtime lacks Relu for most integers.
            return builder.emit("Max", value, np.zeros((), operator.outputs[0].real_dtype))
        case ActivationFunctionType.RELU:
            return builder.emit("Relu", value)
        case ActivationFunctionType.RELU6:
            return clip(builder, operator, value, 0, 6)
        case ActivationFunctionType.RELU_N1_TO_1:
            return clip(builder, operator, value, -1, 1)
        case ActivationFunctionType.TANH:
            return builder.emit("Tanh", value)
        case code:
            raise UnsupportedError(f"with fused activation {code}")


def clip(builder: Builder, operator: Operator, value: Operand, low: int, high: int) -> ir.Value:
    dtype = operator.outputs[0].real_dtype
    return builder.emit("Clip", value, np.array(low, dtype), np.array(high, dtype))
