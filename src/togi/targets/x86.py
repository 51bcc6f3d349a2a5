"""The x86-64 family."""

import numpy as np

from togi.targets.dots import DotProduct
from togi.targets.target import Core, System, Target

_V1 = frozenset({"sse2"})
_V2 = _V1 | {"sse3", "ssse3", "sse4.1", "sse4.2", "popcnt"}
_V3 = _V2 | {"avx", "avx2", "fma", "f16c", "bmi", "bmi2", "lzcnt", "movbe"}
_V4 = _V3 | {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"}
LEVELS = {"x86-64": _V1, "x86-64-v2": _V2, "x86-64-v3": _V3, "x86-64-v4": _V4}

AVX512_PARTS = _V4 - _V3
_LADDER = ("sse2", "sse3", "ssse3", "sse4.1", "sse4.2", "avx", "avx2")
_AVX = frozenset(_LADDER[:-1])
FEATURES = {
    **{feature: frozenset(_LADDER[: n + 1]) for n, feature in enumerate(_LADDER)},
    "fma": _AVX | {"fma"},
    "avxvnni": _AVX | {"avx2", "avxvnni"},
    **{feature: _AVX | {"avx2", "fma", "f16c", "avx512f", "avx512cd", feature} for feature in AVX512_PARTS},
    "avx512vnni": _V4 | {"avx512vnni"},
    "f16c": _AVX | {"f16c"},
    **{feature: frozenset({feature}) for feature in ("popcnt", "bmi", "bmi2", "lzcnt", "movbe")},
}
"""Each feature with all that it implies."""

_USEFUL_ALONE = (*_LADDER, "fma", "avxvnni", "avx512vnni")

_TRIPLES = {
    "linux": "x86_64-unknown-linux-gnu",
    "windows": "x86_64-pc-windows-gnu",
    "macos": "x86_64-apple-macosx11.0",
    "none": "x86_64-unknown-none-elf",
}


def x86_target(name: str, available: frozenset[str], core: Core, system: System = "linux") -> Target:
    """LLVM turns on whatever a feature implies, so one is safe to use only if all that is `available` too."""
    choices = (*LEVELS.values(), *(FEATURES[feature] for feature in _USEFUL_ALONE))
    features = _V1.union(*(choice for choice in choices if choice <= available))
    return Target(
        name=name,
        architecture="x86_64",
        system=system,
        triple=_TRIPLES[system],
        cpu="x86-64",
        abi="",
        features=features,
        word_bytes=8,
        atomics=system != "none",
        has_fpu=True,
        has_double_fpu=True,
        integer_registers=15,
        vector_bytes=64 if features >= _V4 else 32 if "avx2" in features else 16,
        float_vector_bytes=32 if "avx" in features and "avx2" not in features else None,
        vector_registers=32 if features >= _V4 else 16,
        fused_multiply_add="fma" in features,
        broadcasts_from_memory="avx" in features,
        masked_memory=features >= _V4,
        rounds_floats="sse4.1" in features,
        saturates_conversions=False,
        ignores_nan=False,
        dot_products=_dot_products(features),
        core=core,
        packs_integers="sse4.1" in features and not features >= _V4,
    )


def _dot_products(features: frozenset[str]) -> tuple[DotProduct, ...]:
    """`pmaddubsw` is not among them: it saturates."""
    unsigned, signed, wide = np.dtype(np.uint8), np.dtype(np.int8), np.dtype(np.int16)
    bits = 512 if features >= _V4 else 256 if "avx2" in features else 128
    if ("avx512vnni" if bits == 512 else "avxvnni") in features:
        return (
            DotProduct(f"llvm.x86.avx512.vpdpbusd.{bits}", unsigned, signed, accumulates=True),
            DotProduct(f"llvm.x86.avx512.vpdpwssd.{bits}", wide, wide, accumulates=True),
        )
    name = {512: "avx512.pmaddw.d.512", 256: "avx2.pmadd.wd", 128: "sse2.pmadd.wd"}[bits]
    return (DotProduct(f"llvm.x86.{name}", wide, wide, accumulates=False),)
