"""Takes an exact sum to the output's scale, in either rounding mode."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from togi.ops.integer.coding import Result
from togi.ops.integer.fixed_point import Multiplier
from togi.ops.patterns import broadcast, elementwise
from togi.tensor import Expr, Index, Tensor, cast, constant, minimum

Rule = Callable[[Multiplier, Expr, Sequence[Index]], Expr]

# Any greater ratio saturates all the same, and an infinite one would turn a sum of zero into NaN.
_GREATEST_RATIO = 2.0**30


def rescaled(
    total: Expr, ratio: ArrayLike, y: Result, at: Sequence[Index] = (), rule: Rule = Multiplier.rounding_twice
) -> Expr:
    """The output for `total * ratio` steps. An array of ratios broadcasts to `at`."""
    if not y.is_fast:
        return y.from_whole(rule(Multiplier.of(ratio), total, at))
    ratios = np.minimum(ratio, _GREATEST_RATIO).astype(np.float32)
    return y.from_real(cast(total, np.float32) * broadcast(constant(ratios, "ratios"), at))


def ratios_over(ratio: float, counts: Tensor) -> Tensor:
    """The factors that fast rounding takes for `ratio / counts`, where those are not known until it runs."""
    return elementwise(
        lambda count: cast(minimum(ratio / cast(count, np.float64), _GREATEST_RATIO), np.float32), counts
    )
