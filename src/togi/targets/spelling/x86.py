"""x86-64 as GCC, Clang and Microsoft's compiler spell it."""

from togi.errors import TargetError
from togi.targets import x86
from togi.targets.spelling.catalogue import key
from togi.targets.spelling.suggestion import unknown
from togi.targets.spelling.words import Words
from togi.targets.target import Core, Target

MICROSOFT_LEVELS = {
    "/arch:sse2": "x86-64",
    "/arch:sse4.2": "x86-64+sse4.2",
    "/arch:avx": "x86-64+avx",
    "/arch:avx2": "x86-64-v3",
    "/arch:avx512": "x86-64-v4",
}

_UNUSED = "sse mmx fxsr cx16 sahf crc32 sse4a fma4 xop aes pclmul sha adx rdrnd rdseed xsave gfni vaes"
_UNUSED_AVX512 = "avx512vbmi avx512vbmi2 avx512ifma avx512bitalg avx512vpopcntdq avx512bf16 avx512fp16"
_EXTENSIONS = {
    **{name: frozenset[str]() for name in f"{_UNUSED} {_UNUSED_AVX512}".split()},
    **x86.FEATURES,
    "sse4": x86.FEATURES["sse4.2"],
    "bmi1": x86.FEATURES["bmi"],
    # Of AVX-512 togi uses the whole of level 4 or nothing, and every CPU with a part has level 3.
    **{part: x86.LEVELS["x86-64-v3"] | x86.FEATURES[part] for part in x86.AVX512_PARTS},
    "avx512": x86.LEVELS["x86-64-v4"],
}
_NAMES = {key(name): name for name in _EXTENSIONS}
EXTENSION_NAMES = tuple(x86.FEATURES)


def is_extension(word: str) -> bool:
    return key(word) in _NAMES


def target(name: str, level: str, words: Words) -> Target:
    return with_modifiers(name, x86.LEVELS[level], Core(), words)


def with_modifiers(name: str, features: frozenset[str], core: Core, words: Words) -> Target:
    if words.abi:
        raise TargetError(f"x86-64 code has the ABI of its system, not {words.abi}")
    for modifier in words.modifiers:
        if modifier in ("32", "x32"):
            raise TargetError("togi generates no 32-bit x86 code")
        extension = _NAMES.get(key(modifier.removeprefix("no")))
        if extension is None:
            raise unknown("x86 extension", modifier.removeprefix("no"), _EXTENSIONS)
        if not modifier.startswith("no"):
            features |= _EXTENSIONS[extension]
        elif extension in ("sse", "sse2"):
            raise TargetError("togi's x86-64 code always uses SSE2")
        else:
            # What depends on it is then incomplete, and goes unused.
            features -= {{"sse4": "sse4.1", "bmi1": "bmi", "avx512": "avx512f"}.get(extension, extension)}
    return x86.x86_target(name, features, core, words.system or "linux")
