"""Writes reports. One that cannot be written costs a warning, and never the inference."""

import json
import logging
import re
from contextlib import suppress
from pathlib import Path
from typing import Literal

from togi.errors import TogiError
from togi.host.files import write_atomically

_log = logging.getLogger(__name__)


def write_report(path: Path, document: object) -> None:
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with write_atomically(path, private=True) as file:
            file.write(json.dumps(document, indent=2, default=str).encode() + b"\n")
    except (OSError, TogiError) as error:
        _log.warning("The report '%s' cannot be written: %s", path, getattr(error, "strerror", None) or error)


def subgraph_report(folder: Path, number: int, kind: Literal["ops", "profile"]) -> Path:
    return folder / f"subgraph_{number}_{kind}.json"


def remove_subgraph_reports(folder: Path) -> None:
    """Those of an earlier partition would pass for this one's."""
    with suppress(OSError):
        for path in folder.iterdir():
            if re.fullmatch(r"subgraph_[0-9]+_(ops|profile)\.json", path.name):
                path.unlink(missing_ok=True)
