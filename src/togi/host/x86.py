"""Asks an x86-64 CPU about itself.

The answers come from the CPUID instruction and not from the operating system's files, which under an
emulator describe the machine underneath.
"""

import ctypes
import struct
import sys
from functools import cache
from typing import NamedTuple

from togi.host.executable import ExecutableMemory

RCX_TO_R8, RDI_TO_R8 = bytes.fromhex("49 89 c8"), bytes.fromhex("49 89 f8")
CPUID_AT_R8 = bytes.fromhex(
    "53"  # push rbx
    "41 8b 00"  # mov eax, [r8]
    "41 8b 48 08"  # mov ecx, [r8 + 8]
    "0f a2"  # cpuid
    "41 89 00"  # mov [r8], eax
    "41 89 58 04"  # mov [r8 + 4], ebx
    "41 89 48 08"  # mov [r8 + 8], ecx
    "41 89 50 0c"  # mov [r8 + 12], edx
    "5b"  # pop rbx
    "c3"  # ret
)
XGETBV = bytes.fromhex(
    "31 c9"  # xor ecx, ecx
    "0f 01 d0"  # xgetbv
    "c3"  # ret
)

_EXTENDED = 0x8000_0000
OSXSAVE_BIT = 27
_CLFLUSHOPT_BIT = 23
_ZEN_3_FAMILY = 0x19

# The bits of XCR0 that say which registers the operating system saves on a context switch.
_ALWAYS, _YMM, _ZMM = 0, 0b110, 0b1110_0110

# (leaf, subleaf, register, the saved state that the instructions need): {LLVM's name: bit}
FEATURE_BITS = {
    (1, 0, "edx", _ALWAYS): {"cx8": 8, "cmov": 15, "mmx": 23, "fxsr": 24, "sse": 25, "sse2": 26},
    (1, 0, "ecx", _ALWAYS): {
        "sse3": 0, "ssse3": 9, "cx16": 13, "sse4.1": 19, "sse4.2": 20, "crc32": 20, "movbe": 22, "popcnt": 23,
    },
    (1, 0, "ecx", _YMM): {"fma": 12, "xsave": 26, "avx": 28, "f16c": 29},
    (7, 0, "ebx", _ALWAYS): {"bmi": 3, "bmi2": 8},
    (7, 0, "ebx", _YMM): {"avx2": 5},
    (7, 0, "ebx", _ZMM): {"avx512f": 16, "avx512dq": 17, "avx512cd": 28, "avx512bw": 30, "avx512vl": 31},
    (7, 0, "ecx", _ZMM): {"avx512vbmi": 1, "avx512vbmi2": 6, "avx512vnni": 11},
    (7, 0, "edx", _ZMM): {"avx512fp16": 23},
    (7, 1, "eax", _YMM): {"avxvnni": 4},
    (7, 1, "eax", _ZMM): {"avx512bf16": 5},
    (7, 1, "edx", _YMM): {"avxvnniint8": 4, "avxvnniint16": 10},
    (_EXTENDED + 1, 0, "ecx", _ALWAYS): {"sahf": 0, "lzcnt": 5},
}  # fmt: skip


class _Registers(NamedTuple):
    eax: int = 0
    ebx: int = 0
    ecx: int = 0
    edx: int = 0


def features() -> frozenset[str]:
    saved = _saved_state()
    return frozenset(
        name
        for (leaf, subleaf, register, state), bits in FEATURE_BITS.items()
        for name, bit in bits.items()
        if saved & state == state and getattr(_cpuid(leaf, subleaf), register) >> bit & 1
    )


def brand() -> str:
    text = b"".join(struct.pack("<4I", *_cpuid(_EXTENDED + part)) for part in (2, 3, 4))
    return " ".join(text.partition(b"\0")[0].decode(errors="replace").split())


def integer_multipliers() -> int:
    """AMD's cores have two since Zen 3, and Intel's since Skylake, which also brought CLFLUSHOPT."""
    vendor, signature = _cpuid(0), _cpuid(1).eax
    if struct.pack("<3I", vendor.ebx, vendor.edx, vendor.ecx) == b"GenuineIntel":
        return 2 if "avx2" in features() and _cpuid(7).ebx >> _CLFLUSHOPT_BIT & 1 else 1
    return 2 if (signature >> 8 & 0xF) + (signature >> 20 & 0xFF) >= _ZEN_3_FAMILY else 1


def data_cache_sizes() -> dict[int, int]:
    """Bytes by cache level."""
    sizes = {}
    for leaf in (4, _EXTENDED + 0x1D):  # Intel's and AMD's, which have one layout
        for subleaf in range(8):
            eax, ebx, ecx, _ = _cpuid(leaf, subleaf)
            holds_data, level = eax & 0x1F in (1, 3), eax >> 5 & 7
            if holds_data:
                ways, partitions, line = (ebx >> 22) + 1, (ebx >> 12 & 0x3FF) + 1, (ebx & 0xFFF) + 1
                sizes[level] = ways * partitions * line * (ecx + 1)
    return sizes


@cache
def _cpuid(leaf: int, subleaf: int = 0) -> _Registers:
    """Zeros for a leaf that the CPU lacks, where the instruction would answer with another leaf's data."""
    first_leaf = leaf & _EXTENDED
    if leaf != first_leaf and leaf > _cpuid(first_leaf).eax:
        return _Registers()
    registers = (ctypes.c_uint32 * 4)(leaf, 0, subleaf, 0)
    code = ExecutableMemory((RCX_TO_R8 if sys.platform == "win32" else RDI_TO_R8) + CPUID_AT_R8)
    ctypes.CFUNCTYPE(None, ctypes.c_void_p)(code.address)(registers)
    return _Registers(*registers)


@cache
def _saved_state() -> int:
    if not _cpuid(1).ecx >> OSXSAVE_BIT & 1:  # XGETBV would be an illegal instruction
        return 0
    code = ExecutableMemory(XGETBV)
    return ctypes.CFUNCTYPE(ctypes.c_uint32)(code.address)()
