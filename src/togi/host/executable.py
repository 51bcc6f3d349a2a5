"""Memory that holds machine code. It is never writable and executable at once."""

import ctypes
import mmap
import os
import sys
import weakref

from togi.errors import TargetError
from togi.host.pages import map_private


class ExecutableMemory:
    """A read-only, executable copy of `code` at the page-aligned `address`, for as long as this lives.

    Whole pages of code may be followed by `data_bytes` of zeros, which stay writable.
    """

    def __init__(self, code: bytes, data_bytes: int = 0) -> None:
        assert not (data_bytes and len(code) % mmap.PAGESIZE)
        size = max(len(code), 1)
        self._pages = _Pages(size + data_bytes)
        self.address = self._pages.address
        ctypes.memmove(self.address, code, len(code))
        try:
            self._pages.make_executable(size)
        except OSError as error:
            raise TargetError(
                f"this system does not let the process run generated code ({error.strerror}). "
                "Allow it in the security policy: SELinux's execmem, systemd's MemoryDenyWriteExecute, "
                "macOS's hardened runtime, Windows's Arbitrary Code Guard, or the sandbox's equivalent."
            ) from error


if sys.platform == "win32":
    from togi.host.windows import checked, kernel32

    _MEM_COMMIT_AND_RESERVE, _MEM_RELEASE = 0x3000, 0x8000
    _PAGE_READWRITE, _PAGE_EXECUTE_READ = 0x04, 0x20

    class _Pages:
        def __init__(self, size: int) -> None:
            self.address: int = kernel32.VirtualAlloc(None, size, _MEM_COMMIT_AND_RESERVE, _PAGE_READWRITE)
            if not self.address:
                raise MemoryError(f"cannot allocate {size:,} bytes")
            # Not at exit: a worker thread may still be inside the code.
            weakref.finalize(self, kernel32.VirtualFree, self.address, 0, _MEM_RELEASE).atexit = False

        def make_executable(self, size: int) -> None:
            previous = ctypes.byref(ctypes.c_uint32())
            checked(kernel32.VirtualProtect(self.address, size, _PAGE_EXECUTE_READ, previous))
            kernel32.FlushInstructionCache(kernel32.GetCurrentProcess(), self.address, size)

else:
    _mprotect = ctypes.CDLL(None, use_errno=True).mprotect
    _mprotect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int

    class _Pages:
        def __init__(self, size: int) -> None:
            self._mapping = map_private(size)
            self.address = ctypes.addressof(ctypes.c_char.from_buffer(self._mapping))

        def make_executable(self, size: int) -> None:
            if _mprotect(self.address, size, mmap.PROT_READ | mmap.PROT_EXEC):
                code = ctypes.get_errno()
                raise OSError(code, os.strerror(code))
            # Arm cores fetch code through a cache that does not see stores. Linux flushes it by itself when
            # a page first becomes executable, and macOS leaves that to the program.
            if sys.platform == "darwin":
                flush = ctypes.CDLL(None).sys_icache_invalidate
                flush(ctypes.c_void_p(self.address), ctypes.c_size_t(size))
