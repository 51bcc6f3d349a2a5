import ctypes
import errno
import mmap
import os
import sys
from pathlib import Path

import numpy as np
import pytest

from togi.errors import TargetError
from togi.host import ExecutableMemory, allocate_pages, architecture, executable

MEGABYTE = 1 << 20
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="asks Linux about the process's memory")


def permissions(address):
    for line in Path("/proc/self/maps").read_text().splitlines():
        span, allowed = line.split()[:2]
        start, end = (int(bound, 16) for bound in span.split("-"))
        if start <= address < end:
            return allowed
    return None


@pytest.mark.parametrize("size", [0, 1, 4097, 2 * MEGABYTE - 1, 2 * MEGABYTE, 5 * MEGABYTE + 3])
def test_pages_are_zeroed_aligned_and_writable(size):
    pages = allocate_pages(size)
    assert (pages.shape, pages.dtype, pages.flags.writeable) == ((size,), np.uint8, True)
    assert pages.ctypes.data % (2 * MEGABYTE if size >= 2 * MEGABYTE else mmap.PAGESIZE) == 0
    assert not pages.any()


@linux_only
def test_pages_are_private():
    pages = allocate_pages(1)
    assert permissions(pages.ctypes.data) == "rw-p"


@linux_only
def test_the_tail_is_not_rounded_up_to_a_huge_page():
    pages = allocate_pages(3 * MEGABYTE)
    pages[: 2 * MEGABYTE + 1] = 1
    resident = np.zeros(2 * MEGABYTE // mmap.PAGESIZE, np.uint8)
    tail = ctypes.c_void_p(pages.ctypes.data + 2 * MEGABYTE)
    assert ctypes.CDLL(None).mincore(tail, ctypes.c_size_t(MEGABYTE), resident.ctypes) == 0
    assert resident.sum() == 1


def test_an_impossible_size_is_a_memory_error():
    with pytest.raises(MemoryError):
        allocate_pages(1 << 62)


@pytest.mark.skipif(architecture() != "x86_64", reason="the code is for x86-64")
def test_code_runs():
    memory = ExecutableMemory(bytes.fromhex("b8 2a 00 00 00 c3"))  # mov eax, 42; ret
    assert ctypes.CFUNCTYPE(ctypes.c_int)(memory.address)() == 42


@linux_only
def test_code_is_read_only_and_freed_with_its_owner():
    memory = ExecutableMemory(b"code")
    address = memory.address
    assert permissions(address) == "r-xp"
    del memory
    assert permissions(address) != "r-xp"


@linux_only
def test_a_policy_against_generated_code_is_explained(monkeypatch):
    def refuse(*_):
        ctypes.set_errno(errno.EACCES)
        return -1

    monkeypatch.setattr(executable, "_mprotect", refuse)
    with pytest.raises(TargetError, match=f"{os.strerror(errno.EACCES)}.*security policy"):
        ExecutableMemory(b"code")
