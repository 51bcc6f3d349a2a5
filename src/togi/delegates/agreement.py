"""Whether a delegate's results are the CPU's. Devices sum in other orders, so `togi verify` is stricter."""

from collections.abc import Mapping

import numpy as np

from togi.deviation import deviation
from togi.specs import Array

# Engines round ties differently, and each layer of a quantised network spreads the steps that result.
# Unrelated results are more than 1 apart.
_QUANTIZED_TOLERANCE = 0.25


def disagreement(
    actual: Mapping[str, object], expected: Mapping[str, object], tolerance: float, *, quantized: bool
) -> str | None:
    """What is wrong with the first output that is too far from the CPU's."""
    if quantized:
        tolerance = max(tolerance, _QUANTIZED_TOLERANCE)
    for name, reference in expected.items():
        if fault := _fault(actual.get(name), reference, tolerance, quantized):
            return f"'{name}' differs from the CPU's result: {fault}"
    return None


def _fault(actual: object, expected: object, tolerance: float, quantized: bool) -> str | None:
    if isinstance(actual, dict) and isinstance(expected, dict) and actual.keys() == expected.keys():
        actual, expected = (np.array([side[key] for key in expected]) for side in (actual, expected))
    if isinstance(actual, list) and isinstance(expected, list):
        if len(actual) != len(expected):
            return f"{len(actual)} items instead of {len(expected)}"
        faults = (_fault(a, e, tolerance, quantized) for a, e in zip(actual, expected, strict=True))
        return next(filter(None, faults), None)
    actual, expected = np.asarray(actual), np.asarray(expected)
    if expected.dtype.kind not in "biuf":
        return None if np.array_equal(actual, expected) else "other values"
    found = deviation(actual, expected, quantized=quantized)
    distance = found.relative_l2
    if quantized and found.steps and expected.dtype.kind in "iu" and expected.dtype.itemsize <= 2:
        distance = _distance_in_spreads(actual, expected)
    return None if found.agrees or (distance is not None and distance <= tolerance) else found.summary


def _distance_in_spreads(actual: Array, expected: Array) -> float | None:
    """Measured against the spread about the mean, which unlike the norm owes nothing to the zero point."""
    spread = float(np.linalg.norm(expected - expected.mean()))
    return float(np.linalg.norm(actual.astype(np.float64) - expected)) / spread if spread else None
