"""SVDF: each filter weighs the input, and then its own last few results. A unit sums `rank` filters."""

from dataclasses import dataclass

import onnx_ir as ir
import tflite

from togi.frontends.source import DamageError
from togi.frontends.tflite.builder import Builder, Converter, Operand, int64s, verbatim
from togi.frontends.tflite.operators.activation import fused_activation
from togi.frontends.tflite.operators.recurrent import integers, reals
from togi.frontends.tflite.operators.recurrent.integers import scale_of, zero_point_of
from togi.frontends.tflite.records import Operator


@dataclass(frozen=True)
class _Memory:
    """The state, which for each sample is [filters, length] with the newest results last."""

    builder: Builder
    filters: int
    length: int
    rank: int

    def advanced(self, state: Operand, newest: ir.Value) -> ir.Value:
        emit = self.builder.emit
        rows = emit("Reshape", state, int64s([-1, self.filters, self.length]))
        older = emit("Slice", rows, int64s([1]), int64s([self.length]), int64s([2]))
        rows = emit("Concat", older, emit("Unsqueeze", newest, int64s([2])), axis=2)
        return emit("Reshape", rows, int64s([-1, self.filters * self.length]))

    def weighed(self, state: ir.Value, time_weights: Operand) -> ir.Value:
        emit, units = self.builder.emit, [self.filters // self.rank, self.rank * self.length]
        factors = emit("Reshape", state, int64s([-1, *units])), emit("Reshape", time_weights, int64s(units))
        return emit("Einsum", *factors, equation="sut,ut->su")


@verbatim
def svdf(builder: Builder, operator: Operator) -> ir.Value:
    options, time_weights = operator.options(tflite.SVDFOptions), operator.input(2)
    filters, length, rank = time_weights.extent(0) or 0, time_weights.extent(1) or 0, options.Rank()
    if min(filters, length, rank) < 1 or filters % rank:
        raise DamageError(f"its {filters} filters of length {length} do not suit a rank of {rank}")
    memory = _Memory(builder, filters, length, rank)
    if operator.input(0).dtype == ir.DataType.INT8 and not builder.is_standard:
        return _on_integers(builder, operator, memory)
    result = _on_reals(builder, operator, memory)
    if not operator.input(0).is_quantized:  # LiteRT's integer kernel leaves the activation out.
        result = fused_activation(builder, operator, options, result)
    return reals.stored(builder, result, operator.outputs[0])


def _on_reals(builder: Builder, operator: Operator, memory: _Memory) -> ir.Value:
    x, feature_weights, time_weights, state = map(operator.input, (0, 1, 2, 4))
    newest = reals.product(builder, reals.real(builder, x), [feature_weights])
    following = memory.advanced(reals.real(builder, state), newest)
    builder.assign(state, reals.stored(builder, following, state))
    total = memory.weighed(following, reals.weights(builder, time_weights))
    return reals.plus(builder, total, operator.optional_input(3))


def _on_integers(builder: Builder, operator: Operator, memory: _Memory) -> ir.Value:
    x, feature_weights, time_weights, state = map(operator.input, (0, 1, 2, 4))
    (y,), into_state = operator.outputs, scale_of(x) * scale_of(feature_weights) / scale_of(state)
    newest = integers.scaled(
        builder, integers.product(builder, x, zero_point_of(x), [feature_weights]), into_state
    )
    following = memory.advanced(state, integers.narrowed(builder, newest, zero_point_of(state)))
    builder.assign(state, following)
    centred = builder.emit("Sub", integers.widened(builder, following), integers.word(zero_point_of(state)))
    total = memory.weighed(centred, integers.widened(builder, time_weights))
    if (bias := operator.optional_input(3)) is not None:
        total = builder.emit("Add", total, bias)
    total = integers.scaled(builder, total, scale_of(state) * scale_of(time_weights) / scale_of(y))
    return integers.narrowed(builder, total, zero_point_of(y))


CONVERTERS: dict[str, Converter] = {"SVDF": svdf}
