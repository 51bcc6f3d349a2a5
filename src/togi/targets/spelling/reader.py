"""Finds the family that a text speaks of, and has that family read the rest."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from togi import host
from togi.errors import TargetError
from togi.targets.spelling import aarch64, arm, catalogue, riscv, x86
from togi.targets.spelling.cpuinfo import spell_cpuinfo
from togi.targets.spelling.suggestion import unknown
from togi.targets.spelling.words import Words, sort_words
from togi.targets.target import Core, Target
from togi.targets.x86 import LEVELS

_FAMILIES = {"x86-64": x86.target, "aarch64": aarch64.target, "arm": arm.target, "riscv": riscv.target}
_PATH = re.compile(r"(?!\s*(-|/arch:))(.*[/\\]|.*cpuinfo|.*\.txt$)", re.IGNORECASE)
_THIRTY_TWO_BIT_X86 = re.compile(r"i[3-6]86|x86|ia32|pentium[234m]?")
_WITH_AND_WITHOUT_AVX = {
    "haswell",
    "broadwell",
    "skylake",
    "kabylake",
    "coffeelake",
    "cometlake",
    "tigerlake",
}


class _Processor(NamedTuple):
    family: str
    version: str
    modifiers: list[str]


def read_target(text: str) -> Target:
    """A name wins over a file of that name in the working folder."""
    try:
        return _spelled(text.strip())
    except TargetError:
        if not (names_file(text) or _PATH.match(text)):
            raise
    return _spelled(spell_cpuinfo(Path(text)))


def names_file(text: str) -> bool:
    return os.path.isfile(text)  # noqa: PTH113 - pathlib raises for text that is too long to be a path


def _spelled(text: str) -> Target:
    words = sort_words(text)
    marked = [word for word in (*words.names, words.architecture) if x86.is_extension(word)]
    words.modifiers[:0] = marked
    names = [name for name in (words.triple, *words.names, words.architecture) if name and name not in marked]
    if names[-1:] == ["native"]:
        return _native(text if words.modifiers or words.system else "native", words)
    if names == ["arm"] and words.system == "linux":
        names = ["armv7"]
    processors = [_processor(name) for name in names or ["x86-64"]]
    if any(p.family == "arm" for p in processors) or words.fpu or words.float_abi:
        processors = list(map(_in_32_bit_mode, processors))
    if len(families := list(dict.fromkeys(processor.family for processor in processors))) > 1:
        raise TargetError(f"it mixes {' and '.join(families)}")
    family, version, modifiers = processors[-1]
    if not version:
        raise TargetError("it does not say which core; add one, as in -mcpu=cortex-m4")
    if family != "arm" and (words.fpu or words.float_abi):
        raise TargetError(f"-mfpu and -mfloat-abi are for 32-bit Arm, not for {family}")
    system = words.system or ("macos" if any(name.startswith("apple") for name in names) else None)
    return _FAMILIES[family](
        text, version, replace(words, modifiers=modifiers + words.modifiers, system=system)
    )


def _processor(name: str) -> _Processor:
    spelling = x86.MICROSOFT_LEVELS.get(name) or catalogue.spelling_of(name) or name.removeprefix("/arch:")
    version, *modifiers = spelling.split("+")
    if version in LEVELS:
        return _Processor("x86-64", version, modifiers)
    if version == "aarch64" or aarch64.VERSION.fullmatch(version):
        return _Processor("aarch64", version, modifiers)
    if version in arm.VERSIONS or version in ("arm", "thumb"):
        return _Processor("arm", version if version in arm.VERSIONS else "", modifiers)
    if riscv.ISA.fullmatch(version):
        return _Processor("riscv", version, modifiers)
    if _THIRTY_TWO_BIT_X86.fullmatch(version):
        raise TargetError("togi generates no 32-bit x86 code; a 64-bit system takes x86-64")
    if catalogue.key(version) in _WITH_AND_WITHOUT_AVX:
        raise TargetError(
            "the Pentiums and Celerons of that generation lack AVX. Use x86-64-v2 for those and x86-64-v3 "
            "for a Core or a Xeon, or pass the machine's saved /proc/cpuinfo"
        )
    known = ("native", "rv64gc", "rv64gcv", "rv32imc", *catalogue.NAMES, *x86.EXTENSION_NAMES)
    raise unknown("processor or board", name, x86.MICROSOFT_LEVELS if name.startswith("/arch:") else known)


def _in_32_bit_mode(processor: _Processor) -> _Processor:
    """A 64-bit Arm core under a 32-bit system, as on many a Raspberry Pi."""
    return _processor("armv7ve") if processor.family == "aarch64" else processor


def _native(name: str, words: Words) -> Target:
    readers = {"x86_64": x86.with_modifiers, "aarch64": aarch64.with_modifiers}
    if host.architecture() not in readers:
        raise TargetError(
            f"togi compiles for itself on x86-64 and AArch64, and this machine is {host.architecture()}. "
            "Name a target, and use `togi export`"
        )
    words = replace(words, system=words.system or host.system())
    core = Core(*host.cache_sizes(), integer_multipliers=host.integer_multipliers())
    return readers[host.architecture()](name, host.cpu_features(), core, words)
