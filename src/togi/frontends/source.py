"""Fetches a model's bytes and tells their format, or says what they are instead."""

import contextlib
import enum
import mmap
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from togi.errors import InputError, ModelError, UnsupportedError
from togi.limits import within_memory

_PASS_A_MODEL = "Pass an .onnx or .tflite model, or a folder with Caffe2's init and predict nets."
_DOWNLOAD_AGAIN = "Download or export it again."

# What people mistake for a model: its first bytes, what it is, and what to do.
_LOOKALIKES = (
    (rb"version https://git-lfs", "a Git LFS pointer", "Run `git lfs pull` to fetch the real file."),
    (rb"/annex/objects/", "a git-annex pointer", "Run `git annex get` to fetch the real file."),
    (
        rb"(\xef\xbb\xbf)?\s*<(?i:!doctype|html|head|body|\?xml)",
        "an HTML or XML page",
        "If it is a download, fetch the raw file instead of the page that shows it.",
    ),
    (rb"\x89TOGI\r\n\x1a", "a compiled .togi file", "Open it with `togi.load`."),
    (
        rb"PK\x03\x04",
        "a zip archive, such as a PyTorch checkpoint or a Keras file",
        "Unpack the model from it, or export the network to ONNX or TFLite.",
    ),
    (rb"\x80[\x02-\x05]", "a Python pickle, such as a PyTorch checkpoint", "Export the network to ONNX."),
    (rb"\x89HDF\r\n\x1a\n", "an HDF5 file, such as a Keras checkpoint", "Convert the network to TFLite."),
    (rb'.{4}\0{4}\{"', "a safetensors file, which holds weights alone", "Export the network to ONNX."),
    (rb"GGUF", "a GGUF file", "Export the network to ONNX."),
    (rb".{4}ORTM", "in ONNX Runtime's own .ort format", "Pass the .onnx file that it was made from."),
    (rb"\x1f\x8b|\xfd7zXZ|BZh\d|\x28\xb5\x2f\xfd|.{257}ustar", "an archive", "Unpack it first."),
    (rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|BM.{4}\0{4}|RIFF.{4}WEBP", "a picture", _PASS_A_MODEL),
    (rb"\x93NUMPY", "a NumPy array", _PASS_A_MODEL),
)
_TEXT = re.compile(rb"[\t\n\r -~]+\Z")
_HEADER_BYTES = 512

# The protobuf tags of ModelProto's fields. ONNX has no magic number, but a file starts with one of these.
_ONNX_FIRST_BYTES = b"\x08\x12\x1a\x22\x28\x32\x3a\x42\x72\xa2\xca"


class Format(enum.Enum):
    ONNX = "ONNX"
    TFLITE = "TFLite"
    CAFFE2 = "Caffe2"


class DamageError(Exception):
    """A reader's finding about a malformed model, which `naming_the_model` words for the user."""


@dataclass(frozen=True)
class Source:
    """The bytes of a model, and the file that they came from, if any."""

    content: memoryview
    path: Path | None = None

    @classmethod
    def open(cls, source: str | os.PathLike[str] | bytes) -> Self:
        if isinstance(source, bytes | bytearray | memoryview):
            return cls(memoryview(bytes(source)))
        if not isinstance(source, str | os.PathLike):
            raise InputError(f"A model is a path, bytes or an onnx.ModelProto, not {type(source).__name__}.")
        return cls(_read_file(Path(source)), Path(source))

    @property
    def label(self) -> str:
        """What messages call the model at the start of a sentence."""
        return f"'{self.path}'" if self.path else "The model data"

    def recognise(self) -> Format:
        """For a model in one file, which a Caffe2 model never is."""
        header = bytes(self.content[:_HEADER_BYTES])
        if not header:
            raise ModelError(f"{self.label} is empty. {_DOWNLOAD_AGAIN}")
        if header[4:8] == b"TFL3":
            return Format.TFLITE
        self.refuse_lookalikes("an ONNX or TFLite model")
        if _TEXT.match(header):
            raise ModelError(f"{self.label} is text, not an ONNX or TFLite model. {_PASS_A_MODEL}")
        if header[0] in _ONNX_FIRST_BYTES:
            return Format.ONNX
        raise ModelError(
            f"{self.label} is not an ONNX or TFLite model: it starts with {header[:8]!r}. {_PASS_A_MODEL}"
        )

    def refuse_lookalikes(self, wanted: str) -> None:
        header = bytes(self.content[:_HEADER_BYTES])
        for pattern, kind, advice in _LOOKALIKES:
            if re.match(pattern, header, re.DOTALL):
                raise ModelError(f"{self.label} is {kind}, not {wanted}. {advice}")


@contextlib.contextmanager
def naming_the_model(label: str, model_format: Format) -> Iterator[None]:
    """Words whatever goes wrong inside a reader as an error that names the model."""
    try:
        with within_memory("it"):
            yield
    except DamageError as damage:
        raise ModelError(
            f"{label} is not a valid {model_format.value} model: {damage}. {_DOWNLOAD_AGAIN}"
        ) from damage
    except (ModelError, UnsupportedError) as error:
        raise type(error)(f"{label} cannot be imported: {error}") from error


def _read_file(path: Path) -> memoryview:
    try:
        with path.open("rb") as file:
            try:
                return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
            except (ValueError, OSError):  # Empty files and pipes cannot be mapped.
                return memoryview(file.read())
    except FileNotFoundError:
        raise ModelError(f"'{path}' does not exist. Check the path.") from None
    except OSError as error:
        raise ModelError(
            f"'{path}' cannot be read: {error.strerror}. Check the path and its permissions."
        ) from None
    except ValueError as error:
        raise ModelError(f"{str(path)!r} is not a valid path: {error}.") from None
