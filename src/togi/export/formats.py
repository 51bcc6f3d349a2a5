"""The forms that an export can take.

Each function checks the destination and the tools before any time is spent, and returns what writes.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Literal

from togi.errors import TargetError
from togi.export import destination
from togi.export.archive import archive
from togi.export.folder import file_names, folder_files
from togi.export.library import Library
from togi.export.program import link_program
from togi.export.shared import SUFFIXES, link_shared
from togi.export.toolchain import Toolchain, find_toolchain
from togi.targets import Target

Format = Literal["exe", "lib", "shared"]
Writer = Callable[[Library], None]


def _program(prefix: str, baseline: Target, output: Path, source: Path | None) -> Writer:
    destination.check_file(output, source)
    toolchain = _toolchain(baseline)
    return _file(output, lambda library: link_program(library, toolchain, source))


def _static_library(prefix: str, baseline: Target, output: Path, source: Path | None) -> Writer:
    return _folder(
        prefix, output, f"lib{prefix}.a", lambda library: archive(library.objects, baseline.system)
    )


def _shared_library(prefix: str, baseline: Target, output: Path, source: Path | None) -> Writer:
    """A file by itself if `output` is named like one, and otherwise a folder like the static library's."""
    toolchain = _toolchain(baseline)
    if set(output.suffixes).isdisjoint(SUFFIXES.values()):
        name = f"lib{prefix}{SUFFIXES[baseline.system]}"
        return _folder(prefix, output, name, lambda library: link_shared(library, toolchain, name))
    destination.check_file(output, source)
    return _file(output, lambda library: link_shared(library, toolchain, output.name))


def _file(output: Path, binary: Callable[[Library], bytes]) -> Writer:
    def write(library: Library) -> None:
        library.imports.require_no_libraries()
        destination.write_executable(output, binary(library))

    return write


def _folder(prefix: str, output: Path, binary_name: str, binary: Callable[[Library], bytes]) -> Writer:
    destination.check_folder(output, file_names(prefix, binary_name))
    return lambda library: destination.write_folder(
        output, folder_files(library, binary_name, binary(library))
    )


def _toolchain(baseline: Target) -> Toolchain:
    if baseline.system == "none":
        raise TargetError(
            f"{baseline.name} has no operating system to load a program or a shared library. "
            "Use --format lib, and link that into the firmware."
        )
    return find_toolchain(baseline)


FORMATS: dict[Format, Callable[[str, Target, Path, Path | None], Writer]] = {
    "exe": _program,
    "lib": _static_library,
    "shared": _shared_library,
}
