"""Reads the symbols of Windows's object files, which start with the number of their machine."""

import struct

from togi.binaries.summary import Summary, text_at

ARCHITECTURES = {b"\x64\x86": "x86_64", b"\x64\xaa": "aarch64"}

_SYMBOL = struct.Struct("<8sIh2xBB")
_EXTERNAL = 2


def summary(content: bytes) -> Summary:
    at, count = struct.unpack_from("<II", content, 8)
    names = at + count * _SYMBOL.size
    defined, undefined = set[str](), set[str]()
    while at < names:
        short, value, section, storage, extra_entries = _SYMBOL.unpack_from(content, at)
        at += (1 + extra_entries) * _SYMBOL.size
        if storage == _EXTERNAL:
            elsewhere = names + int.from_bytes(short[4:], "little")
            name = text_at(short + b"\0", 0) if short[0] else text_at(content, elsewhere)
            (defined if section or value else undefined).add(name)
    return Summary("COFF", ARCHITECTURES[content[:2]], False, frozenset(defined), frozenset(undefined))
