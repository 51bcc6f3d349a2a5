"""Page-aligned memory, straight from the operating system."""

import contextlib
import mmap
import sys

import numpy as np

from togi.specs import Array

_HUGE_PAGE = 2 << 20


def allocate_pages(size: int) -> Array:
    """Returns `size` zeroed bytes that start on a page boundary and become resident when first touched."""
    if size < _HUGE_PAGE:
        return np.frombuffer(map_private(max(size, 1)), np.uint8)[:size]
    mapping = map_private(size + _HUGE_PAGE)
    pages = np.frombuffer(mapping, np.uint8)
    start = -pages.ctypes.data % _HUGE_PAGE
    _prefer_huge_pages(mapping, start, size - size % _HUGE_PAGE)
    return pages[start : start + size]


def map_private(size: int) -> mmap.mmap:
    """An anonymous mapping that a forked child does not share: Python's default is a shared one."""
    try:
        if sys.platform == "win32":
            return mmap.mmap(-1, size)
        return mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
    except (OSError, OverflowError) as error:
        raise MemoryError(f"cannot allocate {size:,} bytes") from error


def _prefer_huge_pages(mapping: mmap.mmap, start: int, length: int) -> None:
    """Only inside the range: a huge page under a partly used tail would be resident as a whole."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):  # a kernel without transparent huge pages
            mapping.madvise(mmap.MADV_NOHUGEPAGE)
            mapping.madvise(mmap.MADV_HUGEPAGE, start, length)
