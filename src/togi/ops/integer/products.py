"""Convolutions and matrix products of integers.

Each sums products of the activation as it is stored and a weight less its zero point, which is the pattern
of the dot-product instructions. The activation's zero point goes into the bias.
"""

from collections.abc import Sequence

import numpy as np

from togi.ops.convolution import checked_operands, convolution, convolution_by_phase, filters_by_phase
from togi.ops.integer.coding import Operand, check_scales, operand_of, result_of, sum_type
from togi.ops.integer.conversion import with_flipped_sign
from togi.ops.integer.fixed_point import Multiplier
from togi.ops.integer.rescaling import rescaled
from togi.ops.matrices import matrix_product
from togi.ops.node import Node, require
from togi.ops.patterns import Finish, broadcast, elementwise, reduced, reshaped
from togi.ops.registry import operator
from togi.ops.shapes import Shape, broadcasts_to
from togi.specs import Array, DType
from togi.tensor import Constant, Expr, Index, Tensor, cast, constant, evaluate

_INT32 = np.dtype(np.int32)


@operator("togi.Conv")
def conv(node: Node) -> Tensor:
    """The weights and the bias are centred constants. `weight_scales` has one entry, or one a channel."""
    x, y, weights = operand_of(node), result_of(node), _weights(node)
    checked_operands(node)
    by_output = weights.values.reshape(weights.shape[0], -1)
    bias = _folded_bias(node, x, by_output)
    ratios = (_sum_scales(node, x, len(by_output)) / y.scale).reshape(-1, *[1] * (weights.rank - 2))

    def finish(total: Expr, at: Sequence[Index]) -> Expr:
        total += bias[at[1]]
        # LiteRT sums 16-bit activations in 64 bits, and its rounding follows from that.
        return rescaled(total if x.is_byte or y.is_fast else cast(total, np.int64), ratios, y, at)

    return convolution(node, x.tensor, x.zero_point, weights, bias.dtype, finish)


@operator("togi.ConvTranspose")
def conv_transpose(node: Node) -> Tensor:
    """As `togi.Conv`. Each phase of the stride has weights of its own, and so a bias of its own."""
    x, y = operand_of(node), result_of(node)
    windows, by_phase = filters_by_phase(node, _weights(node))
    (filters,), rank = evaluate([by_phase]), len(windows)
    rows = filters.reshape(len(filters), -1, *filters.shape[-rank:])
    bias = _folded_bias(node, x, rows)
    ratios = (_sum_scales(node, x, len(rows)) / y.scale).reshape(-1, *[1] * rank)

    def finish(total: Expr, at: Sequence[Index]) -> Expr:
        total += bias[tuple(at)]
        return rescaled(total if x.is_byte or y.is_fast else cast(total, np.int64), ratios, y, at)

    weights = constant(np.ascontiguousarray(filters), node.input(1).name)
    return convolution_by_phase(x.tensor, x.zero_point, weights, windows, bias.dtype, finish)


@operator("togi.FullyConnected")
def fully_connected(node: Node) -> Tensor:
    """As `togi.Conv`, with weights of [depth, columns]."""
    x, y, weights = operand_of(node), result_of(node), _weights(node)
    require(weights.rank == 2 and weights.size, f"weights of {list(weights.shape)} are not a matrix")
    bias = _folded_bias(node, x, weights.values.T)
    ratios = _sum_scales(node, x, weights.shape[1]) / y.scale

    def finish(total: Expr, at: Sequence[Index]) -> Expr:
        return rescaled(total + bias[at[-1]], ratios, y, at, Multiplier.rounding_once)

    return _product(x.tensor, weights, bias.dtype, finish)


@operator("togi.MatMul")
def matmul(node: Node) -> Tensor:
    """The product of two activations."""
    a, b, y = operand_of(node, 0), operand_of(node, 1), result_of(node)
    dtype = sum_type(max(a.tensor.shape[-1:], default=1) * a.reach * b.reach)
    left, right = (
        elementwise(lambda code, x=x: x.centred(code, np.int16 if x.is_byte else np.int32), x.tensor)
        for x in (a, b)
    )
    ratio = a.scale * b.scale / y.scale
    return _product(
        left, right, dtype, lambda total, _: rescaled(total, ratio, y, (), Multiplier.rounding_once)
    )


@operator("ConvInteger")
def conv_integer(node: Node) -> Tensor:
    x, weights, _ = checked_operands(node)
    weights = _centred(weights, _zero_points(node, 3, weights, axis=0))
    zero_point = _zero_points(node, 2, x, axis=None)
    if not (isinstance(zero_point, Constant) and isinstance(weights, Constant)):
        return convolution(node, _centred(x, zero_point), 0, weights, _INT32, lambda total, _: total)
    fill = int(zero_point.values.item())
    if x.dtype == np.int8:
        x, fill = with_flipped_sign(x), fill + 128
    sums = weights.values.reshape(weights.shape[0], -1).sum(axis=1, dtype=np.int64)
    bias = constant((-fill * sums).astype(np.int32), "bias")
    return convolution(node, x, fill, weights, _INT32, lambda total, at: total + bias[at[1]])


@operator("MatMulInteger")
def matmul_integer(node: Node) -> Tensor:
    a, b = node.input(0), node.input(1)
    zero_points = _zero_points(node, 2, a, axis=-2)
    b = _centred(b, _zero_points(node, 3, b, axis=-1))
    if a.rank < 2 or b.rank < 2:
        return _product(_centred(a, zero_points), b, _INT32, lambda total, _: total)
    if a.dtype == np.int8:
        a, zero_points = with_flipped_sign(a), with_flipped_sign(zero_points)
    # After DynamicQuantizeLinear the zero point comes at run time, but these sums are still constant.
    sums = reduced("add", b.shape, [b.rank - 2], lambda at: cast(b[at], np.int32))

    def finish(total: Expr, at: Sequence[Index]) -> Expr:
        return total - cast(broadcast(zero_points, at), np.int32) * broadcast(sums, at)

    return _product(a, b, _INT32, finish)


def _product(a: Tensor, b: Tensor, dtype: DType, finish: Finish) -> Tensor:
    return matrix_product(a, b, lambda left, right: cast(left, dtype) * cast(right, dtype), finish)


def _weights(node: Node) -> Constant:
    values = node.known(1)
    require(values.dtype.kind == "i", f"the weights '{node.input(1).name}' must be signed integers")
    return constant(_narrowed(values), node.input(1).name)


def _narrowed(values: Array) -> Array:
    """In the smallest type that holds them, since narrower factors have faster dot products."""
    low, high = values.min(initial=0), values.max(initial=0)
    fitting = (t for t in (np.int8, np.int16, np.int32) if np.iinfo(t).min <= low and high <= np.iinfo(t).max)
    return values.astype(next(fitting, np.int64), copy=False)


def _folded_bias(node: Node, x: Operand, by_output: Array) -> Constant:
    """`bias - zero_point * sum(weights)`, in a type that holds every total that the layer can reach.

    The weights are [output, term of the sum, *phases], where only a transposed convolution has phases.
    """
    bias = np.zeros(len(by_output), np.int64) if node.optional(2) is None else node.known(2).astype(np.int64)
    require(
        bias.shape == (len(by_output),),
        f"a bias of {list(bias.shape)} does not suit {len(by_output)} channels",
    )
    bias, limits = bias.reshape(-1, *[1] * (by_output.ndim - 2)), np.iinfo(x.tensor.dtype)
    magnitudes = np.abs(by_output, dtype=np.int32).sum(axis=1, dtype=np.int64)
    bound = (magnitudes * max(x.reach, limits.max, -limits.min) + abs(bias)).max()
    folded = bias - x.zero_point * by_output.sum(axis=1, dtype=np.int64)
    return constant(folded.astype(sum_type(int(bound))), "bias")


def _sum_scales(node: Node, x: Operand, outputs: int) -> Array:
    """What one unit of each output's sum stands for."""
    scales, owner = node.array("weight_scales").reshape(-1), f"tensor '{node.input(1).name}'"
    require(scales.size in (1, outputs), f"{owner} has {scales.size} scales for {outputs} channels")
    check_scales(scales, owner)
    return scales.astype(np.float64) * x.scale


def _zero_points(node: Node, position: int, x: Tensor, axis: int | None) -> Tensor:
    """Shaped to broadcast to `x`. A vector runs along `axis`; without one there must be a single value."""
    given = node.optional(position)
    if given is None:
        return constant(np.zeros((), x.dtype))
    if given.size == 1:
        return _in_shape(given, ())
    mismatch = f"the zero points '{given.name}' of {list(given.shape)} do not suit tensor '{x.name}'"
    require(axis is not None and x.rank >= 2, mismatch)
    assert axis is not None
    shape = (given.size, *[1] * (x.rank - 1 - axis % x.rank)) if given.rank == 1 else given.shape
    # A zero point cannot vary along the sum, which is the other of a matrix's two dimensions.
    summed = [extent for d, extent in enumerate(shape[-2:], -len(shape[-2:])) if d != axis and axis < 0]
    require(given.rank == 1 or (axis < 0 and summed == [1]), mismatch)
    require(broadcasts_to(shape, x.shape), mismatch)
    return _in_shape(given, shape)


def _in_shape(x: Tensor, shape: Shape) -> Tensor:
    """A constant stays one, so that it can go into the weights or the bias."""
    return constant(x.values.reshape(shape), x.name) if isinstance(x, Constant) else reshaped(x, shape)


def _centred(x: Tensor, zero_points: Tensor) -> Tensor:
    if isinstance(x, Constant) and isinstance(zero_points, Constant):
        return constant(_narrowed(x.values.astype(np.int16) - zero_points.values), x.name)
    return elementwise(lambda code, zero: cast(code, np.int16) - cast(zero, np.int16), x, zero_points)
