"""Operators that draw random numbers. An element is a hash of its position, so any thread may compute it."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from togi.errors import UnsupportedError
from togi.ops.functions import converted, cos, equal, log, sqrt
from togi.ops.narrow import carrier_type
from togi.ops.node import Node, Typed, require
from togi.ops.patterns import as_type, elementwise, reshaped
from togi.ops.registry import operator
from togi.ops.shapes import checked_shape, holds_one_value
from togi.ops.threefry import Words, threefry
from togi.specs import DType
from togi.tensor import (
    Constant,
    Expr,
    Extent,
    Index,
    Tensor,
    cast,
    compute,
    constant,
    literal,
    position,
    ravel,
    reduce,
    select,
)

_WORD = np.dtype(np.uint32)
_SINGLE = np.dtype(np.float32)

_Distribution = Callable[[Expr, Expr], Expr]
"""Makes a sample of two independent numbers that are uniform between 0 and 1, and never either."""


@operator("RandomUniform", "RandomUniformLike")
def random_uniform(node: Node) -> Typed:
    low, high = node.real("low", 0.0), node.real("high", 1.0)
    return _filled(node, lambda share, _: share * (high - low) + low)


@operator("RandomNormal", "RandomNormalLike")
def random_normal(node: Node) -> Typed:
    """By Box and Muller's transform."""
    mean, scale = node.real("mean", 0.0), node.real("scale", 1.0)
    return _filled(node, lambda radial, turn: sqrt(log(radial) * -2) * cos(turn * math.tau) * scale + mean)


@operator("Bernoulli")
def bernoulli(node: Node) -> Typed:
    chances, dtype = node.input(0), node.element_type("dtype", node.input_type(0))
    shares = _samples(node, chances.shape, chances.dtype, lambda share, _: share)
    return Typed(
        elementwise(lambda share, p: converted(share < p, carrier_type(dtype)), shares, chances), dtype
    )


@operator("Multinomial")
def multinomial(node: Node) -> Tensor:
    """The class whose logit is the greatest after Gumbel noise is added, which needs no normalisation."""
    logits, dtype = node.input(0), node.element_type("dtype", np.dtype(np.int32))
    require(logits.rank == 2 and logits.shape[1] > 0, f"logits of {list(logits.shape)} list no classes")
    require(dtype in (np.int32, np.int64), f"it gives int32 or int64, not {dtype}")
    batch, classes = logits.shape
    shape = checked_shape((batch, node.integer("sample_size", 1), classes))
    noise = _samples(node, shape, logits.dtype, lambda share, _: -log(-log(share)))
    scores = compute(shape, lambda row, draw, label: logits[row, label] + noise[row, draw, label])
    best = compute(shape[:2], lambda *at: reduce("max", [classes], lambda label: scores[(*at, label)]))

    def winner(*at: Index) -> Expr:
        return reduce("max", [classes], lambda n: select(equal(scores[(*at, n)], best[at]), position(n), 0))

    return as_type(compute(shape[:2], winner), dtype)


@operator("Dropout")
def dropout(node: Node) -> tuple[Tensor, Tensor]:
    x, given = node.input(0), node.optional(1) or constant(np.float32(0.5))
    drops_nothing = isinstance(given, Constant) and not given.values.any()
    if drops_nothing or node.optional(2) is None or not node.known_scalar(2):
        mask_type = np.dtype(bool) if node.opset >= 10 else x.dtype
        return x, compute(x.shape, lambda *_: literal(1, mask_type))
    require(holds_one_value(given), "its ratio must hold one value")
    ratio = as_type(reshaped(given, ()), x.dtype)
    node.check(elementwise(lambda r: (r >= 0) & (r < 1), ratio), "its ratio must be from 0 to under 1")
    shares = _samples(node, x.shape, x.dtype, lambda share, _: share)
    mask = elementwise(lambda share, r: share >= r, shares, ratio)
    return elementwise(lambda kept, value, r: select(kept, value / (1 - r), 0), mask, x, ratio), mask


def _filled(node: Node, distribution: _Distribution) -> Typed:
    if node.operator.endswith("Like"):
        shape, dtype = node.input(0).shape, node.element_type("dtype", node.input_type(0))
    else:
        shape, dtype = checked_shape(node.integers("shape")), node.element_type("dtype", _SINGLE)
    require(carrier_type(dtype).kind == "f", f"it gives floats, not {dtype}")
    return Typed(_samples(node, shape, carrier_type(dtype), distribution), dtype)


def _samples(node: Node, shape: Sequence[Extent], dtype: DType, distribution: _Distribution) -> Tensor:
    key = _key(node)

    def element(*at: Index) -> Expr:
        first, second = threefry((key[0], key[1]), _halves(position(ravel(at, shape))))
        return distribution(_share(first, dtype), _share(second, dtype))

    return compute(shape, element)


def _key(node: Node) -> Tensor:
    """Two words, which differ with the seed, the call, the node and the step of each loop around it."""
    if (stream := node.stream) is None:
        raise UnsupportedError(
            "it draws random numbers, so it has a value only in a call of a compiled model"
        )
    calls, entropy = (stream.state[0], stream.state[1]), (stream.state[2], stream.state[3])
    key = _hashed(_seed(node) or entropy, calls)
    for number in (stream.number, *stream.steps):
        key = _hashed((key[0], key[1]), _halves(position(number)))
    return key


def _seed(node: Node) -> Words | None:
    if "seed" not in node.attributes:
        return None
    seed = node.integer("seed") if node.operator == "Dropout" else node.real("seed")
    low, high = np.array([seed]).view(_WORD).tolist()
    return literal(low, _WORD), literal(high, _WORD)


def _hashed(key: Words, counter: Words) -> Tensor:
    return compute((2,), lambda which: select(equal(position(which), 0), *threefry(key, counter)))


def _halves(number: Expr) -> Words:
    return cast(number, _WORD), cast(number >> 32, _WORD)


def _share(word: Expr, dtype: DType) -> Expr:
    """The middle of one of as many parts of the unit interval as `dtype` and an int32 can tell apart."""
    bits = 23 if dtype == _SINGLE else 31
    return (cast(cast(word >> 32 - bits, np.int32), dtype) + 0.5) * 2.0**-bits
