"""Writes a file so that no reader ever sees half of it."""

import os
import stat
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from togi.errors import InputError

PARTIAL_PATTERN = ".togi-*.partial"
"""The name of a file while it is being written. Only a killed process leaves one behind."""


@contextmanager
def write_atomically(path: Path, *, private: bool = False) -> Iterator[BinaryIO]:
    """Yields a file that takes the place of `path` when the block ends without an error.

    A private file is for its owner alone, whatever was at `path`. Otherwise the result is what `open` would
    give: links are followed, permissions are kept, and a device or a pipe is written to and not replaced.
    """
    try:
        with _replacing(path, 0o600) if private else _destination(path) as file:
            yield file
    except FileNotFoundError as error:
        raise InputError(f"'{path}' cannot be written: its folder does not exist.") from error
    except OSError as error:
        raise InputError(f"'{path}' cannot be written: {error.strerror}.") from error


def _destination(path: Path) -> AbstractContextManager[BinaryIO]:
    if not path.exists():
        return _replacing(Path(os.path.realpath(path)), 0o666)
    if path.is_file():
        return _replacing(path.resolve(), stat.S_IMODE(path.stat().st_mode))
    return path.open("wb")


@contextmanager
def _replacing(path: Path, permissions: int) -> Iterator[BinaryIO]:
    partial = path.with_name(PARTIAL_PATTERN.replace("*", os.urandom(8).hex()))
    try:
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, permissions)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except BaseException:
        with suppress(OSError):
            partial.unlink()
        raise
