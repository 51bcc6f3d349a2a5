"""Reads the symbols of macOS's files."""

import struct

from togi.binaries.summary import Summary, text_at

MAGIC = b"\xcf\xfa\xed\xfe"

_ARCHITECTURES = {0x0100_0007: "x86_64", 0x0100_000C: "aarch64"}
_OBJECT, _SYMBOL_TABLE, _HEADER_BYTES = 1, 2, 32
_EXTERNAL, _PLACE_BITS, _DEBUGGING_BITS = 0x01, 0x0E, 0xE0


def summary(content: bytes) -> Summary:
    cpu, kind, commands = struct.unpack_from("<4xI4xII", content)
    defined, undefined, at = set[str](), set[str](), _HEADER_BYTES
    for _ in range(min(commands, len(content))):
        command, size = struct.unpack_from("<II", content, at)
        if command == _SYMBOL_TABLE:
            table, count, names = struct.unpack_from("<III", content, at + 8)
            for name, flags, value in struct.iter_unpack("<IB3xQ", content[table : table + 16 * count]):
                if flags & _EXTERNAL and not flags & _DEBUGGING_BITS:
                    # One with a value and no place is a common block.
                    group = defined if flags & _PLACE_BITS or value else undefined
                    group.add(text_at(content, names + name).removeprefix("_"))
            break
        at += size
    architecture = _ARCHITECTURES.get(cpu, f"Mach-O CPU {cpu}")
    return Summary("Mach-O", architecture, kind != _OBJECT, frozenset(defined), frozenset(undefined))
