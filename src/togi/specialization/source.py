"""A model as the user gave it: known by a digest of its content, and parsed only on demand."""

import hashlib
import mmap
import os
import sys
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from togi.errors import InputError, ModelError
from togi.host.files import hold_open
from togi.net_files import NetFiles, find_net_files
from togi.specialization.shapes import as_shape
from togi.specs import Entry

if TYPE_CHECKING:
    import onnx_ir as ir


class ModelProto(Protocol):
    """Stands in for `onnx.ModelProto`, which takes a second to import."""

    ir_version: int

    def SerializeToString(self) -> bytes: ...


ModelLike = str | os.PathLike[str] | bytes | bytearray | memoryview | ModelProto


class MemorySource:
    """A model that is given as bytes, and so has no data files."""

    def __init__(self, content: bytes) -> None:
        self._content = content
        self.digest = hashlib.sha256(content).hexdigest()

    def content(self) -> bytes:
        return self._content

    def digest_data_files(self, names: Iterable[str]) -> dict[str, str]:
        return {}

    def data_files(self, model: "ir.Model") -> list[str]:
        return []

    @contextmanager
    def parsed(self, entry: Entry | None = None) -> Iterator["ir.Model"]:
        yield _parse(self._content, entry)


class FileSource:
    """A model on disk. Its bytes are not kept in memory, but the file is kept open.

    A model with free dimensions is parsed again for each new shape, when a temporary file may be long gone.
    """

    def __init__(self, path: Path, digest: str, data_digests: dict[str, str]) -> None:
        self._path = path
        self.digest = digest
        self._data_digests = data_digests
        self._descriptor: int | None = None
        with suppress(OSError):  # only compiling needs the file, and it explains its absence
            self._descriptor = hold_open(path)
            weakref.finalize(self, os.close, self._descriptor)

    def __reduce__(self) -> tuple[Any, ...]:
        """A model in one file travels whole. One with data files, which can be gigabytes, goes by path."""
        if self._data_digests:
            return FileSource, (self._path, self.digest, self._data_digests)
        return MemorySource, (self.content(),)

    def digest_data_files(self, names: Iterable[str]) -> dict[str, str]:
        """From now on, a change to these files counts as a change to the model."""
        for name in names:
            path = self._path.parent / name
            if (digest := _file_digest(path)) is None:
                raise ModelError(f"The model's data file '{path}' is missing or unreadable. Put it back.")
            self._data_digests[name] = digest
        return self._data_digests

    def data_files(self, model: "ir.Model") -> list[str]:
        """By relative names, so that a copy of the model in another folder is judged by its own data."""
        from togi.frontends import external_files

        folder = self._path.parent
        return [str(p.relative_to(folder) if p.is_relative_to(folder) else p) for p in external_files(model)]

    @contextmanager
    def parsed(self, entry: Entry | None = None) -> Iterator["ir.Model"]:
        """Raises, at the latest when the block ends, if the model is no longer the one that was digested."""
        if _file_digest(self._path) != self.digest and not self._data_digests:
            yield _parse(self.content(), entry)
            return
        self._check_unchanged()
        yield _parse(self._path, entry)
        self._check_unchanged()  # weights are mapped, so a write during the block reached them

    def _check_unchanged(self) -> None:
        for name, digest in {self._path.name: self.digest, **self._data_digests}.items():
            if _file_digest(self._path.parent / name) != digest:
                raise _changed(self._path.parent / name)

    def content(self) -> bytes:
        """As it was digested."""
        if self.digest == hashlib.sha256().hexdigest():  # An empty file cannot be mapped.
            return b""
        if self._descriptor is not None:
            # Mapped and not read, because a forked process shares the descriptor's position.
            with (
                suppress(OSError, ValueError),
                mmap.mmap(self._descriptor, 0, access=mmap.ACCESS_READ) as file,
            ):
                if hashlib.sha256(content := file[:]).hexdigest() == self.digest:
                    return content
        raise _changed(self._path)


class NetsSource:
    """A Caffe2 model, which is up to three files. Each is kept, and travels, like a model in one file.

    The nets declare no inputs, so the caller's `shapes` are a part of the model.
    """

    def __init__(self, paths: NetFiles, shapes: Mapping[str, Sequence[int]]) -> None:
        self._shapes = {name: as_shape(name, shape) for name, shape in shapes.items()}
        self._files = [(path, _open_file(path)) if path else None for path in paths]
        digests = [file and file[1].digest for file in self._files]
        self.digest = hashlib.sha256(repr((digests, self._shapes)).encode()).hexdigest()

    def digest_data_files(self, names: Iterable[str]) -> dict[str, str]:
        return {}

    def data_files(self, model: "ir.Model") -> list[str]:
        return []

    @contextmanager
    def parsed(self, entry: Entry | None = None) -> Iterator["ir.Model"]:
        from togi import frontends
        from togi.frontends.caffe2.reader import read_caffe2

        frontends.refuse_entry(entry)
        predict, init, value_info = (
            file and frontends.Source(memoryview(file[1].content()), file[0]) for file in self._files
        )
        assert predict is not None
        yield frontends.with_random_state(read_caffe2(predict, init, value_info, self._shapes))


class EnteredSource:
    """A TFLite model by another entry than its default one."""

    def __init__(self, whole: MemorySource | FileSource | NetsSource, entry: Entry) -> None:
        self._whole, self._entry = whole, entry
        self.digest = hashlib.sha256(f"{whole.digest}{entry}".encode()).hexdigest()

    def digest_data_files(self, names: Iterable[str]) -> dict[str, str]:
        return {}

    def data_files(self, model: "ir.Model") -> list[str]:
        return []

    def parsed(self) -> AbstractContextManager["ir.Model"]:
        return self._whole.parsed(self._entry)


Source = MemorySource | FileSource | NetsSource | EnteredSource


def with_signature(model: ModelLike, signature: str | None) -> ModelLike | Source:
    """The part of `model` that a TFLite signature leads to, or without one, `model` as it is."""
    if signature is None:
        return model
    if not isinstance(signature, str):
        raise InputError(f"`signature` must be a key such as 'serving_default', not {signature!r}.")
    whole = open_source(model)
    assert not isinstance(whole, EnteredSource)
    return EnteredSource(whole, Entry(signature))


def open_source(model: ModelLike | Source, shapes: Mapping[str, Sequence[int]] | None = None) -> Source:
    if isinstance(model, Source):
        return model
    if isinstance(model, bytes | bytearray | memoryview):
        return MemorySource(bytes(model))
    if isinstance(model, str | os.PathLike):
        nets = find_net_files(Path(model))
        return NetsSource(nets, shapes or {}) if nets else _open_file(Path(model))
    # Whoever holds a ModelProto has imported onnx.
    if isinstance(model, getattr(sys.modules.get("onnx"), "ModelProto", ())):
        return MemorySource(_serialize(model))
    raise InputError(f"A model is a path, bytes or an onnx.ModelProto, not {type(model).__name__}.")


def _open_file(path: Path) -> MemorySource | FileSource:
    if digest := _file_digest(path):
        return FileSource(path.absolute(), digest, {})
    with suppress(OSError):
        if path.is_fifo():  # it can be read only once
            return MemorySource(path.read_bytes())
        if path.is_char_device():  # it may never end
            raise ModelError(f"'{path}' is a device, not a model file.")
    _parse(path)  # the frontends know best how to say what is wrong with a path
    raise ModelError(f"'{path}' cannot be read.")


def _serialize(proto: ModelProto) -> bytes:
    from google.protobuf.message import EncodeError  # type: ignore[import-untyped, unused-ignore]

    try:
        return proto.SerializeToString()
    except (EncodeError, ValueError) as error:
        raise ModelError(
            f"The ModelProto cannot be serialised ({error}). "
            "Save a model of more than 2 GB with external data, and pass its path."
        ) from None


def _parse(source: Path | bytes, entry: Entry | None = None) -> "ir.Model":
    from togi.frontends import read_model, with_random_state

    return with_random_state(read_model(source, entry=entry))


def _file_digest(path: Path) -> str | None:
    """None for anything but a readable, regular file."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
    return None


def _changed(path: Path) -> ModelError:
    return ModelError(f"'{path}' has changed or gone since `togi.compile` read it. Compile the model again.")
