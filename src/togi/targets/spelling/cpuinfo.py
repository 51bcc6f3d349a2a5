"""Spells the CPU that a saved /proc/cpuinfo describes. It goes by lists of features, never by names."""

import re
from collections import defaultdict
from pathlib import Path

from togi.errors import TargetError
from togi.targets import aarch64, riscv, x86
from togi.targets.spelling.riscv import ISA, extensions
from togi.targets.target import Core

_MOST_CHARACTERS = 16 << 20
_FIELD = re.compile(r"^[ \t]*(flags|features|isa|mvendorid|marchid)[ \t]*:(.*)", re.MULTILINE)
_LLVM_NAMES = {
    "pni": "sse3", "sse4_1": "sse4.1", "sse4_2": "sse4.2", "bmi1": "bmi", "abm": "lzcnt",
    "avx_vnni": "avxvnni", "avx512_vnni": "avx512vnni", "asimddp": "dotprod",
}  # fmt: skip
_THEAD, _ITS_CORES_WITH_DRAFT_VECTORS = "0x5b7", "0x0"


def spell_cpuinfo(path: Path) -> str:
    """Where cores differ, only what all of them have counts."""
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(_MOST_CHARACTERS).lower()
    except OSError as error:
        raise TargetError(f"the file cannot be read ({error.strerror})") from None
    fields = defaultdict(list)
    for name, value in _FIELD.findall(text):
        fields[name].append(value.strip())
    if matches := [match for isa in fields["isa"] if (match := ISA.fullmatch(isa))]:
        draft = _THEAD in fields["mvendorid"] and _ITS_CORES_WITH_DRAFT_VECTORS in fields["marchid"]
        return _riscv(matches, draft)
    lists = [{_LLVM_NAMES.get(x, x) for x in line.split()} for line in fields["flags"] + fields["features"]]
    features = frozenset(set.intersection(*lists) if lists else ())
    if "fpu" in features or "sse2" in features:
        return _x86(features)
    if "asimd" in features:
        return "+".join(["aarch64", *sorted(features & aarch64.EXTENSIONS)])
    if "thumb" in features:
        return _arm(features)
    raise TargetError(
        "the file lists no CPU's features. Save the machine's whole /proc/cpuinfo, as plain UTF-8 text"
    )


def _x86(features: frozenset[str]) -> str:
    if "lm" not in features:
        raise TargetError("the CPU's flags lack 'lm', so it is 32-bit, and togi generates no 32-bit x86 code")
    usable = x86.x86_target("", features, Core()).features
    level = [name for name, needed in x86.LEVELS.items() if needed <= usable][-1]
    return "+".join([level, *sorted(usable - x86.LEVELS[level])])


def _arm(features: frozenset[str]) -> str:
    """The line "CPU architecture" is no help: it says 7 on an Armv6 Raspberry Pi."""
    if "vfpv3" not in features:
        if "vfp" not in features:
            raise TargetError("the Arm CPU has no FPU, and togi's Linux code for it needs one")
        return "armv6"
    fpu = "neon-vfpv4" if features >= {"neon", "vfpv4"} else "neon" if "neon" in features else "vfpv3-d16"
    return f"armv7+{fpu}{'+idiv' if 'idiva' in features else ''}"


def _riscv(isas: list[re.Match[str]], has_draft_vectors: bool) -> str:
    features = set.intersection(*(extensions(isa[2]) for isa in isas)) & riscv.EXTENSIONS
    # Kernels that know RVV 1.0 all list longer extensions too. A bare v comes from a vendor's, for the draft.
    if has_draft_vectors or not all("_z" in isa[2] for isa in isas):
        features.discard("v")
    letters = "".join(letter for letter in "mafdcv" if letter in features)
    return "_".join([f"rv{isas[0][1]}i{letters}", *sorted(features - set(letters))])
