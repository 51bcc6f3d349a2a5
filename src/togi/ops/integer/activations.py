"""Quantised activation functions. Fast rounding computes them; reference rounding looks them up."""

import math
from collections.abc import Callable

import numpy as np

from togi.ops.integer.coding import Operand, Result, operand_of, plus, result_of
from togi.ops.integer.exponential import power_of_two
from togi.ops.integer.fixed_point import Multiplier, high_product, rounded_away, shifted_away
from togi.ops.integer.tables import all_codes, table_of
from togi.ops.node import Node
from togi.ops.patterns import elementwise
from togi.ops.registry import operator
from togi.specs import Array
from togi.tensor import Constant, Expr, Tensor, cast, clamp, constant, select, take

_LOG2_E = math.log2(math.e)


@operator("togi.Sigmoid")
def sigmoid(node: Node) -> Tensor:
    x, y = operand_of(node), result_of(node)
    if not y.is_fast:
        return _looked_up(x, _table(x, y, lambda real: 1 / (1 + np.exp(-real))))
    return _computed(x, y, lambda q: (1 / y.scale) / (power_of_two(q * (-_LOG2_E * x.scale)) + 1))


@operator("togi.Tanh")
def tanh(node: Node) -> Tensor:
    x, y = operand_of(node), result_of(node)
    if not y.is_fast:
        return _looked_up(x, _table(x, y, np.tanh))
    steps = 1 / y.scale
    return _computed(x, y, lambda q: steps - 2 * steps / (power_of_two(q * (2 * _LOG2_E * x.scale)) + 1))


@operator("togi.HardSigmoid")
def hard_sigmoid(node: Node) -> Tensor:
    x, y = operand_of(node), result_of(node)
    alpha, beta = node.real("alpha", 0.2), node.real("beta", 0.5)
    if not y.is_fast:
        return _looked_up(x, _table(x, y, lambda real: np.clip(real * alpha + beta, 0, 1)))
    return _computed(x, y, lambda q: clamp(q * (alpha * x.scale / y.scale) + beta / y.scale, 0, 1 / y.scale))


@operator("togi.LeakyRelu")
def leaky_relu(node: Node) -> Tensor:
    x, y, alpha = operand_of(node), result_of(node), node.real("alpha", 0.01)
    if not y.is_fast:
        return _looked_up(x, _table(x, y, lambda real: np.where(real < 0, real * alpha, real)))
    ratio = x.scale / y.scale
    return _computed(x, y, lambda q: select(q < 0, q * (alpha * ratio), q * ratio))


@operator("togi.HardSwish")
def hard_swish(node: Node) -> Tensor:
    x, y = operand_of(node), result_of(node)
    ratio = x.scale / y.scale
    if y.is_fast:
        return _computed(x, y, lambda q: q * clamp(q * (ratio * x.scale / 6) + ratio / 2, 0, ratio))
    if x.is_byte and y.dtype.itemsize == 1 and ratio < 128:  # All that LiteRT's kernel accepts.
        return _looked_up(x, table_of(lambda q: _fixed_hard_swish(q, x, y), all_codes(x.tensor.dtype)))
    return _looked_up(x, _table(x, y, lambda real: real * np.clip(real / 6 + 0.5, 0, 1)))


def _fixed_hard_swish(code: Expr, x: Operand, y: Result) -> Expr:
    """LiteRT works in 16 bits throughout, and now and then misses the nearest step."""
    fine, fine_scale = (code - x.zero_point) * 128, np.float32(x.scale / 128)
    to_output = Multiplier.of(fine_scale / np.float32(y.scale))
    to_gate = Multiplier.of(fine_scale / np.float32(3 / 32768))

    def saturated(value: Expr) -> Expr:
        return clamp(value, -32768, 32767)

    mantissa, exponent = int(to_gate.short_mantissa), int(to_gate.exponent)
    if exponent > 0:
        gate = saturated(high_product(saturated(fine << exponent - 1), mantissa, 15) * 2)
    else:
        gate = shifted_away(high_product(fine, mantissa, 15), -exponent)
    gated = ((gate + 32768) >> 1) * high_product(fine, int(to_output.short_mantissa), 15) / 32768
    return y.from_whole(shifted_away(gated, max(-int(to_output.exponent), 0)))


def _computed(x: Operand, y: Result, steps: Callable[[Expr], Expr]) -> Tensor:
    """`steps` takes and gives a signed count of steps, in float32."""
    return elementwise(lambda code: y.from_real(steps(x.centred(code, np.float32))), x.tensor)


def _table(x: Operand, y: Result, function: Callable[[Array], Array]) -> Constant:
    """Filled as LiteRT fills its own: in float32, with halves rounded away from zero."""
    with np.errstate(all="ignore"):
        reals = (all_codes(x.tensor.dtype) - x.zero_point).astype(np.float32) * np.float32(x.scale)
        # Evaluated in float64, whose last digits vary between machines without reaching those of float32.
        values = function(reals.astype(np.float64)).astype(np.float32)
        steps = np.nan_to_num(values * (np.float32(1) / np.float32(y.scale)))
    codes = rounded_away(steps) + y.zero_point
    return constant(codes.clip(y.low, y.high).astype(y.dtype), "table")


def _looked_up(x: Operand, table: Constant) -> Tensor:
    first = int(np.iinfo(x.tensor.dtype).min)
    return elementwise(lambda code: take(table, plus(cast(code, np.int32), -first)), x.tensor)
