"""64-bit Arm as GCC and Clang spell it."""

import re

from togi.errors import TargetError
from togi.targets import aarch64
from togi.targets.spelling.suggestion import unknown
from togi.targets.spelling.words import Words
from togi.targets.target import Core, Target

VERSION = re.compile(r"armv([89])(?:\.(\d))?-?a")

_UNUSED = {
    "simd", "neon", "fp", "crc", "crypto", "aes", "sha2", "sha3", "sm4", "lse", "rdma", "rcpc", "ras", "fp16",
    "fp16fml", "bf16", "sve", "sve2", "sme", "ssbs", "sb", "pauth", "memtag", "rng", "profile", "flagm",
}  # fmt: skip


def target(name: str, version: str, words: Words) -> Target:
    """Armv8.4 made dotprod mandatory and Armv8.6 i8mm. Armv9.0 is Armv8.5."""
    match = VERSION.fullmatch(version)
    minor = 5 * (int(match[1]) - 8) + int(match[2] or 0) if match else 0
    features = frozenset(feature for feature, since in (("dotprod", 4), ("i8mm", 6)) if minor >= since)
    return with_modifiers(name, features, aarch64.CORE, words)


def with_modifiers(name: str, features: frozenset[str], core: Core, words: Words) -> Target:
    for modifier in words.modifiers:
        extension = modifier.removeprefix("no")
        if extension not in aarch64.EXTENSIONS | _UNUSED:
            raise unknown("AArch64 extension", extension, aarch64.EXTENSIONS | _UNUSED)
        if modifier in ("nosimd", "noneon", "nofp"):
            raise TargetError("togi's AArch64 code always uses NEON")
        features = features | {extension} if modifier == extension else features - {extension}
    if words.abi not in ("", "lp64"):
        raise TargetError(f"togi's AArch64 code has the ABI lp64, not {words.abi}")
    return aarch64.aarch64_target(name, features, core, words.system or "linux")
