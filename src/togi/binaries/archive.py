"""Reads the members of a static library, in the format of System V or of BSD."""

from collections.abc import Iterator

MAGIC = b"!<arch>\n"

_HEADER_BYTES = 60
_LONG_NAMES = b"//"
_INDICES = (b"/", b"/SYM64/", b"/<ECSYMBOLS>/")


def members(content: bytes) -> Iterator[tuple[str, bytes]]:
    """Each with its name. Damage shows as a ValueError."""
    at, long_names = len(MAGIC), b""
    while at < len(content):
        name, size = content[at : at + 16].rstrip(), int(content[at + 48 : at + 58])
        body = content[at + _HEADER_BYTES : at + _HEADER_BYTES + size]
        if len(body) != size:
            raise ValueError("it is truncated")
        at += _HEADER_BYTES + size + size % 2
        if name == _LONG_NAMES:
            long_names = body.replace(b"\0", b"\n")
        elif name not in _INDICES:
            if name.startswith(b"#1/"):
                name, body = body[: int(name[3:])].rstrip(b"\0"), body[int(name[3:]) :]
            elif name.startswith(b"/"):
                name = long_names[int(name[1:]) :].partition(b"\n")[0]
            if not name.startswith(b"__.SYMDEF"):
                yield name.removesuffix(b"/").decode(errors="replace"), body
