"""Turns whatever a user passes as an input into an array that generated code can read."""

import numpy as np

from togi.errors import InputError
from togi.specs import Array, TensorSpec

_PYTHON_VALUES = (list, tuple, bool, int, float)
_KINDS_BY_GENERALITY = {"b": 0, "u": 1, "i": 1, "f": 2}


def as_input(value: object, spec: TensorSpec) -> Array:
    """A contiguous, aligned array of the input's type, copied only if it must be.

    An array of another type is refused, because converting it would hide a mistake or a copy. Python numbers
    and lists have no type of their own, so they take the input's.
    """
    try:
        array = np.asarray(value)
        if type(value) in _PYTHON_VALUES and _can_hold(spec, array):
            array = np.asarray(value, spec.dtype)
    except (ValueError, TypeError, OverflowError) as error:
        raise InputError(f"Input '{spec.name}' cannot be made an array of {spec.dtype}: {error}") from None
    if array.dtype.kind not in "biufc":
        given = array.dtype if isinstance(value, np.ndarray) else type(value).__name__
        raise InputError(f"Input '{spec.name}' must be an array of {spec.dtype}, not {given}.")
    if array.dtype.newbyteorder("=") != spec.dtype:
        raise InputError(f"Input '{spec.name}' must be {spec.dtype}, not {array.dtype}. {_advice(spec)}")
    return np.require(array, spec.dtype, ["C_CONTIGUOUS", "ALIGNED"])


def _can_hold(spec: TensorSpec, array: Array) -> bool:
    given = _KINDS_BY_GENERALITY.get(array.dtype.kind)
    return given is not None and given <= _KINDS_BY_GENERALITY[spec.dtype.kind]


def _advice(spec: TensorSpec) -> str:
    if spec.quantization:
        return f"Quantise it: round(x / {spec.quantization.scale:g}) {spec.quantization.zero_point:+d}."
    return f"Convert it: x.astype('{spec.dtype}')."
