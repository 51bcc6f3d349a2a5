"""The error for a word that is not known."""

import difflib
from collections.abc import Iterable

from togi.errors import TargetError


def unknown(kind: str, word: str, known: Iterable[str]) -> TargetError:
    close = difflib.get_close_matches(word, sorted(known), n=1)
    return TargetError(f"'{word}' is no known {kind}" + (f"; did you mean '{close[0]}'?" if close else ""))
