"""Calls into generated code, and out of it.

On x86-64 that code follows the System V convention under every system, so a `.togi` file runs on all of them.
Windows has a convention of its own, and a call between the two goes through a few instructions that adapt it.
On AArch64 the systems agree.

System V code may keep values just below the stack pointer. Windows writes there only to deliver an exception,
which generated code does not raise, or for a debugger.
"""

import ctypes
import struct
import sys
from functools import cache
from typing import Any

from togi.host.cpu import architecture
from togi.host.executable import ExecutableMemory

_MOST_PARAMETERS = 4
_KEPT_VECTORS = range(6, 16)  # Windows expects them back, as it does rdi and rsi
_LOAD, _STORE = 0x10, 0x11


def needs_adaptors() -> bool:
    return sys.platform == "win32" and architecture() == "x86_64"


def generated_function(address: int, result: Any, *parameters: Any) -> Any:
    """A function of generated code, which takes integers and pointers, as one that Python can call."""
    assert len(parameters) <= _MOST_PARAMETERS
    signature = ctypes.CFUNCTYPE(result, *parameters)
    if not needs_adaptors():
        return signature(address)
    adaptor = ExecutableMemory(windows_to_system_v(address))
    function: Any = signature(adaptor.address)
    function.adaptor = adaptor  # which keeps it mapped
    return function


def for_generated_code(address: int) -> int:
    """Where generated code calls a function of the system's. Its parameters are all words, or all floats."""
    return _outward_adaptor(address).address if needs_adaptors() else address


def yield_function() -> int:
    """The address of the system's function that gives the core to another thread."""
    if sys.platform == "win32":
        function = ctypes.WinDLL("kernel32").SwitchToThread
    else:
        function = ctypes.CDLL(None).sched_yield
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def yield_for_generated_code() -> int:
    return for_generated_code(yield_function())


def windows_to_system_v(callee: int) -> bytes:
    entry = bytes.fromhex(
        "57 56"  # push rdi; push rsi
        "48 81 ec a8 00 00 00"  # sub rsp, 168: ten vectors, and 8 bytes that align the stack
        "48 89 cf"  # mov rdi, rcx
        "48 89 d6"  # mov rsi, rdx
        "4c 89 c2"  # mov rdx, r8
        "4c 89 c9"  # mov rcx, r9
    )
    leaving = bytes.fromhex(
        "48 81 c4 a8 00 00 00"  # add rsp, 168
        "5e 5f"  # pop rsi; pop rdi
        "c3"  # ret
    )
    return entry + _move_vectors(_STORE) + _call(callee) + _move_vectors(_LOAD) + leaving


def system_v_to_windows(callee: int) -> bytes:
    entry = bytes.fromhex(
        "49 89 c9"  # mov r9, rcx
        "49 89 d0"  # mov r8, rdx
        "48 89 f2"  # mov rdx, rsi
        "48 89 f9"  # mov rcx, rdi
        "48 83 ec 28"  # sub rsp, 40: four words that are the callee's to use, and one that aligns the stack
    )
    return entry + _call(callee) + bytes.fromhex("48 83 c4 28 c3")  # add rsp, 40; ret


@cache
def _outward_adaptor(address: int) -> ExecutableMemory:
    return ExecutableMemory(system_v_to_windows(address))


def _call(address: int) -> bytes:
    return b"\x48\xb8" + struct.pack("<Q", address) + b"\xff\xd0"  # mov rax, address; call rax


def _move_vectors(direction: int) -> bytes:
    """A `movups` between each register and its place on the stack."""
    return b"".join(
        b"\x44" * (number >= 8)
        + struct.pack("<4BI", 0x0F, direction, 0x84 | number % 8 << 3, 0x24, 16 * place)
        for place, number in enumerate(_KEPT_VECTORS)
    )
