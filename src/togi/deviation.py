"""How far a tensor is from the oracle's, and whether that is too far for its type."""

import math
from dataclasses import dataclass

import numpy as np

from togi.specs import Array

RELATIVE_TOLERANCE = 1e-4
# Of the root mean square. Where terms cancel, only rounding noise is left, which no two engines share.
ABSOLUTE_FLOOR = 1e-6
# One step of float16 is ten times the relative tolerance, and a layer's inputs are rounded as well.
_ROUNDING_STEPS = 4


@dataclass(frozen=True)
class Deviation:
    agrees: bool
    summary: str
    relative_l2: float | None = None
    """For floats, where it is finite."""
    steps: int | None = None
    """For integers and booleans: the largest difference."""


def deviation(actual: Array, expected: Array, *, quantized: bool) -> Deviation:
    """In a `quantized` model, integers of up to 16 bits may be a step apart: engines round differently."""
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return Deviation(False, f"{_type_of(actual)} instead of {_type_of(expected)}")
    if expected.dtype.kind == "f":
        tolerance = max(RELATIVE_TOLERANCE, _ROUNDING_STEPS * float(np.finfo(expected.dtype).eps))
        return _of_floats(actual.astype(np.float64), expected.astype(np.float64), tolerance)
    is_rounded = quantized and expected.dtype.kind in "iu" and expected.dtype.itemsize <= 2
    return _of_integers(actual, expected, tolerance=1 if is_rounded else 0)


def _of_floats(actual: Array, expected: Array, tolerance: float) -> Deviation:
    finite = np.isfinite(actual) & np.isfinite(expected)
    if not np.array_equal(actual[~finite], expected[~finite], equal_nan=True):
        return Deviation(False, "NaN or infinity on one side only")
    distance, norm = (float(np.linalg.norm(x)) for x in (actual[finite] - expected[finite], expected[finite]))
    agrees = distance <= max(tolerance * norm, ABSOLUTE_FLOOR * math.sqrt(finite.sum()))
    if norm == 0 and distance > 0:
        return Deviation(agrees, f"{distance:.1e} L2 from all zeros")
    relative = distance / norm if norm else 0.0
    return Deviation(agrees, f"{relative:.1e} relative L2", relative_l2=relative)


def _of_integers(actual: Array, expected: Array, tolerance: int) -> Deviation:
    # Unsigned subtraction wraps round to the true distance, even between the extremes of int64.
    distances = np.subtract(
        np.maximum(actual, expected), np.minimum(actual, expected), dtype=np.uint64, casting="unsafe"
    )
    steps, differing = int(np.max(distances, initial=0)), np.count_nonzero(distances)
    if steps == 0:
        return Deviation(True, "identical", steps=0)
    largest = "1 step" if steps == 1 else f"up to {steps} steps"
    return Deviation(steps <= tolerance, f"{largest} in {differing:,} of {expected.size:,}", steps=steps)


def _type_of(array: Array) -> str:
    return f"{array.dtype}{list(array.shape)}"
