"""RISC-V's ISA strings, such as rv64imafdc_zicsr_zba."""

import re

from togi.errors import TargetError
from togi.targets import riscv
from togi.targets.spelling.suggestion import unknown
from togi.targets.spelling.words import Words
from togi.targets.target import Target

ISA = re.compile(r"(?:rv|riscv)(32|64)([ieg]\w*)")

_VERSION = r"(\d+(?:p\d+)?)?"
# Linux once listed the privilege modes, s and u, among the letters.
_LETTERS = re.compile(rf"(?:(?:[a-rt-wy]|s(?=u|$)){_VERSION})*")
_KNOWN_LETTERS = set("imafdqlcbkjtpvnhsu")
_ABBREVIATIONS = {"g": set("imafd"), "b": {"zba", "zbb", "zbs"}}
_IMPLIED = {"v": set("df"), "d": set("f")}


def extensions(isa: str) -> set[str]:
    """Of an ISA string that has lost its "rv64". Only the ratified vector extension counts as `v`."""
    versions: dict[str, str] = {}
    for part in isa.split("_"):
        letters = match[0] if (match := _LETTERS.match(part)) else ""
        versions |= dict(re.findall(rf"([a-z]){_VERSION}", letters))
        if longer := part[len(letters) :]:
            versions[re.sub(r"\d+p\d+$", "", longer)] = ""
    found = set(versions)
    if "e" in found:
        raise TargetError("togi's RISC-V code needs all 32 registers")
    if strange := sorted(name for name in found if len(name) == 1 and name not in {*_KNOWN_LETTERS, "g"}):
        raise TargetError(f"'{strange[0]}' is no RISC-V extension")
    # T-Head's toolchains write a bare v for the 0.7 draft.
    if versions.get("v", "").startswith("0") or found & {"xtheadvector", "xthead", "xtheadc"}:
        found.discard("v")
    return found.union(*(_ABBREVIATIONS.get(name, ()) for name in found))


def target(name: str, isa: str, words: Words) -> Target:
    match = ISA.fullmatch(isa)
    assert match
    bits, features = int(match[1]), extensions(match[2])
    for modifier in words.modifiers:
        if modifier in riscv.EXTENSIONS:
            features.add(modifier)
        elif (unwanted := modifier.removeprefix("no")) in riscv.EXTENSIONS:
            features -= {unwanted, *(each for each, implied in _IMPLIED.items() if unwanted in implied)}
        elif not re.fullmatch(r"z\w+|(no)?(relax|strict-align|save-restore)", modifier):
            raise unknown("RISC-V extension", modifier, riscv.EXTENSIONS)
    features = features.union(*(_IMPLIED.get(name, ()) for name in features))
    system = words.system or ("linux" if bits == 64 else "none")
    if system != "none" and (system, bits) != ("linux", 64):
        raise TargetError(f"togi has no {system} code for {bits}-bit RISC-V")
    if system == "linux" and not features >= {"m", "a"}:
        raise TargetError("Linux needs the extensions m and a; for bare metal add '-none'")
    base = "lp64" if bits == 64 else "ilp32"
    possible = [base, *(base + width for width in "fd" if width in features)]
    if words.abi and words.abi not in possible:
        raise TargetError(f"the ABI of {isa} is {' or '.join(possible)}, not {words.abi}")
    return riscv.riscv_target(name, bits, frozenset(features), system, words.abi)
