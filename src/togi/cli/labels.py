"""Reads class names from the kinds of file in which people have them."""

import ast
import codecs
import json
import re
from pathlib import Path

from togi.errors import InputError

_NUMBERED = re.compile(r"([0-9]{1,9})(?:\s*[:,;.)=|-]\s*|\s+)(\S.*)")
_SYNSET_PREFIX = re.compile(r"^n[0-9]{8}[\s,:;]+")
_QUOTED = re.compile(r"""^(["'])(.*)\1,?$""")
_BACKGROUND = re.compile(r"[\W_]*(background|dummy|unlabell?ed|none|n/a)?[\W_]*", re.IGNORECASE)
_IMAGENET_CLASSES = 1000


def read_labels(path: Path, classes: int) -> list[str]:
    """One name for each of a model's classes, which is empty where the file gives none."""
    text = _read_text(path)
    lines = _literal_lines(text) or [line.strip() for line in re.split(r"\r*\n|\r", text.rstrip())]
    filled = [line for line in lines if line and not line.startswith("#")]
    # A blank line is nearly always spacing, but some files hold the place of an unused class with one.
    for candidate in (filled, lines) if filled else ():
        if labels := _fit(_by_index(candidate, classes) or candidate, classes):
            return [_SYNSET_PREFIX.sub("", _QUOTED.sub(r"\2", label)) for label in labels]
    raise InputError(
        f"'{path}' has {len(filled)} labels, but the model has {classes} classes. "
        "Pass the labels that belong to this model, one on each line."
    )


def _read_text(path: Path) -> str:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"'{path}' cannot be read: {error.strerror}.") from None
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = content.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError:
        text = content.decode("cp1252", errors="replace")
    if "\0" in text:
        raise InputError(f"'{path}' is not a text file. Labels go one on each line, in UTF-8.")
    return text


def _literal_lines(text: str) -> list[str] | None:
    """The lines that a JSON or Python list of names, or a dict of them by index, stands for."""
    for parse in (json.loads, ast.literal_eval) if text.lstrip().startswith(("[", "{")) else ():
        try:
            literal = parse(text.strip())
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
        if isinstance(literal, list):
            return [_name(item) for item in literal]
        if isinstance(literal, dict):
            by_name = all(isinstance(value, int) for value in literal.values())
            pairs = [(index, name) for name, index in literal.items()] if by_name else literal.items()
            return [f"{index}: {_name(name)}" for index, name in pairs]
    return None


def _name(item: object) -> str:
    """Keras's index pairs each name with its synset."""
    return str(item[-1] if isinstance(item, list) and item else item)


def _by_index(lines: list[str], classes: int) -> list[str] | None:
    """The labels in order, if every line but perhaps a heading starts with its own index."""
    matches = [_NUMBERED.fullmatch(line) for line in lines]
    if matches[0] is None and len(matches) > 2:
        del matches[0]
    labels = {int(match[1]): match[2] for match in matches if match}
    if len(labels) != len(matches):
        return None
    if min(labels) <= 1 and max(labels) - min(labels) + 1 == len(labels):
        in_order = [labels[index] for index in sorted(labels)]
        starts_after_background = 0 not in labels and len(labels) == classes - 1
        return ["background", *in_order] if starts_after_background else in_order
    # Numbers beyond the classes are part of the names, as in "30 km/h".
    return [labels.get(index, "") for index in range(classes)] if max(labels) < classes else None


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
