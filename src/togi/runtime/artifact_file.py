"""Reads and writes `.togi` files, whose layout docs/file-format.md describes."""

import json
import os
import struct
import zlib
from pathlib import Path
from typing import BinaryIO

from togi.errors import ModelError
from togi.host import allocate_pages, write_atomically
from togi.runtime.artifact import Artifact
from togi.runtime.metadata import decode_artifact, encode_artifact
from togi.runtime.weights import self_contained

MAGIC = b"\x89TOGI\r\n\x1a"
FORMAT_VERSION = 3
"""It covers the entry points' calling convention as well as the layout. Earlier versions lack some keys."""

_PREAMBLE = struct.Struct("<8sI4xQQQ")  # magic, version, and the lengths of header, code and weights
_CHECKSUM = struct.Struct("<I")
_SECTION_ALIGNMENT = 4096

_AGAIN = "Copy it again, or compile the model again."


def save_artifact(artifact: Artifact, path: Path) -> None:
    with write_atomically(path) as file:
        write_artifact(artifact, file)


def load_artifact(path: Path) -> Artifact:
    try:
        with path.open("rb") as file:
            return read_artifact(file, f"'{path}'")
    except FileNotFoundError:
        raise ModelError(f"'{path}' does not exist. Check the path.") from None
    except OSError as error:
        raise ModelError(f"'{path}' cannot be read: {error.strerror or error}.") from None
    except ValueError as error:
        raise ModelError(f"{str(path)!r} is not a valid path: {error}.") from None


def is_artifact_file(path: Path) -> bool:
    """By its name, so that a damaged one is reported as such, or else by its content.

    A pipe is not looked into, because that would take its first bytes away.
    """
    if path.suffix == ".togi":
        return True
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return file.read(len(MAGIC)) == MAGIC
    except OSError:
        return False


def write_artifact(artifact: Artifact, file: BinaryIO, salt: bytes = b"") -> None:
    """The checksum covers `salt` too, so the file can be read only with the same."""
    artifact = self_contained(artifact)
    header = json.dumps(encode_artifact(artifact), separators=(",", ":")).encode()
    code = b"".join([artifact.code, *(binary.content for binary in artifact.binaries)])
    preamble = _PREAMBLE.pack(MAGIC, FORMAT_VERSION, len(header), len(code), artifact.weights.nbytes)
    checksum = zlib.crc32(salt)
    for section in (_padded(preamble + header), _padded(code), artifact.weights.data):
        file.write(section)
        checksum = zlib.crc32(section, checksum)
    file.write(_CHECKSUM.pack(checksum))


def read_artifact(file: BinaryIO, label: str, salt: bytes = b"") -> Artifact:
    """Reads the whole of `file`, which messages call `label`."""
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    header_size, code_size, weights_size = _read_preamble(file, label)
    code_start = _aligned(_PREAMBLE.size + header_size)
    weights_start = code_start + _aligned(code_size)
    # Before anything is allocated, so that a damaged length cannot ask for a terabyte.
    if size != (expected := weights_start + weights_size + _CHECKSUM.size):
        fault = "truncated or damaged" if size < expected else "damaged"
        raise ModelError(f"{label} is {fault}: it has {size:,} bytes instead of {expected:,}. {_AGAIN}")

    file.seek(0)
    front = file.read(weights_start)
    weights = allocate_pages(weights_size)
    file.readinto(weights.data)  # type: ignore[attr-defined]  # BinaryIO lacks what every binary file has
    if file.read() != _CHECKSUM.pack(zlib.crc32(weights.data, zlib.crc32(front, zlib.crc32(salt)))):
        raise ModelError(f"{label} is damaged: its checksum does not match. {_AGAIN}")

    try:
        header = json.loads(front[_PREAMBLE.size : _PREAMBLE.size + header_size])
        return decode_artifact(header, front[code_start : code_start + code_size], weights)
    except (ValueError, RecursionError) as error:
        raise ModelError(f"{label} has an invalid header: {error}. Compile the model again.") from None


def _read_preamble(file: BinaryIO, label: str) -> tuple[int, int, int]:
    preamble = file.read(_PREAMBLE.size)
    if not preamble:
        raise ModelError(f"{label} is empty. {_AGAIN}")
    if preamble.startswith(b"version https://git-lfs"):
        raise ModelError(f"{label} is a Git LFS pointer. Run `git lfs pull` to fetch the real file.")
    if not MAGIC.startswith(preamble[: len(MAGIC)]):
        if preamble.startswith(MAGIC[:5]):
            raise ModelError(f"{label} is damaged: it was copied as text. Copy it again as binary data.")
        raise ModelError(f"{label} is not a .togi file. Open other models with `togi.compile`.")
    if len(preamble) < _PREAMBLE.size:
        raise ModelError(f"{label} is truncated: it has only {len(preamble)} bytes. {_AGAIN}")
    _, version, header_size, code_size, weights_size = _PREAMBLE.unpack(preamble)
    if not 1 <= version <= FORMAT_VERSION:
        advice = "Upgrade togi, or compile" if version > FORMAT_VERSION else "Compile"
        raise ModelError(
            f"{label} has format version {version}, and this togi reads versions 1 to {FORMAT_VERSION}. "
            f"{advice} the model again."
        )
    return header_size, code_size, weights_size


def _aligned(size: int) -> int:
    return size + -size % _SECTION_ALIGNMENT


def _padded(section: bytes) -> bytes:
    return section.ljust(_aligned(len(section)), b"\0")
