"""The lines of TensorFlow Lite's logger."""

import sys
from typing import TextIO

from togi.cli.terminal import printable


def info(text: str, stream: TextIO | None = None) -> None:
    """Flushed, since a script may read the lines while the tool runs."""
    print(f"INFO: {printable(text)}", file=stream, flush=True)


def warn(text: str) -> None:
    print(f"WARN: {printable(text)}", file=sys.stderr)
