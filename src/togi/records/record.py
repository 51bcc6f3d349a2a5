"""One line of a file of tuning records. docs/tuning.md describes the format."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

VERSION = 1


class UnreadableError(Exception):
    """Its text ends the sentence "the line ..."."""


@dataclass(frozen=True)
class Record:
    kind: Literal["trial", "choice"]
    """A trial is a measurement. A choice has been confirmed on a whole model, and compiles follow it."""
    target: str
    kernel: str
    answer: str | None
    """A schedule or the name of an algorithm. A choice of None goes back to the default."""
    time: float
    """Since the Unix epoch. Of two choices, the later holds."""
    ratio: float | None = None
    """A trial's time over that of the default, which was measured beside it."""
    failure: str | None = None
    """Why a trial has no ratio."""

    def encode(self) -> bytes:
        fields = {name: value for name, value in vars(self).items() if value is not None}
        return json.dumps({"version": VERSION, **fields}, allow_nan=False).encode() + b"\n"

    @staticmethod
    def decode(line: bytes) -> "Record":
        try:
            fields = json.loads(line)
        except (ValueError, RecursionError):
            raise UnreadableError("is not JSON") from None
        if not isinstance(fields, dict) or type(version := fields.get("version")) is not int or version < 1:
            raise UnreadableError("has no version")
        if version > VERSION:
            raise UnreadableError(f"has format version {version}, which needs a newer togi")
        for name, is_valid in _FIELDS.items():
            if not is_valid(fields.get(name)):
                raise UnreadableError(f"has no valid '{name}'")
        record = Record(**{name: fields.get(name) for name in _FIELDS})  # type: ignore[arg-type]
        if record.kind == "trial" and (
            not record.answer or (record.ratio is None) == (record.failure is None)
        ):
            raise UnreadableError("is a trial without an answer and either a ratio or a failure")
        return record


def _is_text(value: Any) -> bool:
    return isinstance(value, str)


def _is_positive(value: Any) -> bool:
    return type(value) in (int, float) and 0 < value < 2**63


_FIELDS: dict[str, Callable[[Any], bool]] = {
    "kind": lambda value: value in ("trial", "choice"),
    "target": _is_text,
    "kernel": _is_text,
    "answer": lambda value: value is None or _is_text(value),
    "time": _is_positive,
    "ratio": lambda value: value is None or _is_positive(value),
    "failure": lambda value: value is None or _is_text(value),
}
