"""What a linker needs to know of a file of machine code, whatever its format."""

from dataclasses import dataclass
from typing import Literal

Format = Literal["ELF", "Mach-O", "COFF"]


@dataclass(frozen=True)
class Summary:
    format: Format
    architecture: str
    """As a `Target` spells it."""
    is_shared: bool
    defined: frozenset[str]
    """Its global symbols, as C spells them."""
    undefined: frozenset[str]


def text_at(table: bytes, offset: int) -> str:
    return table[offset : table.index(0, offset)].decode(errors="replace")
