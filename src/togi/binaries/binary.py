"""A file of the user's machine code."""

import struct
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from togi.binaries import archive, coff, elf, mach_o
from togi.binaries.summary import Summary
from togi.errors import ModelError

_MISTAKES = {
    b"!<thin>\n": "a thin archive, which only names its members. Make it without ar's T flag",
    b"BC\xc0\xde": "LLVM bitcode. Compile it without -flto",
    b"MZ": "a Windows DLL. Give its object files, or a static library",
    b"\xca\xfe\xba\xbe": "a universal binary. Take one architecture out of it with `lipo -thin`",
}


@dataclass(frozen=True)
class Binary:
    """An object file, a static archive or a shared library."""

    name: str
    content: bytes = field(repr=False)

    @staticmethod
    def read(path: Path) -> "Binary":
        try:
            if path.is_file():
                return Binary(path.name, path.read_bytes())
        except OSError as error:
            raise ModelError(f"'{path}' cannot be read: {error.strerror}.") from None
        raise ModelError(f"There is no file '{path}'. Build it, or correct the operator's `files`.")

    @property
    def is_archive(self) -> bool:
        return self.content.startswith(archive.MAGIC)

    @property
    def is_shared(self) -> bool:
        return not self.is_archive and self.summary.is_shared

    @cached_property
    def parts(self) -> tuple["Binary", ...]:
        """An archive's members, or else the file itself."""
        if not self.is_archive:
            return (self,)
        with self.parsing():
            return tuple(Binary(f"{self.name}({name})", body) for name, body in archive.members(self.content))

    @cached_property
    def summary(self) -> Summary:
        """Of anything but an archive."""
        content = self.content
        with self.parsing():
            if content.startswith(elf.MAGIC):
                return elf.Elf(content).summary()
            if content.startswith(mach_o.MAGIC):
                return mach_o.summary(content)
            if content[:2] in coff.ARCHITECTURES:
                return coff.summary(content)
        other = "not an object file, a static archive or a shared library. If it is source, compile it first"
        cause = next((cause for magic, cause in _MISTAKES.items() if content.startswith(magic)), other)
        raise ModelError(f"'{self.name}' is {cause}.")

    @contextmanager
    def parsing(self) -> Iterator[None]:
        try:
            yield
        except (struct.error, LookupError, ValueError, OverflowError, MemoryError) as error:
            raise ModelError(f"'{self.name}' cannot be linked: {error}. Build it again.") from None


def needed_objects(binaries: Sequence[Binary], symbols: Iterable[str]) -> list[Binary]:
    """Every object file, and those members of archives that a linker would take for the sake of `symbols`."""
    taken = [binary for binary in binaries if not (binary.is_archive or binary.is_shared)]
    offered = [member for binary in binaries if binary.is_archive for member in binary.parts]
    roots = frozenset(symbols)
    while True:
        wanted = roots.union(*(each.summary.undefined for each in taken))
        wanted = wanted.difference(*(each.summary.defined for each in taken))
        if (member := next((each for each in offered if wanted & each.summary.defined), None)) is None:
            return taken
        taken.append(member)
