"""Reads little-endian ELF files. Damage shows as a struct.error, an IndexError or a ValueError."""

import struct
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from togi.binaries.summary import Summary, text_at

MAGIC = b"\x7fELF"
UNDEFINED, ABSOLUTE, COMMON = 0, 0xFFF1, 0xFFF2
"""Numbers in the place of a symbol's section."""
FUNCTION, INDIRECT_FUNCTION = 2, 10
CONSTRUCTORS = 14

_OBJECT, _SHARED = 1, 3
_SYMBOL_TABLE, _RELOCATIONS, _DYNAMIC, _ZEROS, _DYNAMIC_SYMBOLS = 2, 4, 6, 8, 11
_SONAME = 14
_LOCAL, _WEAK = 0, 2
_ARCHITECTURES = {
    (62, True): "x86_64",
    (183, True): "aarch64",
    (243, True): "riscv64",
    (243, False): "riscv32",
    (40, False): "arm",
    (3, False): "32-bit x86",
}


class Section(NamedTuple):
    name: int
    kind: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int

    @property
    def is_writable(self) -> bool:
        return bool(self.flags & 1)

    @property
    def is_loaded(self) -> bool:
        return bool(self.flags & 2)


class Symbol(NamedTuple):
    name: str
    kind: int
    is_global: bool
    is_weak: bool
    section: int
    value: int
    size: int


class Relocation(NamedTuple):
    section: int
    offset: int
    kind: int
    symbol: Symbol
    addend: int


class Elf:
    def __init__(self, content: bytes) -> None:
        self._content, self._is_wide = content, content[4] == 2
        self._kind, machine = struct.unpack_from("<HH", content, 16)
        if content[5] != 1 or self._kind not in (_OBJECT, _SHARED):
            raise ValueError("it is a program, or else big-endian")
        self.architecture = _ARCHITECTURES.get((machine, self._is_wide), f"ELF machine {machine}")
        header, entry = ("<40xQ12xH", "<IIQQQQIIQQ") if self._is_wide else ("<32xI12xH", "<10I")
        table, count = struct.unpack_from(header, content)
        starts = (table + number * struct.calcsize(entry) for number in range(count))
        self.sections = [Section(*struct.unpack_from(entry, content, start)) for start in starts]

    def content(self, section: Section) -> bytes:
        if section.kind == _ZEROS:
            return bytes(section.size)
        if section.offset + section.size > len(self._content):
            raise ValueError("a section lies outside the file")
        return self._content[section.offset : section.offset + section.size]

    @cached_property
    def symbols(self) -> list[Symbol]:
        wanted = _DYNAMIC_SYMBOLS if self._kind == _SHARED else _SYMBOL_TABLE
        if (table := next((section for section in self.sections if section.kind == wanted), None)) is None:
            return []
        names, entries = self.content(self.sections[table.link]), self.content(table)
        rows = (
            struct.iter_unpack("<IBxHQQ", entries)
            if self._is_wide
            else ((n, i, s, value, size) for n, value, size, i, s in struct.iter_unpack("<IIIBxH", entries))
        )
        return [
            Symbol(text_at(names, name), info & 15, info >> 4 != _LOCAL, info >> 4 == _WEAK, *place)
            for name, info, *place in rows
        ]

    @property
    def soname(self) -> str | None:
        for section in (section for section in self.sections if section.kind == _DYNAMIC):
            for tag, offset in struct.iter_unpack("<QQ" if self._is_wide else "<II", self.content(section)):
                if tag == _SONAME:
                    return text_at(self.content(self.sections[section.link]), offset)
        return None

    def relocations(self) -> Iterator[Relocation]:
        """Those of the loaded sections of a 64-bit object."""
        for table in self.sections:
            if table.kind == _RELOCATIONS and self.sections[table.info].is_loaded:
                for offset, kind, number, addend in struct.iter_unpack("<QIIq", self.content(table)):
                    yield Relocation(table.info, offset, kind, self.symbols[number], addend)

    def summary(self) -> Summary:
        outward = [symbol for symbol in self.symbols if symbol.is_global]
        defined = frozenset(s.name for s in outward if s.section != UNDEFINED)
        undefined = frozenset(s.name for s in outward if s.section == UNDEFINED and not s.is_weak)
        return Summary("ELF", self.architecture, self._kind == _SHARED, defined, undefined)
