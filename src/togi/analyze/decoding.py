"""Turns parsed JSON back into the dataclasses that it came from, and checks it against their annotations."""

import dataclasses
import functools
import math
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

T = TypeVar("T")

_annotations = functools.cache(get_type_hints)


def decode(kind: type[T], value: object) -> T:
    """Unknown fields are ignored. Anything else that does not fit raises ValueError."""
    decoded: T = _decode(kind, value, kind.__name__.lower())
    return decoded


def _decode(kind: Any, value: object, name: str) -> Any:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType) and NoneType in arguments:
        return None if value is None else _decode(arguments[0], value, name)
    if origin is tuple and isinstance(value, list):
        return tuple(_decode(arguments[0], item, name) for item in value)
    if origin is dict and isinstance(value, dict):
        return {key: _decode(arguments[1], item, name) for key, item in value.items()}
    if isinstance(kind, type) and dataclasses.is_dataclass(kind) and isinstance(value, dict):
        return _decode_fields(kind, value)
    if kind is float and isinstance(value, int | float) and abs(value) < math.ldexp(1, 1023):
        return float(value)
    if (origin is Literal and value in arguments) or (kind in (int, str) and type(value) is kind):
        return value
    raise ValueError(f"{name!r} has a wrong value")


def _decode_fields(kind: type, values: dict[str, object]) -> object:
    for field in dataclasses.fields(kind):
        if field.name not in values and field.default is dataclasses.MISSING:
            raise ValueError(f"{field.name!r} is missing")
    annotations = _annotations(kind)
    return kind(**{n: _decode(annotations[n], value, n) for n, value in values.items() if n in annotations})
