"""The basic kernel of LSTM: one step, one matrix for all the gates, and its workings among its outputs."""

import math
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from togi.frontends.tflite.builder import Builder
from togi.frontends.tflite.operators.recurrent.integers import (
    narrowed,
    saturated,
    scale_of,
    scaled,
    shifted,
    sigmoid,
    tanh,
    widened,
    word,
    zero_point_of,
)
from togi.frontends.tflite.operators.recurrent.reals import real, stored
from togi.frontends.tflite.records import Operator

_MIDDLE = np.array(128, np.uint8)


def basic_lstm(builder: Builder, operator: Operator) -> Sequence[ir.Value]:
    """The hidden state, the memory, the input joined to the earlier hidden state, and the gates' sums."""
    is_integer = operator.input(0).dtype == ir.DataType.UINT8 and not builder.is_standard
    results = (_on_integers if is_integer else _on_reals)(builder, operator)
    for earlier, value in zip((operator.input(1), operator.input(4)), results, strict=False):
        if earlier.is_variable:
            builder.assign(earlier, value)
    return results


def _on_reals(builder: Builder, operator: Operator) -> Sequence[ir.Value]:
    emit = builder.emit
    x, hidden, weights, bias, memory = (real(builder, operator.input(n)) for n in range(5))
    joined = emit("Concat", x, hidden, axis=1)
    sums = emit("Gemm", joined, weights, bias, transB=1)
    admit, candidate, keep, show = builder.emit_many("Split", 4, sums, axis=1, num_outputs=4)
    news = emit("Mul", emit("Sigmoid", admit), emit("Tanh", candidate))
    memory = emit("Add", news, emit("Mul", emit("Sigmoid", keep), memory))
    results = emit("Mul", emit("Sigmoid", show), emit("Tanh", memory)), memory, joined, sums
    return [stored(builder, value, tensor) for value, tensor in zip(results, operator.outputs, strict=True)]


def _on_integers(builder: Builder, operator: Operator) -> Sequence[ir.Value]:
    """LiteRT fixes the units: 2**-7 for the bytes, 2**-12 for the sums and 2**-11 for the memory."""
    emit = builder.emit
    x, hidden, weights, bias, earlier = map(operator.input, range(5))

    def times(a: ir.Value, b: ir.Value) -> ir.Value:
        return shifted(builder, emit("Mul", a, b), 15, ties="up")

    joined, ratio = emit("Concat", x, hidden, axis=1), scale_of(bias) * 2**12
    total = emit("MatMulInteger", joined, emit("Transpose", weights), _MIDDLE, zero_point_of(weights))
    sums = saturated(builder, _scaled_with_ties_up(builder, emit("Add", total, bias), ratio))
    admit, candidate, keep, show = builder.emit_many("Split", 4, sums, axis=1, num_outputs=4)
    news = shifted(builder, times(sigmoid(builder, admit), tanh(builder, candidate)), 4)
    memory = saturated(builder, emit("Add", news, times(sigmoid(builder, keep), widened(builder, earlier))))
    shown = times(sigmoid(builder, show), tanh(builder, saturated(builder, emit("Mul", memory, word(2)))))
    memory, sums = (emit("Cast", value, to=ir.DataType.INT16) for value in (memory, sums))
    return narrowed(builder, shifted(builder, shown, 8), _MIDDLE), memory, joined, sums


def _scaled_with_ties_up(builder: Builder, value: ir.Value, ratio: np.float32) -> ir.Value:
    """As LiteRT's matrix library rounds, which this kernel calls."""
    bits = min(-math.frexp(ratio)[1], 30)
    if bits < 1:
        return scaled(builder, value, ratio)
    return shifted(builder, scaled(builder, value, ratio * 2**bits), bits, ties="up")
