"""Checks the file that a command is asked to write, before the command spends time on its content."""

from contextlib import suppress
from pathlib import Path

from togi.errors import InputError


def check_output(output: Path, *sources: Path) -> None:
    with suppress(OSError):  # reading or writing will meet it too, and explain it
        if output.is_dir():
            raise InputError(f"'{output}' is a directory. Name a file to write.")
        if not output.parent.is_dir():
            raise InputError(f"'{output}' cannot be written: its folder does not exist.")
        if output.is_file() and any(output.samefile(source) for source in sources):
            raise InputError(f"'{output}' is a file that the command reads. Name another to write.")
