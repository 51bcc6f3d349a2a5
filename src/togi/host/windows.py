"""The functions of Windows that Python does not offer. Other systems cannot import it."""

import ctypes
import msvcrt
import os
import sys
import weakref
from ctypes import c_size_t, c_void_p
from ctypes.wintypes import BOOL, DWORD, HANDLE, LPCWSTR
from pathlib import Path
from typing import Any

assert sys.platform == "win32"

kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
ntdll = ctypes.WinDLL("ntdll")

_READ, _APPEND = 0x8000_0000, 0x4  # GENERIC_READ and FILE_APPEND_DATA
_OPEN_EXISTING, _OPEN_ALWAYS = 3, 4
_SHARE_ALL = 0x7
_INVALID_HANDLE = -1

_SIGNATURES = {
    "AssignProcessToJobObject": (BOOL, HANDLE, HANDLE),
    "CloseHandle": (BOOL, HANDLE),
    "CreateFileW": (ctypes.c_ssize_t, LPCWSTR, DWORD, DWORD, c_void_p, DWORD, DWORD, HANDLE),
    "CreateJobObjectW": (HANDLE, c_void_p, LPCWSTR),
    "CreateTimerQueueTimer": (BOOL, c_void_p, HANDLE, c_void_p, c_void_p, DWORD, DWORD, DWORD),
    "DeleteTimerQueueTimer": (BOOL, HANDLE, HANDLE, HANDLE),
    "FlushInstructionCache": (BOOL, HANDLE, c_void_p, c_size_t),
    "GetCurrentProcess": (HANDLE,),
    "GetProcessAffinityMask": (BOOL, HANDLE, c_void_p, c_void_p),
    "SetInformationJobObject": (BOOL, HANDLE, ctypes.c_int, c_void_p, DWORD),
    "TerminateJobObject": (BOOL, HANDLE, DWORD),
    "VirtualAlloc": (c_void_p, c_void_p, c_size_t, DWORD, DWORD),
    "VirtualFree": (BOOL, c_void_p, c_size_t, DWORD),
    "VirtualProtect": (BOOL, c_void_p, c_size_t, DWORD, c_void_p),
}
for _name, (_result, *_parameters) in _SIGNATURES.items():
    _function = getattr(kernel32, _name)
    _function.restype, _function.argtypes = _result, _parameters
ntdll.NtSuspendProcess.argtypes = ntdll.NtResumeProcess.argtypes = (HANDLE,)


def checked(result: Any) -> Any:
    """Of a function that fails with zero."""
    if not result:
        raise ctypes.WinError(ctypes.get_last_error())
    return result


class Job:
    """A process and those that it starts. They end, at the latest, when this object or its owner does."""

    _EXTENDED_LIMITS, _LIMIT_WORDS, _FLAGS_WORD = 9, 36, 4  # JOBOBJECT_EXTENDED_LIMIT_INFORMATION
    _KILL_ON_CLOSE = 0x2000

    def __init__(self, process: int) -> None:
        self._handle = checked(kernel32.CreateJobObjectW(None, None))
        weakref.finalize(self, kernel32.CloseHandle, self._handle)
        limits = (DWORD * self._LIMIT_WORDS)()
        limits[self._FLAGS_WORD] = self._KILL_ON_CLOSE
        kernel32.SetInformationJobObject(self._handle, self._EXTENDED_LIMITS, limits, ctypes.sizeof(limits))
        kernel32.AssignProcessToJobObject(self._handle, process)  # It fails for one that has ended already.

    def terminate(self) -> None:
        kernel32.TerminateJobObject(self._handle, 1)


def allowed_cores() -> int:
    """A mask covers 64 cores at most, so it counts only if it leaves one of its own out."""
    own, all_cores = c_size_t(), c_size_t()
    kernel32.GetProcessAffinityMask(kernel32.GetCurrentProcess(), ctypes.byref(own), ctypes.byref(all_cores))
    return own.value.bit_count() if 0 < own.value < all_cores.value else os.cpu_count() or 1


def open_shared(path: Path, *, appending: bool) -> int:
    """A descriptor that does not keep others from deleting or renaming the file.

    The C library appends by a seek and then a write, between which another process may come. This leaves it
    to the system, which does both at once.
    """
    access, disposition = (_READ | _APPEND, _OPEN_ALWAYS) if appending else (_READ, _OPEN_EXISTING)
    handle = kernel32.CreateFileW(str(path), access, _SHARE_ALL, None, disposition, 0, None)
    checked(handle != _INVALID_HANDLE)
    return msvcrt.open_osfhandle(handle, os.O_NOINHERIT)
