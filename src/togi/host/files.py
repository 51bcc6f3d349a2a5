"""Files that other processes may be using. No reader ever sees half of what is written."""

import os
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from togi.errors import InputError

PARTIAL_PATTERN = ".togi-*.partial"
"""The name of a file while it is being written. Only a killed process leaves one behind."""
_WAITS_FOR_READERS = (0.01, 0.05, 0.2, 0.5) if sys.platform == "win32" else ()


def hold_open(path: Path) -> int:
    """A descriptor for reading, which goes on working if the file is deleted or renamed."""
    if sys.platform == "win32":
        from togi.host.windows import open_shared

        return open_shared(path, appending=False)
    return os.open(path, os.O_RDONLY)


def open_appending(path: Path) -> BinaryIO:
    """For reading too. Each write goes to the end, and is not interleaved with another process's."""
    if sys.platform == "win32":
        from togi.host.windows import open_shared

        return os.fdopen(open_shared(path, appending=True), "r+b", buffering=0)
    return path.open("a+b", buffering=0)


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
        _rename(partial, path)
    except BaseException:
        with suppress(OSError):
            partial.unlink()
        raise


def _rename(partial: Path, path: Path) -> None:
    """Windows refuses while either file is open, as it is for a moment in a reader or a virus scanner."""
    for seconds in _WAITS_FOR_READERS:
        with suppress(PermissionError):
            partial.replace(path)
            return
        time.sleep(seconds)
    partial.replace(path)
