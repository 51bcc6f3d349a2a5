"""Reads the pages of the manual."""

import re
import textwrap
from pathlib import Path
from typing import NamedTuple

CHECKOUT = Path(__file__).resolve().parents[2]
PAGES = {path.stem: path for path in sorted([*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/*.md")])}

_FENCED = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)


class Block(NamedTuple):
    language: str
    text: str
    line: int
    """Of its opening fence."""


def blocks_of(page):
    text = PAGES[page].read_text("utf-8")
    return [
        Block(found[2], textwrap.dedent(found[3]), text.count("\n", 0, found.start()) + 1)
        for found in _FENCED.finditer(text)
    ]


def first_example(page, language):
    return next(block.text for block in blocks_of(page) if block.language == language)


def prose_of(path):
    return _FENCED.sub("", path.read_text("utf-8"))


def anchors_of(path):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose_of(path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
