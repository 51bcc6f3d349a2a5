"""The user's code that an export calls: objects that go into it, and shared libraries that stay beside it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from togi.binaries import Binary, needed_objects
from togi.binaries.elf import Elf
from togi.codegen import binaries_for
from togi.errors import UnsupportedError
from togi.export.objects import ObjectFile
from togi.targets import Target
from togi.tensor import CFunction

_PLAIN_NAME = re.compile(r"\w[\w.+-]*", re.ASCII)
_INSTEAD = "Give the operator an object file or a static archive"


@dataclass(frozen=True)
class Imports:
    objects: tuple[ObjectFile, ...]
    libraries: Mapping[str, bytes]
    """By the names under which the system's loader will look for them."""
    stack_bytes: Mapping[str, int]
    """What the user has stated for each function."""
    needs_libc: bool
    """Whether the objects leave any symbol undefined."""

    def require_no_libraries(self) -> None:
        if self.libraries:
            raise UnsupportedError(
                "This export is a single file, which cannot hold the shared library "
                f"{', '.join(self.libraries)}. {_INSTEAD}, or export a library into a folder."
            )


def gather_imports(functions: Sequence[CFunction], target: Target) -> Imports:
    binaries = binaries_for(functions, target, in_process=False)
    objects = needed_objects(binaries, (function.symbol for function in functions))
    defined = frozenset[str]().union(*(each.summary.defined for each in objects))
    return Imports(
        tuple(
            ObjectFile(f"custom{number}.o", each.content, tuple(sorted(each.summary.defined)))
            for number, each in enumerate(objects)
        ),
        {_loaded_name(binary, target): binary.content for binary in binaries if binary.is_shared},
        {f.symbol: f.stack_bytes for f in sorted(functions, key=lambda f: f.stack_bytes)},
        any(each.summary.undefined - defined for each in objects),
    )


def _loaded_name(library: Binary, target: Target) -> str:
    if target.system != "linux":
        raise UnsupportedError(f"'{library.name}' is a shared library, which only Linux takes. {_INSTEAD}.")
    with library.parsing():
        name = Elf(library.content).soname or library.name
    if not _PLAIN_NAME.fullmatch(name):
        raise UnsupportedError(f"The shared library {name!r} needs a name of letters, digits and dots.")
    return name
