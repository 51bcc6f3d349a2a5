"""`config=`: togi's own TOML, or Ryzen AI's JSON."""

import os
from pathlib import Path

from togi.delegates.config.own import read_own
from togi.delegates.config.settings import Config
from togi.delegates.config.vaip import read_vaip
from togi.delegates.documents import parse_json, parse_toml, read_text
from togi.errors import InputError

__all__ = ["Config", "read_config"]


def read_config(file: str | os.PathLike[str]) -> Config:
    if not isinstance(file, str | os.PathLike):
        raise InputError(f"`config` must be the path of a TOML or JSON file, not {type(file).__name__}.")
    path = Path(file)
    text = read_text(path)
    if path.suffix.lower() == ".json" or text.lstrip().startswith("{"):
        return read_vaip(parse_json(text, path))
    return read_own(parse_toml(text, path), Config())
