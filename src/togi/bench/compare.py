"""Says how far one engine's outputs are from another's."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from togi.specs import Array


class IncomparableError(Exception):
    """An output is missing or has another size."""


@dataclass(frozen=True)
class Difference:
    """The worst case over a model's outputs. A field is None if no output is of its kind."""

    relative_l2: float | None
    """Over floating-point outputs."""
    largest_step: int | None
    """Over integer and boolean outputs."""

    def __str__(self) -> str:
        parts = []
        if self.relative_l2 is not None:
            parts.append(f"{self.relative_l2:.1e} relative L2")
        if self.largest_step is not None:
            parts.append(f"{self.largest_step} step{'' if self.largest_step == 1 else 's'}")
        return ", ".join(parts)


def difference(actual: Mapping[str, Array], expected: Mapping[str, Array]) -> Difference:
    errors, steps = [], []
    for name, reference in expected.items():
        if name not in actual or actual[name].size != reference.size:
            raise IncomparableError(f"it gives no output '{name}' of shape {list(reference.shape)}")
        ours, theirs = (array.astype(np.float64).ravel() for array in (actual[name], reference))
        if reference.dtype.kind == "f":
            errors.append(_relative_l2(ours, theirs))
        else:
            steps.append(int(np.abs(ours - theirs).max(initial=0)))
    return Difference(max(errors, default=None), max(steps, default=None))


def _relative_l2(actual: Array, expected: Array) -> float:
    """Never NaN, which would pass every `>` test: a NaN or infinity on one side only is infinitely far."""
    finite = np.isfinite(actual) & np.isfinite(expected)
    if not np.array_equal(actual[~finite], expected[~finite], equal_nan=True):
        return math.inf
    distance = float(np.linalg.norm(actual[finite] - expected[finite]))
    return distance / (float(np.linalg.norm(expected[finite])) or 1.0)
