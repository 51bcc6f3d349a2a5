"""Checks the files that a command is asked to write, before the command spends time on their content."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from togi.cli.array_files import ARRAY_SUFFIXES
from togi.errors import InputError, ModelError
from togi.net_files import find_net_files


def check_output(output: Path, *sources: Path) -> None:
    with suppress(OSError):  # reading or writing will meet it too, and explain it
        if output.is_dir():
            raise InputError(f"'{output}' is a directory. Name a file to write.")
        if not output.parent.is_dir():
            raise InputError(f"'{output}' cannot be written: its folder does not exist.")
        if output.is_file() and any(output.samefile(file) for source in sources for file in _files(source)):
            raise InputError(f"'{output}' is a file that the command reads. Name another to write.")


def outputs_in(output: Path, folder: Path, files: Sequence[Path], *others: Path) -> dict[Path, Path]:
    """A .npz file for each of the `files` of `folder`, at the same place in `output`, which is created.

    `others` are further files that the command reads.
    """
    if output.is_file() or (output.suffix in ARRAY_SUFFIXES and not output.is_dir()):
        raise InputError(f"'{output}' names a file, but a folder of inputs needs a folder for its outputs.")
    if output.resolve().is_relative_to(folder.resolve()):
        raise InputError(f"'{output}' lies in the folder of the inputs. Name a folder outside '{folder}'.")
    read = {path.resolve() for path in (*files, *others)}
    sources: dict[Path, Path] = {}
    for file in files:
        path = output / file.relative_to(folder).with_suffix(".npz")
        if path.resolve() in read:
            raise InputError(f"'{path}' is a file that the command reads. Name another folder to write to.")
        if sources.setdefault(path, file) != file:
            raise InputError(f"'{sources[path]}' and '{file}' would both be written to '{path}'. Rename one.")
    for parent in sorted({path.parent for path in sources}):
        try:
            parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"The folder '{parent}' cannot be created: {error.strerror}.") from None
    return {file: path for path, file in sources.items()}


def _files(source: Path) -> list[Path]:
    """A Caffe2 model is several."""
    with suppress(ModelError):  # not every source is a model
        return [file for file in find_net_files(source) or [source] if file]
    return [source]
