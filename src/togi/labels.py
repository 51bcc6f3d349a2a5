"""Reads class names from the kinds of file in which people have them."""

import ast
import codecs
import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from togi.errors import InputError

_Names = list[str] | dict[int, str]
"""In order, or by the index that the file gives each."""

_INDEX = re.compile(r"([0-9]{1,9})(?:\.0+)?")  # a spreadsheet may add the decimals
_NUMBERED = re.compile(r"\[?([0-9]{1,9})(?:\s*[]:,;.)=|-]\s*|\s+)(.*)")
_SYNSET_PREFIX = re.compile(r"^n[0-9]{8}[\s,:;]+")
_QUOTED = re.compile(r"""^(["'])(.*)\1,?$""")
_LITERAL_START = re.compile(r"""\s*(\{\s*["'0-9]|\[\s*["'])\S""")
_BACKGROUND = re.compile(r"[\W_]*(background|dummy|unlabell?ed|none|n/a)?[\W_]*", re.IGNORECASE)
# Without spaces or punctuation. Where a table has several of these columns, the first in this order is read.
_NAME_HEADINGS = ("displayname", "name", "classname", "labelname", "signname", "label", "class", "category")
_INDEX_HEADINGS = ("index", "idx", "classid", "labelid", "id", "label", "class", "")
_MOST_TITLE_ROWS = 5
_IMAGENET_CLASSES = 1000


def read_labels(path: Path, classes: int) -> list[str]:
    """One name for each of a model's classes, which is empty where the file gives none."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"'{path}' cannot be read: {error.strerror}.") from None
    return parse_labels(content, classes, f"'{path}'")


def parse_labels(content: bytes, classes: int, subject: str) -> list[str]:
    """`subject` is what a message calls the file at the start of a sentence."""
    text = _decode(content, subject)
    if _LITERAL_START.match(text) and _literal(text) is None:
        raise InputError(
            f"{subject} starts like JSON, but is not a whole list of names, or a dict of them by index. "
            "Correct it, or write one label on each line."
        )
    readings = list(_readings(text))
    for names in filter(None, readings):
        if (in_order := _in_order(names, classes)) and (labels := _fit(in_order, classes)):
            return [_SYNSET_PREFIX.sub("", _QUOTED.sub(r"\2", " ".join(name.split()))) for name in labels]
    raise InputError(
        f"{subject} has {len(readings[0])} labels, but the model has {classes} classes. "
        "Pass the labels that belong to this model, one on each line."
    )


def _decode(content: bytes, subject: str) -> str:
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = content.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError:
        text = content.decode("cp1252", errors="replace")
    if "\0" in text:
        raise InputError(f"{subject} is not a text file in UTF-8. Save it so, with one label on each line.")
    return re.sub(r"\r+\n?", "\n", text)


def _readings(text: str) -> Iterator[_Names]:
    """What the text may mean, the likeliest first. There is at least one."""
    if (structured := _literal(text) or _table(text)) is not None:
        yield structured
        return
    lines = [line.strip() for line in text.rstrip().split("\n")]
    filled = [line for line in lines if line and not line.startswith("#")]
    numbered = _numbered(filled)
    if numbered:
        yield numbered
    # Numbers beyond the classes are part of the names, as in "30 km/h", unless they count from the start.
    if not numbered or not _is_complete(numbered):
        yield filled
    if filled and _heading(filled[0]) in _NAME_HEADINGS:
        yield filled[1:]
    # A blank line is nearly always spacing, but some files hold the place of an unused class with one.
    if filled and not numbered:
        yield lines


def _literal(text: str) -> _Names | None:
    """A JSON or Python list of names, a dict of them by index, or a Hugging Face configuration."""
    for parse in (json.loads, ast.literal_eval) if text.lstrip().startswith(("[", "{")) else ():
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            literal = parse(text.strip())
            if isinstance(literal, dict):
                literal = literal.get("id2label", literal)
            if isinstance(literal, list):
                return [_name(item) for item in literal]
            if isinstance(literal, dict):
                by_name = all(isinstance(value, int) for value in literal.values())
                pairs = [(index, name) for name, index in literal.items()] if by_name else literal.items()
                return _indexed((str(index), _name(name)) for index, name in pairs)
    return None


def _name(item: object) -> str:
    """Keras's index pairs each name with its synset."""
    return "" if item is None else str(item[-1] if isinstance(item, list) and item else item)


def _table(text: str) -> _Names | None:
    """Delimited columns, of which a heading says that one has the names."""
    for delimiter in ",;\t|":
        with suppress(csv.Error):
            reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
            rows = [row for row in reader if "".join(row).strip()]
            for number, row in enumerate(rows[:_MOST_TITLE_ROWS]):
                body = rows[number + 1 :]
                if all(len(cells) >= len(row) > 1 for cells in body) and (names := _named_column(row, body)):
                    return names
    return None


def _named_column(headings: Sequence[str], rows: Sequence[list[str]]) -> _Names | None:
    columns = {_heading(heading): [row[n].strip() for row in rows] for n, heading in enumerate(headings)}
    for names in filter(None, map(columns.get, _NAME_HEADINGS)):
        if not all(map(_INDEX.fullmatch, names)):
            indices = filter(None, map(columns.get, _INDEX_HEADINGS))
            return next(filter(None, (_indexed(zip(index, names, strict=True)) for index in indices)), names)
    return None


def _heading(cell: str) -> str:
    return re.sub(r"[\W_]", "", cell).lower()


def _numbered(lines: Sequence[str]) -> dict[int, str] | None:
    """If every line but perhaps a heading starts with its own index."""
    matches = [_NUMBERED.fullmatch(line) for line in lines]
    if len(matches) > 2 and matches[0] is None:
        del matches[0]
    return _indexed((match[1], match[2]) for match in matches if match) if all(matches) else None


def _indexed(pairs: Iterable[tuple[str, str]]) -> dict[int, str] | None:
    """None unless each name has an index of its own."""
    names: dict[int, str] = {}
    for text, name in pairs:
        if not (index := _INDEX.fullmatch(text)) or int(index[1]) in names:
            return None
        names[int(index[1])] = name
    return names


def _is_complete(names: dict[int, str]) -> bool:
    return min(names) <= 1 and max(names) - min(names) + 1 == len(names)


def _in_order(names: _Names, classes: int) -> list[str] | None:
    if isinstance(names, list):
        return names
    if _is_complete(names):
        in_order = [names[index] for index in sorted(names)]
        starts_after_background = 0 not in names and len(names) == classes - 1
        return ["background", *in_order] if starts_after_background else in_order
    return [names.get(index, "") for index in range(classes)] if max(names) < classes else None


def _fit(labels: list[str], classes: int) -> list[str] | None:
    """A class 0 that means "background" may be in the model, in the file, or in both."""
    has_background = bool(_BACKGROUND.fullmatch(labels[0]))
    if len(labels) == classes:
        return labels
    if len(labels) == classes + 1 and (has_background or classes == _IMAGENET_CLASSES):
        return labels[1:]
    if len(labels) == _IMAGENET_CLASSES == classes - 1 and not has_background:
        return ["background", *labels]
    return None
