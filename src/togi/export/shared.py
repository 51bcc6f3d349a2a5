"""Links a library's objects into a shared library."""

import tempfile
from pathlib import Path

from togi.export.imports import Imports
from togi.export.library import Library
from togi.export.toolchain import Toolchain, find_toolchain

SUFFIXES = {"linux": ".so", "macos": ".dylib", "windows": ".dll"}


def link_shared(library: Library, toolchain: Toolchain, file_name: str) -> bytes:
    """On Linux it names no C library, so that it loads beside glibc and musl alike.

    If the user's objects need one, it is glibc.
    """
    system, imports = library.lineup.baseline.system, library.imports
    if imports.needs_libc:
        toolchain = find_toolchain(library.lineup.baseline, "gnu")
    flags = {
        "linux": (*_linux_flags(imports), "-Xlinker", f"-soname={file_name}"),
        "macos": ("-install_name", f"@rpath/{file_name}"),
        "windows": (),
    }
    with tempfile.TemporaryDirectory(prefix="togi-") as name:
        folder = Path(name)
        for file in library.objects:
            (folder / file.name).write_bytes(file.content)
        files = [folder / file.name for file in library.objects]
        if system == "windows":
            files.append(folder / "exports.def")
            files[-1].write_text(_exports(library))
        for needed, content in imports.libraries.items():
            (folder / needed).write_bytes(content)
        search = [f"-L{folder}"] if imports.libraries else []
        toolchain.link(files, folder / file_name, ("-shared", *search, *flags[system]))
        return (folder / file_name).read_bytes()


def _linux_flags(imports: Imports) -> list[str]:
    flags = [f"-l:{name}" for name in imports.libraries]
    if imports.libraries:
        flags.append("-Wl,-rpath,$ORIGIN")
    if imports.objects:  # Another library's function of the same name must not take the place of the user's.
        flags += ["-Wl,-Bsymbolic", "-Wl,-z,defs"]
    return [*flags, "-lm" if imports.needs_libc else "-nostdlib"]


def _exports(library: Library) -> str:
    """Left to itself, a linker for Windows exports every symbol, and those of its C library too."""
    return "\n".join(["EXPORTS", *library.interface.symbols, f"{library.prefix}_metadata DATA", ""])
