"""32-bit Arm as GCC and Clang spell it."""

from typing import NamedTuple

from togi.errors import TargetError
from togi.targets import arm
from togi.targets.spelling.suggestion import unknown
from togi.targets.spelling.words import Words
from togi.targets.target import Target


class _Version(NamedTuple):
    in_triple: str
    usual_fpu: str
    """The one that `+fp` and `-mfloat-abi=hard` mean."""
    default_fpu: str = "none"
    features: frozenset[str] = frozenset()
    lacks: frozenset[str] = frozenset()
    """What no core of this version has. LLVM may abort if it is asked for it."""


VERSIONS = {
    "armv6": _Version("armv6kz", "vfpv2", "vfpv2", lacks=frozenset({"hwdiv"})),
    "armv7": _Version("armv7a", "vfpv3-d16", "neon"),
    "armv6-m": _Version("thumbv6m", "none", lacks=frozenset({"dsp", "hwdiv"})),
    "armv7-m": _Version("thumbv7m", "none", lacks=frozenset({"dsp"})),
    "armv7e-m": _Version("thumbv7em", "fpv4-sp-d16", features=frozenset({"dsp"})),
    "armv8-m.base": _Version("thumbv8m.base", "none", lacks=frozenset({"dsp"})),
    "armv8-m.main": _Version("thumbv8m.main", "fpv5-sp-d16"),
    "armv8.1-m.main": _Version("thumbv8.1m.main", "fpv5-sp-d16"),
}

_FPU_MODIFIERS = {
    **{name: name for name in arm.FPUS},
    **{"simd": "neon", "nosimd": "vfpv3-d16", "nofp": "none"},
    **{"fpv5": "fpv5-sp-d16", "fp.dp": "fpv5-d16"},
}
_FEATURE_MODIFIERS = {
    "dsp": {"dsp"},
    "idiv": {"hwdiv", "hwdiv-arm"},
    "mve.fp": {"dsp", "mve.fp"},
    "mve": {"dsp"},  # togi has no use for vectors that cannot hold floats
    **{name: set() for name in ("mp", "sec", "crc", "crypto", "dotprod", "i8mm", "fp16")},
}
_REMOVALS = {
    "nodsp": {"dsp", "mve.fp"},
    "noidiv": _FEATURE_MODIFIERS["idiv"],
    "nomve": {"mve.fp"},
    "nomve.fp": {"mve.fp"},
}


def target(name: str, version_name: str, words: Words) -> Target:
    version = VERSIONS[version_name]
    is_microcontroller = version.in_triple.startswith("thumb")
    system = words.system or ("none" if is_microcontroller else "linux")
    if system != "none" and (is_microcontroller or system != "linux"):
        raise TargetError(f"togi has no {system} code for {version_name}")
    if words.float_abi not in ("", "soft", "softfp", "hard"):
        raise TargetError(f"-mfloat-abi is soft, softfp or hard, not {words.float_abi}")
    if words.abi not in ("", "aapcs", "aapcs-linux"):
        raise TargetError(f"togi's Arm code has the ABI aapcs, not {words.abi}")
    fpu, features = _unit_and_features(version, words)
    if not _can_have(version, fpu, features):
        raise TargetError(f"no {version_name} core has {' with '.join(sorted({fpu, *features} - {'none'}))}")
    if words.float_abi == "soft" or fpu == "none":
        if words.float_abi == "hard":
            raise TargetError("the hard-float ABI needs an FPU, and this core has none")
        fpu, features = "none", features - {"mve.fp"}
    return arm.arm_target(
        name, version.in_triple, features | arm.FPUS[fpu], system, words.float_abi != "softfp"
    )


def _unit_and_features(version: _Version, words: Words) -> tuple[str, frozenset[str]]:
    fpu, features = version.default_fpu, version.features
    if fpu == "none" and words.float_abi in ("softfp", "hard"):
        fpu = version.usual_fpu
    for modifier in words.modifiers:
        if modifier == "fp" or (modifier == "mve.fp" and fpu == "none"):
            fpu = version.usual_fpu
        elif modifier == "nofp.dp":
            fpu = "fpv5-sp-d16" if fpu == "fpv5-d16" else fpu
        elif modifier in _FPU_MODIFIERS:
            fpu = _FPU_MODIFIERS[modifier]
        elif modifier.removeprefix("no") not in _FEATURE_MODIFIERS:
            raise unknown("Arm extension", modifier, ["fp", *_FPU_MODIFIERS, *_FEATURE_MODIFIERS])
        features |= _FEATURE_MODIFIERS.get(modifier, set())
        features -= _REMOVALS.get(modifier, set())
    if words.fpu not in ("", "auto"):
        if words.fpu not in arm.FPUS:
            raise unknown("FPU", words.fpu, arm.FPUS)
        fpu = words.fpu
    return fpu, features


def _can_have(version: _Version, fpu: str, features: frozenset[str]) -> bool:
    if features & version.lacks or ("mve.fp" in features and version.in_triple != "thumbv8.1m.main"):
        return False
    if version.in_triple.startswith("thumb"):
        return fpu == "none" or (version.usual_fpu != "none" and fpu.startswith("fpv"))
    return not fpu.startswith("fpv") and (version.in_triple == "armv7a" or fpu in ("none", "vfp", "vfpv2"))
