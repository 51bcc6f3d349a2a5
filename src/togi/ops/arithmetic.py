"""Element-wise arithmetic."""

import math
from collections.abc import Callable
from functools import reduce

import numpy as np

from togi.ops import functions
from togi.ops.functions import equal, is_integer, is_nan, negation
from togi.ops.node import Node
from togi.ops.patterns import elementwise
from togi.ops.registry import operator
from togi.ops.shapes import broadcast_shape
from togi.tensor import (
    Constant,
    Expr,
    Lengths,
    Literal,
    Tensor,
    apply,
    cast,
    constant,
    lengths,
    literal,
    select,
)
from togi.tensor.extent import assume_at_most

_FORMULAS: dict[str, Callable[..., Expr]] = {
    "Abs": functions.absolute,
    "Add": lambda a, b: a + b,
    "Ceil": functions.ceil,
    "Exp": functions.exp,
    "Expm1": functions.expm1,
    "Floor": functions.floor,
    "Log": functions.log,
    "Log1p": functions.log1p,
    "Mul": lambda a, b: a * b,
    "Neg": lambda x: -x,
    "Reciprocal": lambda x: 1 / x,
    "Round": functions.nearest,
    "Sign": lambda x: select(x > 0, 1, x if x.dtype.kind == "u" else select(x < 0, -1, x)),
    "Sqrt": functions.sqrt,
    "Sub": lambda a, b: a - b,
    "Sum": lambda *terms: reduce(Expr.__add__, terms),
    "Mean": lambda *terms: reduce(Expr.__add__, terms) * (1 / len(terms)),
}


@operator(*_FORMULAS)
def formula(node: Node) -> Tensor:
    return elementwise(_FORMULAS[node.operator], *node.all_inputs())


@operator("Div")
def div(node: Node) -> Tensor:
    def divide(a: Expr, b: Expr) -> Expr:
        # Only an exact reciprocal will do: a Floor or a Cast may follow, and 41 * (1 / 41) is less than 1.
        if isinstance(b, Literal) and b.dtype.kind == "f":
            mantissa, exponent = math.frexp(b.value)
            if abs(mantissa) == 0.5 and abs(exponent) < -np.finfo(b.dtype).minexp:
                return a * (1 / b.value)
        return a / b

    return elementwise(divide, node.input(0), node.input(1))


@operator("Max", "Min")
def extreme(node: Node) -> Tensor:
    def pick(a: Expr, b: Expr) -> Expr:
        if isinstance(a, Literal):
            a, b = b, a
        picked = apply(node.operator.lower(), a, b)
        # The primitive passes on a NaN from its left alone.
        may_be_nan = math.isnan(b.value) if isinstance(b, Literal) else not is_integer(b.dtype)
        return select(is_nan(b), b, picked) if may_be_nan else picked

    return elementwise(lambda *values: reduce(pick, values), *node.all_inputs())


@operator("Mod")
def mod(node: Node) -> Tensor:
    dividend, divisor, truncates = node.input(0), node.input(1), node.flag("fmod")
    if not is_integer(dividend.dtype) and isinstance(dividend, Constant) and isinstance(divisor, Constant):
        return _folded(np.fmod if truncates else np.mod, dividend, divisor)
    if not truncates and (formulas := _remainders_of_lengths(dividend, divisor)) is not None:
        return formulas

    def float_remainder(a: Expr, b: Expr) -> Expr:
        rest = functions.float_remainder(a, b)
        if truncates:
            return rest
        zero = select(b < 0, literal(-0.0, b.dtype), 0)
        return select(equal(rest, 0), zero, select((rest < 0) ^ (b < 0), rest + b, rest))

    def remainder(a: Expr, b: Expr) -> Expr:
        rest = a - a / b * b
        if truncates or a.dtype.kind == "u":
            return rest
        return select(negation(equal(rest, 0)) & ((rest ^ b) < 0), rest + b, rest)

    return elementwise(remainder if is_integer(dividend.dtype) else float_remainder, dividend, divisor)


@operator("Pow")
def pow_(node: Node) -> Tensor:
    base, exponent = node.input(0), node.input(1)
    if isinstance(base, Constant) and isinstance(exponent, Constant):
        exact = is_integer(base.dtype) and is_integer(exponent.dtype) and (exponent.values >= 0).all()
        return _folded(np.power if exact else np.float_power, base, exponent)

    def power(x: Expr, y: Expr) -> Expr:
        if not is_integer(x.dtype):
            return functions.power(x, cast(y, x.dtype))
        if isinstance(y, Literal) and 0 <= y.value < 8 * x.dtype.itemsize and y.value % 1 == 0:
            return functions.whole_power(x, int(y.value))
        if is_integer(y.dtype):
            return functions.integer_power(x, cast(y, np.int64))
        return _truncated_power(x, cast(y, np.float64))

    return elementwise(power, base, exponent)


def _remainders_of_lengths(dividend: Tensor, divisor: Tensor) -> Tensor | None:
    """Following the correction of the sign instead would assume whether each remainder is zero."""
    if not (isinstance(dividend, Constant | Lengths) and isinstance(divisor, Constant | Lengths)):
        return None
    if not dividend.symbols | divisor.symbols or not all(
        assume_at_most(1, n) for n in divisor.values.astype(object).flat
    ):
        return None
    broadcast_shape(dividend.shape, divisor.shape)
    remainders = dividend.values.astype(object) % divisor.values.astype(object)
    return lengths(np.array(remainders, object), dividend.dtype)


def _truncated_power(x: Expr, exponent: Expr) -> Expr:
    """An integer to a float's power, rounded toward zero."""
    power = functions.power(cast(x, np.float64), exponent)
    # The square root of 49 must not be truncated to 6 for an error in the last place.
    whole = functions.nearest(power)
    power = select(functions.absolute(power - whole) <= whole * 2.0**-50, whole, power)
    is_count = equal(functions.nearest(exponent), exponent) & (functions.absolute(exponent) < 2**63)
    return select(is_count, functions.integer_power(x, cast(exponent, np.int64)), cast(power, x.dtype))


def _folded(function: np.ufunc, a: Constant, b: Constant) -> Tensor:
    """For what the primitives cannot say exactly, but the shapes in a graph may depend on."""
    broadcast_shape(a.shape, b.shape)
    with np.errstate(all="ignore"):
        return constant(function(a.values, b.values).astype(a.dtype))
