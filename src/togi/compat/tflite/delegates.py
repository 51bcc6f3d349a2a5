"""Delegates are LiteRT's plug-ins. togi accepts them, so that scripts go on, and runs its own code."""

import ctypes
import os
import warnings
from collections.abc import Mapping


class Delegate:
    """A library that is missing raises `OSError`, on which scripts rely to choose a model for the CPU."""

    def __init__(self, library: str | os.PathLike[str], options: Mapping[str, object] | None = None) -> None:
        ctypes.CDLL(os.fspath(library))
        warnings.warn(f"The delegate '{library}' is not used: togi's own CPU code runs.", stacklevel=3)


def load_delegate(library: str | os.PathLike[str], options: Mapping[str, object] | None = None) -> Delegate:
    return Delegate(library, options)
