"""Links generated code to a program in C, such as those in `sources`, and runs that on the board."""

import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from togi.export import program
from togi.export.lineup import line_up
from togi.export.objects import ObjectFile
from togi.export.toolchain import find_toolchain
from togi.remote import Login
from togi.runtime import abi
from togi.targets import Target

SOURCES = Path(__file__).with_name("sources")
_SUPPORT = (
    SOURCES / "child.c",
    SOURCES / "loaded.c",
    program.SOURCES / "support.c",
    program.SOURCES / "system_posix.c",
)
_EXECUTABLE = "driver"
_ABI = {
    "CONTEXT_WORDS": abi.CONTEXT_WORDS,
    "SPIN_TICKS": abi.SPIN_TICKS,
    **{f"CONTEXT_{word.name}": word.value for word in abi.Context},
    "EVENT_WORDS": abi.EVENT_WORDS,
    **{f"TRACE_{word.name}": word.value for word in abi.Trace},
    **{f"TEAM_{word.name}": word.value for word in abi.Team},
}


@dataclass(frozen=True)
class Findings:
    files: Mapping[str, bytes]
    deaths: Mapping[str, str]
    """Why a child process was lost, by its name."""


class Driver:
    def __init__(self, login: Login, target: Target) -> None:
        self._login = login
        # As for an export, so that zig builds one C library for both.
        self._toolchain = find_toolchain(line_up([target], has_libc=True).baseline)

    def run(
        self,
        main: Path,
        description: Iterable[str],
        objects: Iterable[ObjectFile],
        sent: Mapping[str, bytes],
        fetched: Sequence[str],
    ) -> Findings:
        """`description` is the C that defines what `main`'s header declares. Files `fetched` start empty."""
        executable = self._link(main, "\n".join([f'#include "{main.stem}.h"', *description, ""]), objects)
        files = {_EXECUTABLE: executable, **sent, **dict.fromkeys(fetched, b"")}
        reply = self._login.execute([f"./{_EXECUTABLE}"], files, fetched)
        deaths = dict(line.split(": ", 1) for line in reply.printed.splitlines())
        return Findings(dict(zip(fetched, reply.files, strict=True)), deaths)

    def _link(self, main: Path, description: str, objects: Iterable[ObjectFile]) -> bytes:
        flags = [
            *("-std=gnu11", f"-I{main.parent}", f"-I{SOURCES}", f"-I{program.SOURCES}"),
            *(f"-D{name}={value}" for name, value in _ABI.items()),
            *program.SYSTEM_FLAGS[self._toolchain.target.system],
        ]
        generated = {"description.c": description.encode(), **{file.name: file.content for file in objects}}
        with tempfile.TemporaryDirectory(prefix="togi-") as folder:
            for name, content in generated.items():
                Path(folder, name).write_bytes(content)
            files = [main, *_SUPPORT, *(Path(folder, name) for name in generated)]
            self._toolchain.link(files, executable := Path(folder, _EXECUTABLE), flags)
            return executable.read_bytes()


def initializer(**fields: object) -> str:
    """Of a C struct."""
    return "{" + ", ".join(f".{name} = {value}" for name, value in fields.items()) + "}"


def array_of(struct: str, initializers: Iterable[str]) -> str:
    """It ends with a spare element, because C has no empty arrays."""
    return f"(const struct {struct}[]){{{', '.join([*initializers, '{0}'])}}}"
