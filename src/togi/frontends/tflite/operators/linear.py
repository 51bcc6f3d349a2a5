"""Matrix products."""

import onnx_ir as ir
import tflite

from togi.errors import UnsupportedError
from togi.frontends.tflite.builder import Builder, Converter, Operand, int64s
from togi.frontends.tflite.operators.activation import fused_activation
from togi.frontends.tflite.operators.integers import rank_of
from togi.frontends.tflite.records import Operator, Tensor


def fully_connected(builder: Builder, operator: Operator) -> ir.Value:
    options = operator.options(tflite.FullyConnectedOptions)
    if options.WeightsFormat() != tflite.FullyConnectedOptionsWeightsFormat.DEFAULT:
        raise UnsupportedError("with shuffled weights")
    data, weights, bias = operator.input(0), operator.input(1), builder.bias(operator)
    if options.KeepNumDims() and data.rank != 2:
        result = builder.emit("MatMul", data, builder.transposed(weights, (1, 0)))
        if bias is not None:
            result = builder.emit("Add", result, bias)
    else:
        result = builder.emit("Gemm", _as_rows(builder, data, weights.extent(1)), weights, bias, transB=1)
    return fused_activation(builder, operator, options, result)


def batch_matmul(builder: Builder, operator: Operator) -> ir.Value:
    options = operator.options(tflite.BatchMatMulOptions)

    def factor(tensor: Tensor, is_transposed: bool) -> Operand:
        if not is_transposed:
            return tensor
        *batch, rows, columns = range(rank_of(tensor))
        return builder.transposed(tensor, (*batch, columns, rows))

    left, right = operator.input(0), operator.input(1)
    factors = factor(left, options.AdjX()), factor(right, options.AdjY())
    if operator.outputs[0].dtype != ir.DataType.INT32:
        return builder.emit("MatMul", *factors)
    return builder.emit("MatMulInteger", *factors)  # LiteRT takes no zero point off for these.


def _as_rows(builder: Builder, data: Tensor, depth: int | None) -> Operand:
    """TFLite cuts an input of any shape into rows as long as those of the weights."""
    if depth is None:
        raise UnsupportedError("with weights of unknown shape")
    if data.rank == 2 and data.extent(1) == depth:
        return data
    return builder.emit("Reshape", data, int64s([-1, depth]))


CONVERTERS: dict[str, Converter] = {"BATCH_MATMUL": batch_matmul, "FULLY_CONNECTED": fully_connected}
