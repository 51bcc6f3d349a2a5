"""An operator profile in the tables of `benchmark_model`, as text or as its kind of CSV."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from togi.cli.terminal import printable
from togi.cli.tflite_tools.statistics import summary
from togi.specs import Array

_TOP_ROWS = 10


@dataclass(frozen=True)
class _Column:
    heading: str
    csv_heading: str
    width: int
    unit: str = ""


_NODE_COLUMNS = (
    _Column("[node type]", "node type", 40),
    _Column("[first]", "first", 9),
    _Column("[avg ms]", "avg_ms", 9),
    _Column("[%]", "%", 8, "%"),
    _Column("[cdf%]", "cdf%", 8, "%"),
    _Column("[mem KB]", "mem KB", 10),
    _Column("[times called]", "times called", 9),
    _Column("[Name]", "name", 0),
)
_TYPE_COLUMNS = (
    _Column("[Node type]", "node type", 40),
    _Column("[count]", "count", 9),
    _Column("[avg ms]", "avg_ms", 10),
    _Column("[avg %]", "avg %", 11, "%"),
    _Column("[cdf %]", "cdf %", 11, "%"),
    _Column("[mem KB]", "mem KB", 10),
    _Column("[times called]", "times called", 10),
)
_NO_MEMORY = 0.0  # The column is for what an operator allocates, and togi's arena is planned beforehand.

_Cells = Sequence[str | int | float]


@dataclass(frozen=True, eq=False)
class Row:
    kind: str
    name: str
    seconds: Array
    """In each run."""

    @property
    def milliseconds(self) -> float:
        return 1e3 * float(self.seconds.mean())


def profile_lines(rows: Sequence[Row], as_csv: bool) -> Iterator[str]:
    total = sum(row.milliseconds for row in rows) or 1.0
    slowest = sorted(rows, key=lambda row: -row.milliseconds)[:_TOP_ROWS]
    yield from _table("Run Order", _NODE_COLUMNS, _by_node(rows, total), as_csv)
    yield from _table("Top by Computation Time", _NODE_COLUMNS, _by_node(slowest, total), as_csv)
    yield f"Number of nodes executed: {len(rows)}"
    yield from _table("Summary by node type", _TYPE_COLUMNS, _by_type(rows, total), as_csv)
    runs = np.rint(1e6 * np.sum([row.seconds for row in rows], axis=0)).astype(int).tolist() if rows else []
    yield f"Timings (microseconds): {summary(runs)}"
    yield "Memory (bytes): count=0"
    yield f"{len(rows)} nodes observed"


def _by_node(rows: Sequence[Row], total: float) -> Iterator[_Cells]:
    so_far = 0.0
    for row in rows:
        share = 100 * row.milliseconds / total
        so_far += share
        yield row.kind, 1e3 * float(row.seconds[0]), row.milliseconds, share, so_far, _NO_MEMORY, 1, row.name


def _by_type(rows: Sequence[Row], total: float) -> Iterator[_Cells]:
    by_kind = defaultdict(list)
    for row in rows:
        by_kind[row.kind].append(row.milliseconds)
    so_far = 0.0
    for kind, times in sorted(by_kind.items(), key=lambda item: -sum(item[1])):
        share = 100 * sum(times) / total
        so_far += share
        yield kind, len(times), sum(times), share, so_far, _NO_MEMORY, len(times)


def _table(title: str, columns: Sequence[_Column], rows: Iterator[_Cells], as_csv: bool) -> Iterator[str]:
    yield f"{'=' * 30} {title} {'=' * 30}"
    yield _line([column.csv_heading if as_csv else column.heading for column in columns], columns, as_csv)
    yield from (_line(cells, columns, as_csv) for cells in rows)
    yield ""


def _line(cells: _Cells, columns: Sequence[_Column], as_csv: bool) -> str:
    texts = [
        f"{cell:{'g' if as_csv else '.3f'}}{column.unit}" if isinstance(cell, float) else printable(str(cell))
        for cell, column in zip(cells, columns, strict=True)
    ]
    if as_csv:  # Its readers split at commas and know no quotes, so a comma in a name becomes a tab.
        return ", ".join(text.replace(",", "\t") for text in texts)
    return "".join(f"\t{text:>{column.width}}" for text, column in zip(texts, columns, strict=True))
