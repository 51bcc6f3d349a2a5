"""What commands show: results on stdout, progress and notices on stderr.

Names come from model files, so nothing is read as markup and no control character reaches the terminal.
"""

import json
import logging
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

_UNLIMITED_WIDTH = 1 << 16


def printable(text: str) -> str:
    """`text` with each control character, line breaks included, spelled as an escape."""
    return "".join(c if _is_harmless(c) else c.encode("unicode_escape").decode() for c in text)


def shortened(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[: width - 3]}..."


def format_bytes(count: int) -> str:
    for unit, size in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if count >= size:
            return f"{count / size:.1f} {unit}"
    return f"{count} B"


def show(text: str = "") -> None:
    """Prints a result."""
    print(_printable_lines(text))


def show_json(document: object) -> None:
    print(json.dumps(document, indent=2))


def show_json_list(items: Iterable[object]) -> None:
    """Prints each item as it comes, on a line of its own. The list is closed even if `items` raises."""
    opening = "["
    try:
        for item in items:
            print(opening, json.dumps(item))
            opening = ","
    finally:
        print("[]" if opening == "[" else "]")


def show_table(headings: Sequence[str], rows: Iterable[Sequence[str]], numeric: Sequence[str] = ()) -> None:
    """Prints aligned columns; those whose heading is in `numeric` align to the right."""
    columns = (Column(h, justify="right" if h in numeric else "left", overflow="fold") for h in headings)
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    # A pipe has no width, and a row that stays on one line can be searched.
    console = Console()
    if console.is_terminal:
        console.print(table)
    else:
        for line in Console(width=_UNLIMITED_WIDTH).render_lines(table, pad=False):
            print("".join(segment.text for segment in line).rstrip())


def notice(text: str, style: str = "") -> None:
    Console(stderr=True).print(Text(_printable_lines(text), style), soft_wrap=True)


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """Shows the steps that togi logs, and those given to the function that this yields.

    A terminal gets one spinner that leaves no trace; anything else gets a line for each step.
    """
    console = Console(stderr=True)
    spinner = console.status("")

    def spin(step: str) -> None:
        spinner.update(Text(printable(step)))
        spinner.start()

    report = spin if console.is_interactive else notice
    logger, handler = logging.getLogger("togi"), _StepHandler(report)
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield report
    finally:
        logger.setLevel(level)
        logger.removeHandler(handler)
        spinner.stop()


class _StepHandler(logging.Handler):
    def __init__(self, report: Callable[[str], None]) -> None:
        super().__init__()
        self._report = report

    def emit(self, record: logging.LogRecord) -> None:
        (notice if record.levelno >= logging.WARNING else self._report)(record.getMessage())


def _is_harmless(character: str) -> bool:
    """Python counts as unprintable the wide spaces and the joiners with which some scripts are written."""
    return character.isprintable() or unicodedata.category(character) == "Zs" or character in "\u200c\u200d"


def _printable_lines(text: str) -> str:
    return "\n".join(printable(line) for line in text.expandtabs().split("\n"))
