"""What a TFLite file says about itself: its signatures, its metadata, and the zip that follows it.

It lies outside `frontends`, because a command that finds its code in the cache must not pay for onnx.
"""

import lzma
import math
import mmap
import struct
import zipfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from flatbuffers import number_types
from flatbuffers.table import Table

from togi.errors import ModelError

# The numbers of the fields in each table that is read, from the model's schema and from the metadata's.
_MODEL = {"buffers": 4, "metadata": 6, "signatures": 7}
_SIGNATURE = {"key": 2, "subgraph": 4}
_ENTRY = {"name": 0, "buffer": 1}
_BUFFER = {"data": 0, "offset": 1, "size": 2}
_ROOT = {"name": 0, "description": 1, "version": 2, "subgraphs": 3, "author": 4, "license": 5}
_SUBGRAPH = {"inputs": 2, "outputs": 3}
_TENSOR = {"name": 0, "description": 1, "process_units": 4, "files": 6}
_PROCESS_UNIT = {"kind": 0, "options": 1}
_NORMALIZATION = {"mean": 0, "std": 1}
_FILE = {"name": 0, "kind": 2}

_NORMALIZATION_KIND = 1
_LABEL_KINDS = (2, 3)  # names for the places along an axis, and for a tensor's values
_MOST_PACKED_BYTES = 1 << 26

# The flatbuffers package has no verifier. These are what following a bad offset raises.
_DECODING_ERRORS = (struct.error, TypeError, ValueError, IndexError, OverflowError)
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, OSError, EOFError, RuntimeError, ValueError)

_Found = TypeVar("_Found")


@dataclass(frozen=True)
class TensorMetadata:
    name: str = ""
    description: str = ""
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
    """The tensor stands for `(x - mean) / std`. Both are empty where the file does not say so."""
    label_file: str | None = None
    """For `read_packed_file`. Of several languages, it is the first."""


@dataclass(frozen=True)
class Metadata:
    name: str
    description: str
    version: str
    author: str
    license: str
    inputs: tuple[TensorMetadata, ...]
    outputs: tuple[TensorMetadata, ...]
    """In the order of the main graph's."""


def read_metadata(path: Path) -> Metadata | None:
    """None for a file without any, and for whatever is not a readable TFLite file.

    Raises:
        ModelError: The file has metadata, but it is damaged.
    """
    content = _from_model(path, _metadata_buffer)
    if content is None:
        return None
    try:
        if content[4:8] != b"M001":
            raise ValueError("unknown identifier")
        return _metadata(_Fields.root(content, _ROOT))
    except _DECODING_ERRORS:
        raise ModelError(f"The metadata in '{path}' is damaged.") from None


def read_packed_file(path: Path, name: str) -> bytes:
    """Raises a ModelError if it is missing or damaged."""
    try:
        with zipfile.ZipFile(path) as archive, archive.open(name) as file:
            content = file.read(_MOST_PACKED_BYTES + 1)
    except KeyError:
        problem = "is not packed in it"
    except _ZIP_ERRORS:
        problem = "is missing or damaged"
    else:
        if len(content) <= _MOST_PACKED_BYTES:
            return content
        problem = f"is larger than {_MOST_PACKED_BYTES} bytes"
    raise ModelError(f"The metadata in '{path}' names the file '{name}', which {problem}.")


def read_signatures(path: Path) -> dict[str, int] | None:
    """The number of the subgraph that each key leads to. None for what is not a readable TFLite file."""

    def subgraphs(model: _Fields) -> dict[str, int]:
        signatures = model.tables("signatures", _SIGNATURE)
        return {each.text("key"): each.number("subgraph", number_types.Uint32Flags) for each in signatures}

    return _from_model(path, subgraphs)


def _from_model(path: Path, read: Callable[["_Fields"], _Found]) -> _Found | None:
    """The frontend explains what is wrong with the model itself. A pipe is left to it, to be read once."""
    with suppress(OSError, *_DECODING_ERRORS):
        if path.is_file():
            with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                return read(_Fields.root(content, _MODEL)) if content[4:8] == b"TFL3" else None
    return None


def _metadata_buffer(model: "_Fields") -> bytes | None:
    """Empty if the model names one that cannot be found."""
    for entry in model.tables("metadata", _ENTRY):
        if entry.text("name") == "TFLITE_METADATA":
            with suppress(*_DECODING_ERRORS):
                buffer = model.tables("buffers", _BUFFER)[entry.number("buffer", number_types.Uint32Flags)]
                offset, size = (
                    buffer.number(field, number_types.Uint64Flags) for field in ("offset", "size")
                )
                return model.content[offset : offset + size] if offset > 1 else buffer.vector("data", 1)
            return b""
    return None


def _metadata(root: "_Fields") -> Metadata:
    main = root.tables("subgraphs", _SUBGRAPH)[:1]
    inputs, outputs = (
        tuple(_tensor(tensor) for graph in main for tensor in graph.tables(role, _TENSOR))
        for role in ("inputs", "outputs")
    )
    name, description, version, author, license = map(
        root.text, ("name", "description", "version", "author", "license")
    )
    return Metadata(name, description, version, author, license, inputs, outputs)


def _tensor(tensor: "_Fields") -> TensorMetadata:
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
    for unit in tensor.tables("process_units", _PROCESS_UNIT):
        if unit.number("kind", number_types.Uint8Flags) == _NORMALIZATION_KIND:
            options = unit.table("options", _NORMALIZATION)
            mean, std = options.floats("mean"), options.floats("std")
            if not (mean and std and all(std) and all(map(math.isfinite, mean + std))):
                raise ValueError("unusable normalisation")
    label_files = (
        file.text("name")
        for file in tensor.tables("files", _FILE)
        if file.number("kind", number_types.Int8Flags) in _LABEL_KINDS
    )
    return TensorMetadata(tensor.text("name"), tensor.text("description"), mean, std, next(label_files, None))


class _Fields:
    """A flatbuffer table whose fields go by name. An absent one is zero or empty."""

    def __init__(self, content: bytes | mmap.mmap, position: int, schema: dict[str, int]) -> None:
        self.content = content
        self._table, self._schema = Table(content, position), schema

    @staticmethod
    def root(content: bytes | mmap.mmap, schema: dict[str, int]) -> "_Fields":
        return _Fields(content, Table(content, 0).Indirect(0), schema)

    def number(self, field: str, kind: type) -> int:
        return self._table.GetSlot(self._slot(field), 0, kind)

    def text(self, field: str) -> str:
        return self.vector(field, 1).decode(errors="replace")

    def floats(self, field: str) -> tuple[float, ...]:
        return tuple(value for (value,) in struct.iter_unpack("<f", self.vector(field, 4)))

    def vector(self, field: str, item_bytes: int) -> bytes:
        places = self._items(field, item_bytes)
        return self.content[places.start : places.stop]

    def table(self, field: str, schema: dict[str, int]) -> "_Fields":
        if not (offset := self._table.Offset(self._slot(field))):
            raise ValueError(f"no {field}")
        return self._table_at(self._table.Pos + offset, schema)

    def tables(self, field: str, schema: dict[str, int]) -> list["_Fields"]:
        return [self._table_at(place, schema) for place in self._items(field, 4)]

    def _table_at(self, place: int, schema: dict[str, int]) -> "_Fields":
        return _Fields(self.content, self._table.Indirect(place), schema)

    def _items(self, field: str, item_bytes: int) -> range:
        """Where each item of a vector starts."""
        if not (offset := self._table.Offset(self._slot(field))):
            return range(0)
        start = self._table.Vector(offset)
        stop = start + item_bytes * self._table.VectorLen(offset)
        if stop > len(self.content):
            raise ValueError(f"{field} is cut short")
        return range(start, stop, item_bytes)

    def _slot(self, field: str) -> int:
        return 4 + 2 * self._schema[field]  # after the vtable's own size and the table's
