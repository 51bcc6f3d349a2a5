"""Sorts what was typed into the processor, its extensions, the system and the ABI."""

import re
from dataclasses import dataclass, field

from togi.errors import TargetError
from togi.targets.spelling.catalogue import is_listed
from togi.targets.target import System

_SYSTEMS: dict[str, System] = {
    "linux": "linux",
    **dict.fromkeys(("windows", "win", "mingw"), "windows"),
    **dict.fromkeys(("macos", "macosx", "darwin", "osx"), "macos"),
    **dict.fromkeys(("none", "elf", "freestanding", "baremetal", "bare-metal"), "none"),
}
_VENDOR = r"-(unknown|pc|apple|w64|poky\w*|oe\w*|buildroot|alpine|redhat|suse|openwrt|conda|none(?=-linux))"
_TRIPLE = re.compile(
    rf"(?:(?P<processor>.+?)(?:{_VENDOR})?-)?(?P<system>{'|'.join(_SYSTEMS)})[\d.]*"
    r"(-(gnu|musl|uclibc|msvc|elf)?(?P<eabi>eabi(hf)?)?[\d.]*)?"
)
_OPTION = re.compile(r"(?:--?m?|/)?(arch|cpu|target-cpu|target|fpu|float-abi|abi)[=:](.+)")
# Flags that come along when a line is copied from a build, and say nothing of what the CPU can do.
_IRRELEVANT = re.compile(
    r"-m(tune|cmodel|code-model|fpmath|branch-protection)=.*|-m(64|thumb|thumb-interwork|arm|little-endian)"
    r"|[-/]o[0-3sgzx]?|-[fwdg].*|-pipe|--(sysroot|specs)=.*"
)
_SEPARATE_VALUE = re.compile(r"(?<!\S)(--?(?:target|arch))\s+")
_PASSED_ON = re.compile(r"--copt=|-c\s*(?=target-cpu)")  # by Bazel and by Cargo
_LONGEST_NAME = 6


@dataclass
class Words:
    """Everything is in lower case."""

    triple: str = ""
    """The processor as a triple names it, which `names` and then `architecture` make more exact."""
    names: list[str] = field(default_factory=list)
    """Of processors and boards, or of extensions that came with no mark."""
    architecture: str = ""
    modifiers: list[str] = field(default_factory=list)
    """Extensions in the order given. Those to leave out start with "no"."""
    system: System | None = None
    fpu: str = ""
    float_abi: str = ""
    abi: str = ""


def sort_words(text: str) -> Words:
    found, triple_abi = Words(), ""
    text = re.sub(r"\s*([=:])\s*", r"\1", text.lower().replace("\N{EN DASH}", "-"))
    text = _SEPARATE_VALUE.sub(r"\1=", _PASSED_ON.sub("", text))
    for word in _joining_names(text.replace('"', " ").replace("'", " ").split()):
        option, value = match.groups() if (match := _OPTION.fullmatch(word)) else ("", word)
        if option in ("fpu", "float-abi", "abi"):
            setattr(found, option.replace("-", "_"), value)
        elif not option and _IRRELEVANT.fullmatch(word):
            continue
        elif not option and word.startswith("-m"):
            found.modifiers.append(word[2:].replace("no-", "no"))
        else:
            if triple := _TRIPLE.fullmatch(value):
                found.system, value = _SYSTEMS[triple["system"]], triple["processor"] or ""
                triple_abi = {"eabi": "softfp", "eabihf": "hard"}.get(triple["eabi"], "")
            name, *modifiers = (value,) if is_listed(value) and value.endswith("+") else value.split("+")
            found.modifiers += filter(None, modifiers)
            if triple and name:
                found.triple = name
            elif option == "arch":
                found.architecture = f"/arch:{name}" if word.startswith(("/", "-arch:")) else name
            elif name:
                found.names.append(name)
    # GCC takes a triple that ends in eabi to mean no FPU at all, unless a flag names one.
    found.float_abi = found.float_abi or ("soft" if triple_abi == "softfp" and not found.fpu else triple_abi)
    if not (found.triple or found.names or found.architecture or found.modifiers):
        raise TargetError("it names no processor")
    return found


def _is_one_name(words: list[str]) -> bool:
    return not any(word.startswith(("-", "+")) for word in words) and is_listed("".join(words))


def _joining_names(words: list[str]) -> list[str]:
    """Joins the words of names such as "Raspberry Pi 4" and "SSE 4.2", preferring the longest."""
    joined = []
    while words:
        runs = range(min(len(words), _LONGEST_NAME), 1, -1)
        length = next((n for n in runs if _is_one_name(words[:n])), 1)
        joined.append("-".join(words[:length]))
        words = words[length:]
    return joined
