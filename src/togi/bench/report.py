"""The forms in which measurements are printed."""

import dataclasses
import math
from collections.abc import Iterable, Sequence
from typing import Any

from togi.bench.race import RaceResult


def milliseconds(seconds: float) -> str:
    """At least three significant digits, and no exponent."""
    value = seconds * 1e3
    decimals = max(0, 2 - math.floor(math.log10(value))) if value > 0 else 0
    return f"{value:.{decimals}f}"


def markdown_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """The first column aligns to the left and the others to the right, in the plain text too."""
    lines = [headings, *rows]
    first, *others = (max(map(len, column)) for column in zip(*lines, strict=True))
    lines.insert(1, ["-" * first, *(":".rjust(width, "-") for width in others)])
    padded = ([line[0].ljust(first), *map(str.rjust, line[1:], others)] for line in lines)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in padded)


def as_json(record: Any) -> dict[str, Any]:
    """A dataclass as plain data. JSON has no infinity, so that becomes the string "inf"."""
    return dataclasses.asdict(
        record, dict_factory=lambda fields: {k: "inf" if v == math.inf else v for k, v in fields}
    )


def race_as_json(result: RaceResult) -> dict[str, Any]:
    return as_json(result) | {"speedup": result.speedup}
