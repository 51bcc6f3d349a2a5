"""Writes a static library, with the index that linkers need."""

import itertools
import struct
from collections.abc import Sequence

from togi.binaries.archive import MAGIC
from togi.export.objects import ObjectFile
from togi.targets import System

_BSD_NAME_BYTES = 20  # which puts a member's content on a multiple of eight, as Apple's linker wants


def archive(objects: Sequence[ObjectFile], system: System) -> bytes:
    """Apple's tools read the BSD format, and all others, Microsoft's too, that of System V."""
    member, index = (_bsd_member, _bsd_index) if system == "macos" else (_system_v_member, _system_v_index)
    members = [member(file.name, file.content) for file in objects]

    def index_before(first_offset: int) -> bytes:
        offsets = itertools.accumulate(map(len, members), initial=first_offset)
        pairs = zip(objects, offsets, strict=False)
        return index([(symbol, offset) for file, offset in pairs for symbol in file.symbols])

    return b"".join([MAGIC, index_before(len(MAGIC) + len(index_before(0))), *members])


def _header(name: str, size: int) -> bytes:
    """With no time and no owner, so that equal exports are equal files."""
    return f"{name:<16}{0:<12}{0:<6}{0:<6}{644:<8}{size:<10}`\n".encode()


def _system_v_member(name: str, content: bytes) -> bytes:
    return _header(f"{name}/", len(content)) + content + b"\n" * (len(content) % 2)


def _system_v_index(entries: Sequence[tuple[str, int]]) -> bytes:
    offsets = struct.pack(f">{len(entries) + 1}I", len(entries), *(offset for _, offset in entries))
    return _system_v_member("", offsets + b"".join(f"{symbol}\0".encode() for symbol, _ in entries))


def _bsd_member(name: str, content: bytes) -> bytes:
    body = name.encode().ljust(_BSD_NAME_BYTES, b"\0") + content + bytes(-len(content) % 8)
    return _header(f"#1/{_BSD_NAME_BYTES}", len(body)) + body


def _bsd_index(entries: Sequence[tuple[str, int]]) -> bytes:
    table, names = b"", b""
    for symbol, offset in entries:
        table += struct.pack("<II", len(names), offset)
        names += f"_{symbol}\0".encode()
    names += bytes(-len(names) % 8)
    return _bsd_member(
        "__.SYMDEF", struct.pack("<I", len(table)) + table + struct.pack("<I", len(names)) + names
    )
