"""The x86-64 family."""

import numpy as np

from togi.targets.target import Core, DotProduct, System, Target

_V1 = frozenset({"sse2"})
_V2 = _V1 | {"sse3", "ssse3", "sse4.1", "sse4.2", "popcnt"}
_V3 = _V2 | {"avx", "avx2", "fma", "f16c", "bmi", "bmi2", "lzcnt", "movbe"}
_V4 = _V3 | {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"}
LEVELS = {"x86-64": _V1, "x86-64-v2": _V2, "x86-64-v3": _V3, "x86-64-v4": _V4}

_EXTENSIONS = {"avxvnni": _V3, "avx512vnni": _V4}
"""Features outside the levels, each with the level that it needs."""

_TRIPLES = {
    "linux": "x86_64-unknown-linux-gnu",
    "windows": "x86_64-pc-windows-gnu",
    "macos": "x86_64-apple-macosx11.0",
    "none": "x86_64-unknown-none-elf",
}


def x86_target(name: str, available: frozenset[str], core: Core, system: System = "linux") -> Target:
    """The target that uses the highest level whose features are all `available`.

    LLVM turns on whatever a feature implies, so a feature from an incomplete level is not safe to use.
    """
    level = max((level for level in LEVELS.values() if level <= available), key=len, default=_V1)
    extensions = {
        feature for feature, needs in _EXTENSIONS.items() if feature in available and needs <= level
    }
    return Target(
        name=name,
        architecture="x86_64",
        system=system,
        triple=_TRIPLES[system],
        cpu="x86-64",
        abi="",
        features=level | extensions,
        word_bytes=8,
        atomics=system != "none",
        has_fpu=True,
        integer_registers=15,
        vector_bytes=64 if level >= _V4 else 32 if level >= _V3 else 16,
        vector_registers=32 if level >= _V4 else 16,
        fused_multiply_add=level >= _V3,
        broadcasts_from_memory=level >= _V3,
        masked_memory=level >= _V4,
        rounds_floats=level >= _V2,
        dot_products=_dot_products(level, extensions),
        core=core,
    )


def _dot_products(level: frozenset[str], extensions: set[str]) -> tuple[DotProduct, ...]:
    """`pmaddubsw` is not among them: it saturates."""
    unsigned, signed, wide = np.dtype(np.uint8), np.dtype(np.int8), np.dtype(np.int16)
    if ("avx512vnni" if level >= _V4 else "avxvnni") in extensions:
        bits = 512 if level >= _V4 else 256
        return (
            DotProduct(f"llvm.x86.avx512.vpdpbusd.{bits}", unsigned, signed, accumulates=True),
            DotProduct(f"llvm.x86.avx512.vpdpwssd.{bits}", wide, wide, accumulates=True),
        )
    name = "avx512.pmaddw.d.512" if level >= _V4 else "avx2.pmadd.wd" if level >= _V3 else "sse2.pmadd.wd"
    return (DotProduct(f"llvm.x86.{name}", wide, wide, accumulates=False),)
