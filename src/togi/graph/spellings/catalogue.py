"""The spellings that are recognised, and the operator that each one means.

A norm's scale and shift are not part of its spelling. Whether they broadcast as the operator demands is not
known before shapes are, and as element-wise work they end up in the norm's last loop anyway.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from togi.graph.spellings.patterns import (
    Match,
    Pattern,
    add,
    either,
    mul,
    mul3,
    number,
    op,
    reduction,
    scalar,
    tensor,
)
from togi.specs import Array


@dataclass(frozen=True)
class Call:
    """An operator of `opset`, whatever the model's own is. Its inputs are `x` and then `constants`."""

    operator: str
    opset: int
    attributes: Mapping[str, int | float | str]
    constants: tuple[Array, ...] = ()


# None where the operator cannot express what was matched.
Meaning = Callable[[Match], Call | None]

_X, _ONE, _HALF = tensor("x"), number(1), number(0.5)


def _divided(dividend: Pattern, divisor: Pattern) -> Pattern:
    reciprocal = either(op("Reciprocal", divisor), op("Div", _ONE, divisor))
    return either(op("Div", dividend, divisor), mul(dividend, reciprocal))


def _over_root_mean_square(dividend: Pattern, squared: Pattern) -> Pattern:
    square = either(op("Pow", squared, number(2)), op("Mul", squared, squared))
    variance = add(reduction("ReduceMean", square), scalar("epsilon"))
    return either(_divided(dividend, op("Sqrt", variance)), mul(dividend, op("Pow", variance, number(-0.5))))


def _norm(operator: str, opset: int) -> Meaning:
    def meaning(match: Match) -> Call | None:
        axes, epsilon = match.bound["axes"], match.bound["epsilon"]
        if axes != list(range(-len(axes), 0)):
            return None
        return Call(
            operator, opset, {"axis": axes[0], "epsilon": float(epsilon)}, (np.ones((), epsilon.dtype),)
        )

    return meaning


_CENTRED = op("Sub", _X, reduction("ReduceMean", _X))
_LAYER_NORM = _over_root_mean_square(_CENTRED, _CENTRED)
# T5 casts what it squares. The product with the uncast x is valid only if that changes nothing.
_RMS_NORM = _over_root_mean_square(_X, either(_X, op("Cast", _X)))


def _gated(sigmoidal: Pattern) -> Pattern:
    """`x * (1 + sigmoidal) / 2`."""
    gate, two = add(sigmoidal, _ONE), number(2)
    return either(
        mul3(_X, _HALF, gate),
        op("Div", mul(_X, gate), two),
        mul(_X, op("Div", gate, two)),
        mul(op("Div", _X, two), gate),
    )


_ERF_GELU = _gated(op("Erf", either(op("Div", _X, number(math.sqrt(2))), mul(_X, number(math.sqrt(0.5))))))

_SLOPE, _BEND = number(math.sqrt(2 / math.pi)), number(0.044715)
_CUBE = either(op("Pow", _X, number(3)), mul(_X, op("Mul", _X, _X)))
_CUBIC = either(mul(_SLOPE, add(_X, mul(_BEND, _CUBE))), mul3(_SLOPE, _X, add(_ONE, mul3(_BEND, _X, _X))))
_TANH_GELU = _gated(op("Tanh", _CUBIC))


def _along_one_axis(operator: str) -> Meaning:
    def meaning(match: Match) -> Call | None:
        axis, *others = match.bound["axes"]
        return None if others else Call(operator, 13, {"axis": axis})

    return meaning


_BELOW_PEAK = op("Sub", _X, reduction("ReduceMax", _X))
_WEIGHTS = op("Exp", _BELOW_PEAK)
_TOTAL = reduction("ReduceSum", _WEIGHTS)

# A layer norm ends in an RMS norm of the centred values, so it comes first.
SPELLINGS: list[tuple[Pattern, Meaning]] = [
    (_LAYER_NORM, _norm("LayerNormalization", 17)),
    (_RMS_NORM, _norm("RMSNormalization", 23)),
    (_ERF_GELU, lambda _: Call("Gelu", 20, {})),
    (_TANH_GELU, lambda _: Call("Gelu", 20, {"approximate": "tanh"})),
    (_divided(_WEIGHTS, _TOTAL), _along_one_axis("Softmax")),
    (op("Sub", _BELOW_PEAK, op("Log", _TOTAL)), _along_one_axis("LogSoftmax")),
]
LAST_OPERATORS = frozenset({"Div", "Mul", "Sub"})
