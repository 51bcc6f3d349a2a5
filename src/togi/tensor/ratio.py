"""The value of a float that a model computes from extents, for as long as rounding leaves it a formula."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from togi.tensor.extent import Extent, Symbolic, assume_at_most

# A float32 holds every whole number up to here, and so every such number over a power of two.
_LARGEST_EXACT = 2**24 - 1


@dataclass(frozen=True)
class Ratio:
    """`numerator / denominator`, rounded to a float."""

    numerator: Extent
    denominator: int = 1
    earlier: frozenset[Extent] = frozenset()
    """The numerators on the way here. The formula is right only while no float overflowed its mantissa."""

    @staticmethod
    def of(value: Ratio | float) -> Ratio | None:
        if isinstance(value, Ratio):
            return value
        return Ratio(*value.as_integer_ratio()) if math.isfinite(value) else None

    def __neg__(self) -> Ratio:
        return replace(self, numerator=-self.numerator)

    def floor(self) -> Ratio:
        """Rounding cannot carry a quotient over a whole number: its error is below `1 / denominator`."""
        return Ratio(self.numerator // self.denominator, 1, self.earlier | {self.numerator})

    def combined(self, op: str, other: Ratio) -> Ratio | None:
        """None where an operand was rounded already, or the result has no such formula."""
        (a, b), (c, d) = (self.numerator, self.denominator), (other.numerator, other.denominator)
        if b.bit_count() != 1 or d.bit_count() != 1:
            return None
        if op in ("add", "sub"):
            denominator = max(b, d)
            numerator = a * (denominator // b) + c * (denominator // d) * (1 if op == "add" else -1)
        elif op == "mul":
            numerator, denominator = a * c, b * d
        elif op == "div" and not isinstance(c, Symbolic) and c > 0:
            numerator, denominator = a * d, b * c
        else:
            return None
        earlier = self.earlier | other.earlier | {a, c}
        return Ratio(numerator, denominator, earlier) if denominator <= _LARGEST_EXACT else None

    def truncated(self) -> Extent | None:
        """What a cast to an integer gives. It assumes that the numbers stay small enough to be exact."""
        numerators = sorted(self.earlier | {self.numerator}, key=str)
        if not all(
            assume_at_most(n, _LARGEST_EXACT) and assume_at_most(-n, _LARGEST_EXACT) for n in numerators
        ):
            return None
        if self.denominator == 1 or assume_at_most(0, self.numerator):
            return self.numerator // self.denominator
        return -(-self.numerator // self.denominator) if assume_at_most(self.numerator, 0) else None
