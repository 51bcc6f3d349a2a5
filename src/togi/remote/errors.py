"""What goes wrong on the way to another machine."""

import shutil

from togi.errors import TogiError

_LINES_QUOTED = 8


class RemoteError(TogiError):
    """An emulator or a board is missing, cannot be reached, or failed to run the model."""


def required_program(name: str, package: str) -> str:
    path = shutil.which(name)
    if path is None:
        raise RemoteError(f"'{name}' is not installed. On Debian and Ubuntu: apt install {package}")
    return path


def quoted(messages: bytes) -> str:
    """The end of what a program said, indented to follow a sentence."""
    lines = messages.decode(errors="replace").strip().splitlines()
    return "".join(f"\n  {line}" for line in lines[-_LINES_QUOTED:])
