"""The ELF relocations of position-independent x86-64 and AArch64 code, whose numbers do not overlap."""

import struct

_RELATIVE_WORDS = {2, 4, 261}  # R_X86_64_PC32, R_X86_64_PLT32 and R_AARCH64_PREL32
_BRANCHES = {282, 283}  # R_AARCH64_JUMP26 and CALL26
_PAGE = 275  # R_AARCH64_ADR_PREL_PG_HI21
# R_AARCH64_ADD_ABS_LO12_NC and LDST8 to LDST128, with the log of the unit in which each counts. They are
# absolute, but only within a page.
_WITHIN_PAGE = {277: 0, 278: 0, 284: 1, 285: 2, 286: 3, 299: 4}

# Each jumps to the address in the word that follows it.
_STUBS = {"x86_64": bytes.fromhex("ff2502000000cccc"), "aarch64": bytes.fromhex("5000005800021fd6")}
STUB_SLOT = 8
"""The offset of that word in a stub."""


class RelocationError(RuntimeError):
    pass


def append(image: bytearray, content: bytes, alignment: int) -> int:
    """Returns where `content` starts."""
    image += bytes(-len(image) % max(alignment, 1)) + content
    return len(image) - len(content)


def append_stub(image: bytearray, architecture: str, address: int = 0) -> int:
    """A call cannot reach every address, so one that leaves the image goes through a stub."""
    return append(image, _STUBS[architecture] + struct.pack("<Q", address), 16)


def relocate(image: bytearray, kind: int, place: int, destination: int) -> None:
    """Makes the instruction or the word at `place` refer to `destination`."""
    if kind in _RELATIVE_WORDS:
        struct.pack_into("<i", image, place, destination - place)
        return
    if kind in _BRANCHES:
        bits = _signed(destination - place >> 2, 26)
    elif kind == _PAGE:
        pages = _signed((destination >> 12) - (place >> 12), 21)
        bits = (pages & 3) << 29 | pages >> 2 << 5
    elif kind in _WITHIN_PAGE:
        bits = (destination & 0xFFF) >> _WITHIN_PAGE[kind] << 10
    else:
        raise RelocationError(f"it has a relocation of type {kind}, which is not relative")
    (instruction,) = struct.unpack_from("<I", image, place)
    struct.pack_into("<I", image, place, instruction | bits)


def _signed(value: int, width: int) -> int:
    if not -(1 << width - 1) <= value < 1 << width - 1:
        raise RelocationError("it is too large for its branches to reach")
    return value & (1 << width) - 1
