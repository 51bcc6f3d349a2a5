"""Chooses the user's files in which a module's C functions are found, and checks them against the target."""

from collections.abc import Iterable
from pathlib import Path

from togi.binaries import Binary
from togi.errors import ModelError, TargetError
from togi.targets import Target, resolve_target
from togi.tensor import CFunction

_FORMATS = {"linux": "ELF", "none": "ELF", "macos": "Mach-O", "windows": "COFF"}
_PER_TARGET = "List files for each target, as in files={'x86-64': 'a.o', 'aarch64': 'b.o'}."


def binaries_for(functions: Iterable[CFunction], target: Target, in_process: bool) -> tuple[Binary, ...]:
    """`in_process`, togi links the objects itself, and takes them as ELF on every system."""
    binaries: dict[Binary, None] = {}
    owners: dict[str, Binary] = {}
    for function in dict.fromkeys(functions):
        own = [Binary.read(path) for path in _paths(function, target, in_process)]
        parts = [part for binary in own for part in binary.parts]
        for part in parts:
            _check_machine(part, target, in_process)
        symbol = function.symbol
        if (owner := next((part for part in parts if symbol in part.summary.defined), None)) is None:
            raise ModelError(
                f"There is no function {symbol} in {', '.join(repr(binary.name) for binary in own)}. "
                'It must not be static or hidden in a shared library, and in C++ it needs extern "C".'
            )
        if owners.setdefault(symbol, owner).content != owner.content:
            raise ModelError(f"Both '{owners[symbol].name}' and '{owner.name}' define {symbol}. Rename one.")
        binaries |= dict.fromkeys(b for b in own if all(b.content != known.content for known in binaries))
    return tuple(binaries)


def _paths(function: CFunction, target: Target, in_process: bool) -> tuple[Path, ...]:
    """Those for the CPU with the most features among those whose code `target` can run."""
    serving = []
    for name, paths in function.files:
        if name is None:
            return paths
        named = resolve_target(name)
        own = (named.triple, named.abi) == (target.triple, target.abi)
        # Those for Linux are ELF, which is what togi links under the other systems too.
        borrowed = (named.architecture, named.system) == (target.architecture, "linux")
        suits = borrowed or (own and target.system != "windows") if in_process else own
        if suits and named.features <= target.features:
            serving.append((own, len(named.features), paths))
    if not serving:
        raise TargetError(
            f"The C function {function.symbol} has no files for {target.name}, only for "
            f"{', '.join(str(name) for name, _ in function.files)}. Build it for that target, and add it to "
            "the operator's `files`."
        )
    return max(serving)[2]


def _check_machine(part: Binary, target: Target, in_process: bool) -> None:
    found = part.summary
    wanted = "ELF" if in_process and not found.is_shared else _FORMATS[target.system]
    if (found.format, found.architecture) == (wanted, target.architecture):
        return
    needs_loader = in_process and found.architecture == target.architecture and not found.is_shared
    remedy = "Build it for Linux" if target.system == "windows" else "Make it a shared library"
    advice = f"{remedy}." if needs_loader else _PER_TARGET
    raise TargetError(
        f"'{part.name}' is {found.format} code for {found.architecture}, but the target {target.name} needs "
        f"{wanted} code for {target.architecture}. {advice}"
    )
