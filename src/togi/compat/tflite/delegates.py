"""togi accepts LiteRT's delegates, so that scripts go on, but uses only its own."""

import ctypes
import os
import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import togi.delegates


class Delegate:
    """A library that is missing raises `OSError`, on which scripts rely to choose a model for the CPU."""

    def __init__(self, library: str | os.PathLike[str], options: Mapping[str, object] | None = None) -> None:
        ctypes.CDLL(os.fspath(library))
        warnings.warn(f"The delegate '{library}' is not used: togi's own CPU code runs.", stacklevel=3)


def usable(delegates: Sequence[object] | None) -> "list[togi.delegates.Delegate]":
    """Those that `togi.create_delegate` has made."""
    if not delegates:
        return []
    import togi.delegates

    return [each for each in delegates if isinstance(each, togi.delegates.Delegate)]


def load_delegate(library: str | os.PathLike[str], options: Mapping[str, object] | None = None) -> Delegate:
    return Delegate(library, options)
