"""Operators that rescale a tensor by statistics, stored or its own."""

from collections.abc import Callable, Sequence

import numpy as np

from togi.errors import UnsupportedError
from togi.ops.functions import absolute, equal, exp, log1p, power, sqrt
from togi.ops.node import Node, require
from togi.ops.patterns import as_type, averaged, broadcast, elementwise, reduced, reshaped
from togi.ops.registry import operator
from togi.ops.shapes import dimension_of, require_broadcast_to, require_shape
from togi.tensor import Expr, Index, Tensor, cast, compute, literal, padded, select, sum_over

_STASH_TYPE = np.dtype(np.float32)


@operator("BatchNormalization")
def batch_normalization(node: Node) -> Tensor | tuple[Tensor, ...]:
    if node.flag("training_mode"):
        return _batch_normalization_in_training(node)
    if node.output_count > 1:
        raise UnsupportedError("its statistics are supported only with training_mode, from opset 14")
    x, *parameters = node.all_inputs()
    # Opsets 7 and 8 can keep statistics for each position as well as each channel.
    described = slice(1, 2) if node.flag("spatial", True) else slice(1, None)
    for parameter in parameters:
        require_shape(parameter, x.shape[described] or (1,))
    gain, bias, mean, variance = (as_type(parameter, x.dtype) for parameter in parameters)
    scale = elementwise(lambda g, v: g / sqrt(v + _epsilon(node)), gain, variance)
    shift = elementwise(lambda b, m, s: b - m * s, bias, mean, scale)
    return compute(x.shape, lambda *at: x[at] * scale[at[described] or 0] + shift[at[described] or 0])


@operator("InstanceNormalization")
def instance_normalization(node: Node) -> Tensor:
    x = _channelled(node)
    return _affine_by_channel(node, _standardised(node, x, range(2, x.rank))[0])


@operator("GroupNormalization")
def group_normalization(node: Node) -> Tensor:
    x, groups = _channelled(node), node.integer("num_groups")
    batch, channels, extents = x.shape[0], int(x.shape[1]), x.shape[2:]
    require(
        0 < groups <= channels and channels % groups == 0,
        f"{groups} groups do not divide {channels} channels",
    )
    grouped = reshaped(x, (batch, groups, channels // groups, *extents))
    standard = reshaped(_standardised(node, grouped, range(2, grouped.rank))[0], x.shape)
    # Until opset 21, the channels of a group shared one scale and bias.
    return _affine_by_channel(node, standard, sharing=1 if node.opset >= 21 else channels // groups)


@operator("LayerNormalization")
def layer_normalization(node: Node) -> tuple[Tensor, Tensor, Tensor]:
    x, scale, bias = node.input(0), node.input(1), node.optional(2)
    standard, mean, inverse_deviation = _standardised(node, x, _trailing_dimensions(node, -1))
    require_broadcast_to(scale.shape, x.shape)
    statistics = as_type(mean, _STASH_TYPE), as_type(inverse_deviation, _STASH_TYPE)
    if bias is None:
        return elementwise(Expr.__mul__, standard, scale), *statistics
    require_broadcast_to(bias.shape, x.shape)
    return elementwise(lambda y, s, b: y * s + b, standard, scale, bias), *statistics


@operator("RMSNormalization")
def rms_normalization(node: Node) -> Tensor:
    x, scale = node.input(0), node.input(1)
    require_broadcast_to(scale.shape, x.shape)
    inverse_rms = averaged(
        x.shape,
        _trailing_dimensions(node, -1),
        lambda at: x[at] * x[at],
        lambda m: 1 / sqrt(m + _epsilon(node)),
    )
    return elementwise(lambda value, r, s: cast(value * r, s.dtype) * s, x, inverse_rms, scale)


@operator("LpNormalization")
def lp_normalization(node: Node) -> Tensor:
    x, order = node.input(0), node.integer("p", 2)
    require(order in (1, 2), f"p must be 1 or 2, not {order}")
    dimensions = [dimension_of(node.integer("axis", -1), x.rank)]
    if order == 1:
        norms = reduced("add", x.shape, dimensions, lambda at: absolute(x[at]))
    else:
        norms = reduced("add", x.shape, dimensions, lambda at: x[at] * x[at], sqrt)
    return elementwise(lambda value, norm: select(equal(norm, 0), 0, value / norm), x, norms)


@operator("LRN")
def local_response_normalization(node: Node) -> Tensor:
    x, size = _channelled(node), node.integer("size")
    require(size > 0, "size must be positive")
    alpha, beta, bias = node.real("alpha", 1e-4), node.real("beta", 0.75), node.real("bias", 1.0)

    def element(image: Index, channel: Index, *at: Index) -> Expr:
        def square(tap: Index) -> Expr:
            neighbour = padded(x, (image, channel + tap - (size - 1) // 2, *at), 0)
            return neighbour * neighbour

        energy = sum_over([size], square) * (alpha / size) + bias
        return x[(image, channel, *at)] / power(energy, literal(beta, x.dtype))

    return compute(x.shape, element)


@operator("Softmax")
def softmax(node: Node) -> Tensor:
    x, dimensions = node.input(0), softmax_dimensions(node)
    peaks = reduced("max", x.shape, dimensions, lambda at: x[at])
    weights = elementwise(lambda value, peak: exp(value - peak), x, peaks)
    shares = reduced("add", x.shape, dimensions, lambda at: weights[at], lambda total: 1 / total)
    return elementwise(Expr.__mul__, weights, shares)


@operator("LogSoftmax")
def log_softmax(node: Node) -> Tensor:
    x, dimensions = node.input(0), softmax_dimensions(node)
    peaks = reduced("max", x.shape, dimensions, lambda at: x[at])
    gaps = elementwise(Expr.__sub__, x, peaks)
    # The peak's own 1 stays out of the sum, where it would swamp the small log of a confident answer.
    ties = reduced("add", x.shape, dimensions, lambda at: cast(equal(gaps[at], 0), x.dtype))
    others = reduced("add", x.shape, dimensions, lambda at: select(equal(gaps[at], 0), 0, exp(gaps[at])))
    logs = elementwise(lambda count, rest: log1p(count - 1 + rest), ties, others)
    return elementwise(Expr.__sub__, gaps, logs)


def softmax_dimensions(node: Node) -> Sequence[int]:
    if node.opset < 13:
        return _trailing_dimensions(node, 1)
    return [dimension_of(node.integer("axis", -1), node.input(0).rank)]


def _trailing_dimensions(node: Node, default_axis: int) -> range:
    rank = node.input(0).rank
    return range(dimension_of(node.integer("axis", default_axis), rank), rank)


def _batch_normalization_in_training(node: Node) -> tuple[Tensor, ...]:
    """It uses the batch's own statistics, and moves the running ones toward them."""
    x, momentum = _channelled(node), node.real("momentum", 0.9)
    dimensions = [0, *range(2, x.rank)]
    standard, mean, _ = _standardised(node, x, dimensions)

    def moved(running: Tensor, own: Tensor) -> Tensor:
        require_shape(running, x.shape[1:2])
        own = as_type(reshaped(own, running.shape), running.dtype)
        return elementwise(lambda old, new: old * momentum + new * (1 - momentum), running, own)

    variance = _variance(x, mean, dimensions)
    return _affine_by_channel(node, standard), moved(node.input(3), mean), moved(node.input(4), variance)


def _standardised(node: Node, x: Tensor, dimensions: Sequence[int]) -> tuple[Tensor, Tensor, Tensor]:
    """`x` with zero mean and unit variance, its mean, and the reciprocal of its deviation."""
    mean = averaged(x.shape, dimensions, lambda at: x[at])
    inverse = _variance(x, mean, dimensions, lambda variance: 1 / sqrt(variance + _epsilon(node)))
    return elementwise(lambda value, m, r: (value - m) * r, x, mean, inverse), mean, inverse


def _variance(
    x: Tensor,
    mean: Tensor,
    dimensions: Sequence[int],
    finish: Callable[[Expr], Expr] = lambda variance: variance,
) -> Tensor:
    def square(at: tuple[Index, ...]) -> Expr:
        # A second pass, because the mean square less the squared mean cancels when the mean is large.
        centred = x[at] - broadcast(mean, at)
        return centred * centred

    return averaged(x.shape, dimensions, square, finish)


def _affine_by_channel(node: Node, x: Tensor, sharing: int = 1) -> Tensor:
    scale, bias = as_type(node.input(1), x.dtype), as_type(node.input(2), x.dtype)
    for parameter in (scale, bias):
        require_shape(parameter, (x.shape[1] // sharing,))
    return compute(x.shape, lambda *at: x[at] * scale[at[1] // sharing] + bias[at[1] // sharing])


def _channelled(node: Node) -> Tensor:
    x = node.input(0)
    require(x.rank >= 2, f"an input of {list(x.shape)} has no channels")
    return x


def _epsilon(node: Node) -> float:
    return node.real("epsilon", 1e-5)
