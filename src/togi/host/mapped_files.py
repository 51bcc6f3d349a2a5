"""Files as read-only arrays, whose pages need not stay in this process once they have been read."""

import mmap
from pathlib import Path

import numpy as np

from togi.specs import Array


class _FileMapping(mmap.mmap):
    """Unlike other mappings, it loses nothing by giving up its pages."""


def map_file(path: Path) -> Array:
    if path.stat().st_size == 0:  # So is a pipe or a device, which opening might wait for.
        return np.empty(0, np.uint8)
    with path.open("rb") as file:
        return np.frombuffer(_FileMapping(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)


def release_file_pages(view: Array) -> None:
    """Of the whole file that `view` looks into, if it does. They come back when they are read again."""
    owner: object = view
    while owner is not None and not isinstance(owner, _FileMapping):
        owner = owner.obj if isinstance(owner, memoryview) else getattr(owner, "base", None)
    if owner is not None and hasattr(mmap, "MADV_DONTNEED"):
        owner.madvise(mmap.MADV_DONTNEED)
