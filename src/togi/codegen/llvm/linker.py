"""Links one 64-bit ELF object into a flat image that runs at any page-aligned address."""

import struct
from dataclasses import dataclass
from typing import NamedTuple

from togi.codegen.llvm.relocations import relocate

LINKED_ARCHITECTURES = ("x86_64", "aarch64")

_SYMBOL_TABLE, _RELOCATIONS = 2, 4
_WRITABLE, _ALLOCATED = 1, 2
_FUNCTION = 2


@dataclass(frozen=True)
class Image:
    code: bytes
    symbols: dict[str, int]


class _Section(NamedTuple):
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


class _Symbol(NamedTuple):
    name: int
    info: int
    other: int
    section: int
    value: int
    size: int


def link(elf: bytes) -> Image:
    (table_offset,), (count,) = struct.unpack_from("<Q", elf, 0x28), struct.unpack_from("<H", elf, 0x3C)
    sections = [
        _Section(*struct.unpack_from("<IIQQQQIIQQ", elf, table_offset + 64 * n)) for n in range(count)
    ]

    def content(section: _Section) -> bytes:
        return elf[section.offset : section.offset + section.size]

    image = bytearray()
    starts: dict[int, int] = {}
    for number, section in enumerate(sections):
        if section.flags & _ALLOCATED:
            if section.flags & _WRITABLE:
                raise RuntimeError("generated code has writable data, which an image cannot hold")
            image += bytes(-len(image) % max(section.alignment, 1))
            starts[number] = len(image)
            image += content(section)

    table = next(section for section in sections if section.kind == _SYMBOL_TABLE)
    symbols = [_Symbol(*fields) for fields in struct.iter_unpack("<IBBHQQ", content(table))]
    strings = content(sections[table.link])
    names = [strings[symbol.name : strings.index(0, symbol.name)].decode() for symbol in symbols]
    if undefined := [
        name for name, symbol in zip(names, symbols, strict=True) if name and not symbol.section
    ]:
        raise RuntimeError(f"generated code calls {', '.join(undefined)}, but must stand alone")

    for section in sections:
        if section.kind == _RELOCATIONS and section.info in starts:
            for offset, kind, number, addend in struct.iter_unpack("<QIIq", content(section)):
                symbol, place = symbols[number], starts[section.info] + offset
                relocate(image, kind, place, starts[symbol.section] + symbol.value + addend)

    functions = (
        (name, symbol) for name, symbol in zip(names, symbols, strict=True) if symbol.info & 15 == _FUNCTION
    )
    return Image(bytes(image), {name: starts[symbol.section] + symbol.value for name, symbol in functions})
