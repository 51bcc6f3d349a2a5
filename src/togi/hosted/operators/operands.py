"""Checks what reaches a host operator against ONNX's schema. Declared types may be absent or false."""

import re
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import onnx

from togi.hosted.steps import Value

# Widths make no difference to NumPy, and a narrow float travels as the unsigned integer of its bits.
_TENSORS = {"b": "booleans", "i": "integers", "u": "integers", "f": "floats", "O": "strings"}
_KINDS = {"bool": "booleans", "int": "integers", "uint": "integers", "string": "strings"}
_CONTAINERS = {"seq": "a sequence", "map": "a map"}
_NOTHING = "nothing"


def with_checked_operands(function: Callable[..., Any], schema: onnx.defs.OpSchema) -> Callable[..., Any]:
    formals = [(formal.name, _kinds_of(formal.types, formal.option)) for formal in schema.inputs]

    def checked(*operands: Value, **bodies: Any) -> Any:
        for position, operand in enumerate(operands):
            name, kinds = formals[min(position, len(formals) - 1)]  # Only the last may be variadic.
            if (kind := _kind_of(operand)) not in kinds:
                raise ValueError(f"its input {name} must be {' or '.join(sorted(kinds))}, not {kind}")
        return function(*operands, **bodies)

    return checked


def _kinds_of(types: Iterable[str], option: onnx.defs.OpSchema.FormalParameterOption) -> set[str]:
    kinds = {_NOTHING} if option == onnx.defs.OpSchema.FormalParameterOption.Optional else set()
    for spelled in types:
        words = re.findall("[a-z]+", spelled)
        if words[0] == "optional":
            kinds.add(_NOTHING)
            del words[0]
        kinds.add(_CONTAINERS.get(words[0]) or _KINDS.get(words[1], "floats"))
    return kinds


def _kind_of(value: Value) -> str:
    if isinstance(value, np.ndarray | np.generic):
        return _TENSORS.get(value.dtype.kind, "floats")
    return _NOTHING if value is None else _CONTAINERS["seq" if isinstance(value, list) else "map"]
