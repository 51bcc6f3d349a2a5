"""Links one 64-bit ELF object into a flat image that runs at any page-aligned address."""

from collections.abc import Collection
from dataclasses import dataclass, field

from togi.binaries.elf import FUNCTION, UNDEFINED, Elf, Symbol
from togi.binaries.relocations import STUB_SLOT, append, append_stub, relocate

LINKED_ARCHITECTURES = ("x86_64", "aarch64")


@dataclass(frozen=True)
class Image:
    code: bytes
    symbols: dict[str, int]
    imports: dict[str, int] = field(default_factory=dict)
    """The offset of the word into which the loader writes the address of each of the user's functions."""


def link(content: bytes, imports: Collection[str] = ()) -> Image:
    file, image = Elf(content), bytearray()
    starts: dict[int, int] = {}
    for number, section in enumerate(file.sections):
        if section.is_loaded:
            if section.is_writable:
                raise RuntimeError("generated code has writable data, which an image cannot hold")
            starts[number] = append(image, file.content(section), section.alignment)

    undefined = [symbol.name for symbol in file.symbols if symbol.name and symbol.section == UNDEFINED]
    if unknown := [name for name in undefined if name not in imports]:
        raise RuntimeError(f"generated code calls {', '.join(unknown)}, but must stand alone")
    stubs = {name: append_stub(image, file.architecture) for name in undefined}

    def offset_of(symbol: Symbol) -> int:
        return stubs[symbol.name] if symbol.section == UNDEFINED else starts[symbol.section] + symbol.value

    for owner, offset, kind, symbol, addend in file.relocations():
        relocate(image, kind, starts[owner] + offset, offset_of(symbol) + addend)
    functions = {symbol.name: offset_of(symbol) for symbol in file.symbols if symbol.kind == FUNCTION}
    return Image(bytes(image), functions, {name: stub + STUB_SLOT for name, stub in stubs.items()})
