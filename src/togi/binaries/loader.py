"""Finds the functions of the user's files in this process."""

import ctypes
import os
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from togi.binaries.binary import Binary, needed_objects
from togi.binaries.image import Image
from togi.errors import ModelError

# What a C compiler's driver would link to, beside the C library that the process has already.
_SYSTEM_LIBRARIES = ("libm.so.6", "libgcc_s.so.1")


def load_functions(binaries: Sequence[Binary], symbols: Iterable[str]) -> dict[str, int]:
    """The address of each symbol. What is loaded stays, as it may have left pointers to itself about."""
    return _loaded(tuple(binaries), tuple(symbols))[0]


@cache
def _loaded(binaries: tuple[Binary, ...], symbols: tuple[str, ...]) -> tuple[dict[str, int], Image | None]:
    shared = [_shared_library(binary) for binary in binaries if binary.is_shared]
    objects = needed_objects(binaries, symbols)
    image = Image(objects, lambda name: _address_in([*shared, *_system()], name)) if objects else None
    addresses = {}
    for symbol in symbols:
        if (address := (image and image.address_of(symbol)) or _address_in(shared, symbol)) is None:
            raise ModelError(f"None of {', '.join(repr(each.name) for each in binaries)} defines {symbol}.")
        addresses[symbol] = address
    return addresses, image


@cache
def _shared_library(binary: Binary) -> ctypes.CDLL:
    """From a copy, because the system would take a rebuilt file for the one that it has loaded."""
    try:
        with tempfile.TemporaryDirectory(prefix="togi-") as folder:
            (copy := Path(folder, "operator.so")).write_bytes(binary.content)
            return ctypes.CDLL(str(copy), os.RTLD_NOW)
    except OSError as error:
        raise ModelError(
            f"'{binary.name}' cannot be loaded: {error}. List the libraries that it needs before it in the "
            "operator's `files`, and check that TMPDIR may hold code."
        ) from None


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
