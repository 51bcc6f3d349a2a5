"""Reads the lists, numbers and strings of a flatbuffer, which nothing has verified."""

import struct
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from togi.frontends.source import DamageError
from togi.specs import Array

# The flatbuffers package has no verifier. These are what it and NumPy raise on following a bad offset.
DECODING_ERRORS = (struct.error, TypeError, ValueError, OverflowError)

_Item = TypeVar("_Item")


def member_names(schema_enum: type) -> dict[int, str]:
    return {code: name for name, code in vars(schema_enum).items() if not name.startswith("_")}


def tables(parent: Any, field: str) -> list[Any]:
    table_at: Callable[[int], Any] = getattr(parent, field)
    count = getattr(parent, f"{field}Length")()
    if count * 4 > len(parent._tab.Bytes):  # Each entry is an offset of four bytes.
        raise DamageError("it is truncated or damaged")
    return [table_at(index) for index in range(count)]


def pick(items: Sequence[_Item], index: int, what: str) -> _Item:
    if not 0 <= index < len(items):
        raise DamageError(f"it refers to {what} {index}, but has only {len(items)}")
    return items[index]


def integers(vector: Array | int) -> list[int]:
    """The generated accessors give 0 for a vector that is absent."""
    return [] if isinstance(vector, int) else vector.tolist()


def text(string: bytes | None) -> str:
    return (string or b"").decode(errors="replace")
