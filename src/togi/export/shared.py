"""Links a library's objects into a shared library."""

import tempfile
from pathlib import Path

from togi.export.library import Library
from togi.export.toolchain import Toolchain

SUFFIXES = {"linux": ".so", "macos": ".dylib", "windows": ".dll"}


def link_shared(library: Library, toolchain: Toolchain, file_name: str) -> bytes:
    """On Linux it names no C library, so that it loads beside glibc and musl alike."""
    system = library.lineup.baseline.system
    flags = {
        "linux": ("-nostdlib", "-Xlinker", f"-soname={file_name}"),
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
        toolchain.link(files, folder / file_name, ("-shared", *flags[system]))
        return (folder / file_name).read_bytes()


def _exports(library: Library) -> str:
    """Left to itself, a linker for Windows exports every symbol, and those of its C library too."""
    return "\n".join(["EXPORTS", *library.interface.symbols, f"{library.prefix}_metadata DATA", ""])
