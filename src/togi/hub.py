"""Fetches a model that is named `hf:OWNER/REPO/FILE` from the Hugging Face Hub."""

import logging
import mmap
import os
import posixpath
import re
from pathlib import Path
from typing import Any, TypeVar

from togi.errors import InputError, ModelError
from togi.extras import the_extra
from togi.runtime.artifact_file import is_artifact_file

_log = logging.getLogger(__name__)

_PREFIX = "hf:"

# An entry of TensorProto.external_data whose key is "location", up to the length of its value. Finding these
# by their bytes spares a cache hit the import of onnx. The pattern leads with its literal, to be fast.
_LOCATION = re.compile(rb"\x0a\x08location\x12([\x80-\xff]?[\x00-\x7f])")
_EXTERNAL_DATA_TAG = b"\x6a"

_Source = TypeVar("_Source")


def is_reference(source: object) -> bool:
    return isinstance(source, str) and source.startswith(_PREFIX)


def resolve(source: _Source) -> _Source | Path:
    """The path of the downloaded model for a reference to the hub. Any other source stays as it is."""
    return _fetch(str(source)) if is_reference(source) else source


def _fetch(reference: str) -> Path:
    parts = reference.removeprefix(_PREFIX).split("/")
    if len(parts) < 3 or any(part in ("", ".", "..") for part in parts):
        raise InputError(
            f"'{reference}' must have the form hf:OWNER/REPO/FILE, "
            "as in hf:Xenova/all-MiniLM-L6-v2/onnx/model.onnx."
        )
    repository, name = "/".join(parts[:2]), "/".join(parts[2:])
    path = _download(repository, name, revision=None)
    if is_artifact_file(path):
        raise ModelError(
            f"'{reference}' is a .togi file, which is machine code, so togi does not run it from the hub. "
            f"If you trust it, pass '{path}'."
        )
    # The client keeps each commit in a folder of its name. The data must be of the model's own commit.
    commit = path.parents[name.count("/")].name
    for location in _data_files(path):
        _download(repository, posixpath.join(posixpath.dirname(name), location), commit)
    return path


def _download(repository: str, name: str, revision: str | None) -> Path:
    client = _import_client()
    _log.info("Fetching %s from %s", name, repository)
    try:
        return Path(client.hf_hub_download(repository, name, revision=revision))
    except Exception as error:  # Those of its HTTP library come through too, and share no base with its own.
        cause, advice = _explain(error, client.errors)
        raise ModelError(f"'{_PREFIX}{repository}/{name}' cannot be fetched: {cause}. {advice}") from error


def _import_client() -> Any:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    try:
        import huggingface_hub.constants
        import huggingface_hub.errors
    except ImportError:
        raise InputError(f"A model named hf:... needs {the_extra('hub')}") from None
    huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY = True  # in case it had been imported before
    return huggingface_hub


def _explain(error: Exception, errors: Any) -> tuple[str, str]:
    if isinstance(error, errors.GatedRepoError):
        return "the repository is gated", "Ask its owner for access, and set HF_TOKEN."
    if isinstance(error, errors.RepositoryNotFoundError):
        return "the repository does not exist, or is private", "Check its name, or set HF_TOKEN."
    if isinstance(error, errors.LocalEntryNotFoundError):
        return (
            "the hub gives no answer, and no copy is here",
            "Check the name, the connection and HF_HUB_OFFLINE.",
        )
    if isinstance(error, errors.EntryNotFoundError):
        return "the repository has no such file", "Check its name and folder."
    first_line = str(error).strip().partition("\n")[0].rstrip(".")
    return first_line or type(error).__name__, "Check the name, or try again."


def _data_files(model: Path) -> list[str]:
    """The external data files inside the model's folder. The ONNX reader refuses others, and says why."""
    if model.stat().st_size == 0:
        return []
    locations = set()
    with model.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        for match in _LOCATION.finditer(content):
            length = sum((byte & 0x7F) << 7 * position for position, byte in enumerate(match[1]))
            # Metadata has entries of the same form, under other tags.
            header = _EXTERNAL_DATA_TAG + _varint(len(match[0]) + length)
            if content[max(match.start() - len(header), 0) : match.start()] == header:
                location = content[match.end() : match.end() + length].decode(errors="replace")
                locations.add(posixpath.normpath(location))
    return sorted(name for name in locations if name.split("/")[0] not in ("", ".", ".."))


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)
