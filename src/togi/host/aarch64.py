"""Asks the operating system about an AArch64 CPU, whose own registers are closed to programs."""

import ctypes
import sys

_BASELINE = frozenset({"fp-armv8", "neon"})

_AT_HWCAP, _AT_HWCAP2 = 16, 26
_LINUX_BITS = {"dotprod": (_AT_HWCAP, 20), "i8mm": (_AT_HWCAP2, 13)}
_MACOS_NAMES = {"dotprod": "hw.optional.arm.FEAT_DotProd", "i8mm": "hw.optional.arm.FEAT_I8MM"}


def features() -> frozenset[str]:
    if sys.platform == "linux":
        # Under an emulator this describes the emulated CPU, which /proc/cpuinfo may not.
        capabilities = ctypes.CFUNCTYPE(ctypes.c_ulong, ctypes.c_ulong)(("getauxval", ctypes.CDLL(None)))
        return _BASELINE | {
            name for name, (word, bit) in _LINUX_BITS.items() if capabilities(word) >> bit & 1
        }
    return _BASELINE | {name for name, setting in _MACOS_NAMES.items() if any(_macos_setting(setting))}


def brand() -> str:
    return _macos_setting("machdep.cpu.brand_string").partition(b"\0")[0].decode(errors="replace")


def data_cache_sizes() -> dict[int, int]:
    """Bytes by cache level. Linux has files for them."""
    first, second, sharers = (
        int.from_bytes(_macos_setting(f"hw.perflevel0.{name}"), "little")
        for name in ("l1dcachesize", "l2cachesize", "cpusperl2")
    )
    return {1: first, 2: second // max(sharers, 1)}


def _macos_setting(name: str) -> bytes:
    """Empty for one that is absent, and on any other system."""
    value, size = ctypes.create_string_buffer(256), ctypes.c_size_t(256)
    failed = sys.platform != "darwin" or ctypes.CDLL(None).sysctlbyname(
        name.encode(), value, ctypes.byref(size), None, ctypes.c_size_t(0)
    )
    return b"" if failed else value.raw[: size.value]
