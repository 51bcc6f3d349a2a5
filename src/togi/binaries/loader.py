"""Finds the functions of the user's files in this process."""

import ctypes
import os
import sys
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from togi.binaries.binary import Binary, needed_objects
from togi.binaries.image import Image
from togi.errors import ModelError
from togi.host import ExecutableMemory, generated_function
from togi.host.calling import for_generated_code

# What a C compiler's driver would link to, beside the C library that the process has already.
_SYSTEM_LIBRARIES = ("libm.so.6", "libgcc_s.so.1")
# ELF code is not written for Windows's C library. These mean the same there, and their calls can be adapted.
_MATHS = (
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "pow", "sqrt", "cbrt", "erf", "fmod"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh"),
    *("floor", "ceil", "trunc", "round", "rint", "nearbyint", "fmin", "fmax"),
)
_ON_WINDOWS = frozenset(
    {"memcpy", "memmove", "memset", "memcmp", "strlen", "malloc", "calloc", "realloc", "free"}
    | {name + suffix for name in _MATHS for suffix in ("", "f")}
)
_MAPPED: list[ExecutableMemory] = []


def load_functions(binaries: Sequence[Binary], symbols: Iterable[str]) -> dict[str, int]:
    """The address of each symbol. What is loaded stays, as it may have left pointers to itself about."""
    return _loaded(tuple(binaries), tuple(symbols))


@cache
def _loaded(binaries: tuple[Binary, ...], symbols: tuple[str, ...]) -> dict[str, int]:
    shared = [_shared_library(binary) for binary in binaries if binary.is_shared]
    linked: dict[str, int] = {}
    if objects := needed_objects(binaries, symbols):
        linked = _mapped(Image(objects, lambda name: _address_in(shared, name) or _system_address(name)))
    addresses = {}
    for symbol in symbols:
        if (address := linked.get(symbol) or _address_in(shared, symbol)) is None:
            raise ModelError(f"None of {', '.join(repr(each.name) for each in binaries)} defines {symbol}.")
        addresses[symbol] = address
    return addresses


def _mapped(image: Image) -> dict[str, int]:
    """The address of each global symbol."""
    _MAPPED.append(memory := ExecutableMemory(code := image.code, image.data_bytes))
    ctypes.memmove(memory.address + len(code), image.data_for(memory.address), image.data_bytes)
    for offset in image.constructors:
        generated_function(ctypes.c_uint64.from_address(memory.address + offset).value, None)()
    return {name: memory.address + offset for name, offset in image.symbols.items()}


@cache
def _shared_library(binary: Binary) -> ctypes.CDLL:
    """From a copy, because the system would take a rebuilt file for the one that it has loaded."""
    if sys.platform == "win32":
        raise ModelError(f"Windows cannot load '{binary.name}'. Give the operator's object files instead.")
    try:
        with tempfile.TemporaryDirectory(prefix="togi-") as folder:
            (copy := Path(folder, "operator.so")).write_bytes(binary.content)
            return ctypes.CDLL(str(copy), os.RTLD_NOW)
    except OSError as error:
        raise ModelError(
            f"'{binary.name}' cannot be loaded: {error}. List the libraries that it needs before it in the "
            "operator's `files`, and check that TMPDIR may hold code."
        ) from None


def _system_address(name: str) -> int | None:
    if sys.platform != "win32":
        return _address_in(_system(), name)
    address = _address_in([ctypes.CDLL("ucrtbase")], name) if name in _ON_WINDOWS else None
    return address and for_generated_code(address)


@cache
def _system() -> list[ctypes.CDLL]:
    libraries = [ctypes.CDLL(None)]
    for name in _SYSTEM_LIBRARIES:
        with suppress(OSError):
            libraries.append(ctypes.CDLL(name))
    return libraries


def _address_in(libraries: Iterable[ctypes.CDLL], name: str) -> int | None:
    for library in libraries:
        with suppress(AttributeError):
            return ctypes.cast(library[name], ctypes.c_void_p).value
    return None
