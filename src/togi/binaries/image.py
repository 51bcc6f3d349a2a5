"""Links 64-bit ELF objects for this process. Unlike generated code, they may have data and imports."""

import mmap
import struct
from collections.abc import Callable, Iterator, Sequence

from togi.binaries import elf
from togi.binaries.binary import Binary
from togi.binaries.elf import Elf, Relocation, Symbol
from togi.binaries.relocations import RelocationError, append, append_stub, relocate
from togi.errors import ModelError, UnsupportedError

_ABSOLUTE_WORDS = {1, 257}  # R_X86_64_64 and R_AARCH64_ABS64
_CALLS = {4, 282, 283}  # R_X86_64_PLT32, and R_AARCH64_JUMP26 and CALL26
# Those that refer to a word that holds the symbol's address, each with its twin that refers to the symbol:
# the three R_X86_64_GOTPCREL, and R_AARCH64_ADR_GOT_PAGE and LD64_GOT_LO12_NC.
_THROUGH_TABLE = {9: 2, 41: 2, 42: 2, 311: 275, 312: 286}
_THREAD_LOCAL = 0x400


class Image:
    """Code and constants, then stubs for calls that leave it, then on pages of their own the variables.

    `find` gives the address of a symbol that the objects lack, or None.
    """

    def __init__(self, objects: Sequence[Binary], find: Callable[[str], int | None]) -> None:
        self._files = {binary: Elf(binary.content) for binary in objects}
        self._image = bytearray()
        self._starts: dict[tuple[Elf, int], int] = {}
        self.symbols: dict[str, int] = {}
        """The offset of each global one."""
        self._pointers: dict[int, int] = {}
        """The words that hold an address within the image, each with its offset."""

        self._place_sections(writable=False)
        self._imports = self._find_imports(find)
        architecture = objects[0].summary.architecture
        self._stubs = {name: append_stub(self._image, architecture, at) for name, at in self._imports.items()}
        self._code_bytes = append(self._image, b"", mmap.PAGESIZE)
        self._place_sections(writable=True)
        self._define_globals()
        for binary, file in self._files.items():
            with binary.parsing():
                self._relocate(binary, file)

    @property
    def code(self) -> bytes:
        """Whole pages, which are the same at any address."""
        return bytes(self._image[: self._code_bytes])

    @property
    def data_bytes(self) -> int:
        return len(self._image) - self._code_bytes

    def data_for(self, address: int) -> bytes:
        """What follows the code, once that lies at `address`."""
        for place, offset in self._pointers.items():
            struct.pack_into("<Q", self._image, place, address + offset)
        return bytes(self._image[self._code_bytes :])

    @property
    def constructors(self) -> Iterator[int]:
        """The offsets of words that point to the functions that must run first."""
        for (file, number), start in self._starts.items():
            if (section := file.sections[number]).kind == elf.CONSTRUCTORS:
                yield from range(start, start + section.size, 8)

    def _place_sections(self, writable: bool) -> None:
        for binary, file in self._files.items():
            for number, section in enumerate(file.sections):
                if section.flags & _THREAD_LOCAL:
                    raise _beyond_us(binary, "it has thread-local variables")
                if section.is_loaded and section.is_writable == writable:
                    with binary.parsing():
                        content = file.content(section)
                        self._starts[file, number] = append(self._image, content, section.alignment)

    def _find_imports(self, find: Callable[[str], int | None]) -> dict[str, int]:
        own = frozenset[str]().union(*(binary.summary.defined for binary in self._files))
        imports: dict[str, int] = {}
        for binary, file in self._files.items():
            with binary.parsing():
                used = {relocation.symbol for relocation in file.relocations()}
            outside = [s for s in sorted(used) if s.name and s.section == elf.UNDEFINED and s.name not in own]
            found = {symbol: find(symbol.name) for symbol in outside}
            if missing := [s.name for s, address in found.items() if address is None and not s.is_weak]:
                raise ModelError(
                    f"'{binary.name}' needs {', '.join(missing)}, which the C library lacks. "
                    "Add the file that defines it to the operator's `files`."
                )
            imports |= {symbol.name: address or 0 for symbol, address in found.items()}
        return imports

    def _define_globals(self) -> None:
        """A plain definition beats a common block, and that a weak one."""
        definitions = [
            (symbol.is_weak * 2 + (symbol.section == elf.COMMON), symbol, binary)
            for binary, file in self._files.items()
            for symbol in file.symbols
            if symbol.section != elf.UNDEFINED
        ]
        owners: dict[str, Binary] = {}
        for weakness, symbol, binary in sorted(definitions, key=lambda definition: definition[0]):
            if symbol.kind == elf.INDIRECT_FUNCTION:
                raise _beyond_us(binary, f"{symbol.name} is chosen when it is loaded")
            if not symbol.is_global or symbol.section == elf.ABSOLUTE:
                continue
            if (owner := owners.setdefault(symbol.name, binary)) is not binary:
                if not weakness:
                    raise ModelError(f"Both '{owner.name}' and '{binary.name}' define {symbol.name}.")
                continue
            with binary.parsing():
                self.symbols[symbol.name] = (
                    append(self._image, bytes(symbol.size), symbol.value)
                    if symbol.section == elf.COMMON
                    else self._starts.get((self._files[binary], symbol.section), 0) + symbol.value
                )

    def _relocate(self, binary: Binary, file: Elf) -> None:
        table: dict[Symbol, int] = {}
        for relocation in file.relocations():
            try:
                self._apply(file, relocation, table)
            except RelocationError as error:
                raise ModelError(
                    f"'{binary.name}' cannot be loaded: {error}. Compile it with -fPIC."
                ) from None

    def _apply(self, file: Elf, relocation: Relocation, table: dict[Symbol, int]) -> None:
        section, offset, kind, symbol, addend = relocation
        place = self._starts[file, section] + offset
        if kind in _ABSOLUTE_WORDS:
            self._point(place, file, symbol, addend)
        elif kind in _THROUGH_TABLE:
            if symbol not in table:
                table[symbol] = append(self._image, bytes(8), 8)
                self._point(table[symbol], file, symbol, 0)
            relocate(self._image, _THROUGH_TABLE[kind], place, table[symbol] + addend)
        elif not self._is_import(symbol):
            relocate(self._image, kind, place, self._offset(file, symbol) + addend)
        elif kind in _CALLS:
            relocate(self._image, kind, place, self._stubs[symbol.name] + addend)
        else:
            raise RelocationError(f"it expects {symbol.name} to lie close to its code")

    def _point(self, place: int, file: Elf, symbol: Symbol, addend: int) -> None:
        if place < self._code_bytes:
            raise RelocationError("it has addresses among its constants")
        if self._is_import(symbol):
            struct.pack_into("<Q", self._image, place, self._imports[symbol.name] + addend)
        else:
            self._pointers[place] = self._offset(file, symbol) + addend

    def _is_import(self, symbol: Symbol) -> bool:
        return symbol.is_global and symbol.name in self._imports

    def _offset(self, file: Elf, symbol: Symbol) -> int:
        if symbol.is_global:
            return self.symbols[symbol.name]
        return self._starts[file, symbol.section] + symbol.value


def _beyond_us(binary: Binary, cause: str) -> UnsupportedError:
    return UnsupportedError(
        f"'{binary.name}' needs the system's loader, as {cause}. Make it a shared library."
    )
