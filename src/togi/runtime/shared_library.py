"""Opens a shared library that `togi export` wrote. It needs NumPy alone."""

import ctypes
import json
import mmap
import struct
from pathlib import Path
from typing import Any

from togi import host
from togi.errors import ModelError, TargetError
from togi.runtime.metadata import decode_spec
from togi.specs import TensorSpec

INTERFACE_KEY, INTERFACE_VERSION = "togi_interface", 1

_METADATA_START = f'{{\n  "{INTERFACE_KEY}": '.encode()
_MAGIC_NUMBERS = (b"\x7fELF", b"MZ", b"\xcf\xfa\xed\xfe")
_SUFFIXES = (".so", ".dylib", ".dll")

_POINTER, _INT, _TEXT = ctypes.c_void_p, ctypes.c_int, ctypes.c_char_p

_opened: dict[Path, list[tuple[int, int]]] = {}
"""The device and the inode of each file that has been opened under a path."""


def find_shared_library(path: Path) -> Path | None:
    """The library that `path` is, or that it holds as the folder of an export."""
    try:
        if path.is_dir():
            name = json.loads((path / "metadata.json").read_bytes())["name"]
            return next((file for s in _SUFFIXES if (file := path / f"lib{name}{s}").is_file()), None)
        if path.is_file():  # and not a pipe, which can be read only once
            with path.open("rb") as stream:
                return path if stream.read(4).startswith(_MAGIC_NUMBERS) else None
    except (OSError, ValueError, KeyError, TypeError):
        pass
    return None


class SharedLibrary:
    """The functions of the export's header, and the figures of its metadata."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._metadata = metadata = _read_metadata(path)
        _check_machine(path, metadata)
        self.inputs = tuple(map(decode_spec, metadata["inputs"]))
        self.outputs = tuple(map(_output_spec, metadata["outputs"]))
        self.default_threads: int | None = metadata["threads"]
        self.most_threads: int = metadata["most_threads"]
        self.state_bytes: int = metadata.get("state_bytes", 0)
        self._handle = _open(path)
        self.input = self._function("input", _POINTER, _POINTER, _INT)
        self.output = self._function("output", _POINTER, _POINTER, _INT)
        self.output_extent = self._function("output_extent", ctypes.c_int64, _POINTER, _INT, _INT)
        self.message = self._function("message", _TEXT, _INT)
        self.team_init = self._function("team_init", None, _POINTER, _INT, _POINTER)
        self.run_with = self._function("run_with", _INT, _POINTER, _POINTER)
        self.serve = self._function("serve", None, _POINTER, _INT)
        self._check_features()

    def arena_bytes(self, threads: int) -> int:
        return _for_threads(self._metadata["arena_bytes_by_threads"], threads)

    def team_bytes(self, threads: int) -> int:
        return _for_threads(self._metadata["team_bytes_by_threads"], threads)

    def _function(self, name: str, result: Any, *parameters: Any) -> Any:
        try:
            return ctypes.CFUNCTYPE(result, *parameters)((f"{self._metadata['name']}_{name}", self._handle))
        except AttributeError as error:
            raise ModelError(f"'{self.path}' is not a whole export: {error}") from None

    def _check_features(self) -> None:
        feature, missing = self._function("missing_feature", _TEXT, _INT), list[str]()
        while name := feature(len(missing)):
            missing.append(name.decode())
        if self._function("target", _TEXT)() is None:
            raise TargetError(
                f"'{self.path}' needs features that this CPU lacks: {', '.join(missing)}. "
                "Export the model again for a target that this CPU supports."
            )


def _output_spec(fields: dict[str, Any]) -> TensorSpec:
    """An extent that the data decides is free, as it is for any other model."""
    shape = [None if axis in fields["counted_axes"] else n for axis, n in enumerate(fields["shape"])]
    return decode_spec(fields | {"shape": shape})


def _for_threads(sizes: dict[str, int], threads: int) -> int:
    return sizes["first"] + (threads - 1) * sizes["each_further"]


def _read_metadata(path: Path) -> dict[str, Any]:
    """From the file's bytes, so that no code runs from a library that is not an export for this machine."""
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            start = content.rfind(_METADATA_START)
            if start < 0:
                raise ModelError(
                    f"'{path}' was not written by `togi export --format shared`, or is cut short."
                )
            metadata = json.loads(content[start : content.find(b"\0", start)])
            _check_whole(content)
    except (OSError, ValueError) as error:
        raise ModelError(f"'{path}' is damaged or unreadable: {error}") from None
    if metadata[INTERFACE_KEY] != INTERFACE_VERSION:
        raise ModelError(
            f"'{path}' has version {metadata[INTERFACE_KEY]} of the C interface, and this togi knows "
            f"version {INTERFACE_VERSION}. Export and load with the same togi."
        )
    return metadata


def _check_whole(content: mmap.mmap) -> None:
    """The system's loader crashes on an ELF file that is cut short. Its section table comes last."""
    if content[:4] == b"\x7fELF":
        layout = "<40xQ10xHH" if content[4] == 2 else "<32xI10xHH"
        table, entry_bytes, entries = struct.unpack_from(layout, content)
        if table + entry_bytes * entries > len(content):
            raise ValueError("it is cut short")


def _check_machine(path: Path, metadata: dict[str, Any]) -> None:
    here = f"{host.architecture()} {host.system()}"
    if (there := f"{metadata['architecture']} {metadata['system']}") != here:
        raise TargetError(
            f"'{path}' was exported for {there}, and this machine is {here}. Export it for this machine."
        )


def _open(path: Path) -> ctypes.CDLL:
    """The system's loader knows a library by its path, so a new export there gets a new spelling of it."""
    path, status = path.absolute(), path.stat()
    files = _opened.setdefault(path, [])
    if (identity := (status.st_dev, status.st_ino)) not in files:
        files.append(identity)
    try:
        return ctypes.CDLL(f"{path.parent}/{'./' * files.index(identity)}{path.name}")
    except OSError as error:
        raise ModelError(f"'{path}' cannot be loaded: {error}") from None
