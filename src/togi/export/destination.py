"""Puts an export in its place, whole or not at all, and over nothing but an earlier export."""

import json
import os
import shutil
import stat
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from togi.errors import InputError
from togi.export.folder import METADATA
from togi.host.files import write_atomically
from togi.runtime.shared_library import INTERFACE_KEY


def check_file(path: Path, source: Path | None) -> None:
    if os.path.isdir(path):  # noqa: PTH112, since this one never raises
        raise InputError(f"'{path}' is a directory. Name a file to write.")
    _check_parent(path)
    with suppress(OSError):
        if source and path.samefile(source):
            raise InputError(f"'{path}' is the model itself. Name another file to write.")


def check_folder(folder: Path, names: list[str]) -> None:
    """A file of one of these names may be replaced only if the folder holds an export."""
    if not os.path.lexists(folder):
        _check_parent(folder)
    elif not os.path.isdir(folder):  # noqa: PTH112
        raise InputError(f"'{folder}' is a file, but this export is a folder. Name a folder to write.")
    elif (taken := [n for n in names if os.path.lexists(folder / n)]) and not _holds_export(folder):
        raise InputError(
            f"'{folder}' holds {', '.join(taken)}, which togi did not write and would overwrite. "
            "Name a new or an empty folder."
        )


def write_executable(path: Path, content: bytes) -> None:
    with write_atomically(path) as file:
        file.write(content)
        mode = os.fstat(file.fileno()).st_mode
        if stat.S_ISREG(mode) and hasattr(os, "fchmod"):
            os.fchmod(file.fileno(), mode | (mode & 0o444) >> 2)  # whoever may read it may run it


def write_folder(folder: Path, files: Mapping[str, bytes]) -> None:
    """Every file is complete before the first takes its place. Other files in the folder stay."""
    check_folder(folder, list(files))
    exists = folder.is_dir()
    try:
        staging = Path(tempfile.mkdtemp(".partial", ".togi-", folder if exists else folder.parent))
        try:
            (whole := staging / "export").mkdir()  # with the user's permissions, unlike its parent
            for name, content in files.items():
                (whole / name).write_bytes(content)
            for name in files if exists else ["."]:
                (whole / name).replace(folder / name)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
    except OSError as error:
        raise InputError(f"'{folder}' cannot be written: {error.strerror}.") from error


def _check_parent(path: Path) -> None:
    if not os.path.isdir(path.parent):  # noqa: PTH112
        raise InputError(f"'{path}' cannot be written: its folder does not exist.")


def _holds_export(folder: Path) -> bool:
    try:
        return INTERFACE_KEY in json.loads((folder / METADATA).read_bytes())
    except (OSError, ValueError, TypeError):
        return False
