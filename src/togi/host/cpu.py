"""Facts about this CPU."""

import platform
import sys
from functools import cache
from pathlib import Path
from typing import Literal

from togi.host import aarch64, x86

_ARCHITECTURE_ALIASES = {"amd64": "x86_64", "arm64": "aarch64"}
_READERS = {"x86_64": x86, "aarch64": aarch64}
_NARROW_ARCHITECTURES = {"x86_64": "i386", "aarch64": "arm"}
_DEFAULT_CACHE_SIZES = {1: 32 << 10, 2: 256 << 10}  # few CPUs that run Python have less
_LINUX_CACHES = Path("/sys/devices/system/cpu/cpu0/cache")


@cache
def architecture() -> str:
    """That of this process, as an LLVM triple spells it: a 64-bit system can run a 32-bit Python."""
    if sys.platform == "win32":  # `platform` asks the system, under which an x86-64 Python may be emulated
        return "i386" if sys.maxsize < 2**32 else "aarch64" if "(ARM64)" in sys.version else "x86_64"
    machine = platform.machine().lower()
    machine = _ARCHITECTURE_ALIASES.get(machine, machine)
    return machine if sys.maxsize > 2**32 else _NARROW_ARCHITECTURES.get(machine, machine)


def system() -> Literal["linux", "windows", "macos"]:
    """Other Unix systems count as Linux, whose calling convention they share."""
    return "windows" if sys.platform == "win32" else "macos" if sys.platform == "darwin" else "linux"


@cache
def cpu_features() -> frozenset[str]:
    """The features that both the CPU and the operating system support, by their LLVM names."""
    reader = _READERS.get(architecture())
    return frozenset(reader.features() if reader else ())


@cache
def cpu_name() -> str:
    """For people to read. It says nothing reliable about features."""
    reader = _READERS.get(architecture())
    return (reader.brand() if reader else platform.processor()) or architecture()


@cache
def cache_sizes() -> tuple[int, int]:
    """The bytes in one core's level 1 data cache and in its level 2 cache."""
    # Linux's answer comes first because, on a CPU with two kinds of core, CPUID's varies from run to run.
    reader = _READERS.get(architecture())
    reported = _linux_cache_sizes() or (reader.data_cache_sizes() if reader else {})
    level1, level2 = (reported.get(level) or _DEFAULT_CACHE_SIZES[level] for level in (1, 2))
    return level1, level2


def integer_multipliers() -> int:
    """How many vectors of integers a core multiplies at once, as far as that is known."""
    return x86.integer_multipliers() if architecture() == "x86_64" else 1


def _linux_cache_sizes() -> dict[int, int]:
    try:
        return {
            int((index / "level").read_text()): int((index / "size").read_text().rstrip("K\n")) << 10
            for index in _LINUX_CACHES.glob("index*")
            if (index / "type").read_text().strip() != "Instruction"
        }
    except (OSError, ValueError):
        return {}
