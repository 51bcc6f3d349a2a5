"""What a configuration file says, whatever its format."""

import logging
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath

from togi.delegates.documents import Field
from togi.delegates.policy import Policy

_LONGEST_NAME = 255

_log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Config:
    policy: Policy = field(default_factory=Policy)
    delegates: tuple[str, ...] | None = None
    """As on the command line. Those that the caller names come instead."""
    settings: Mapping[str, Mapping[str, object]] = field(default_factory=dict)
    """By the delegate's name. They hold wherever it is named."""
    cache_dir: Path | None = None
    cache_key: str | None = None
    is_for_ryzen_ai: bool = False
    is_secret: bool = False
    """Whether it asks for an encrypted cache."""


def read_path(field: Field, base: Path) -> Path:
    if "\0" in field.text():
        raise field.wrong("a path")
    return (base / os.path.expanduser(field.text())).absolute()  # noqa: PTH111 (Path's raises without a home)


def read_cache_dir(field: Field, base: Path) -> Path | None:
    if field.value in (None, ""):
        return None
    if os.name != "nt" and "\\" in field.text() and not PureWindowsPath(field.text()).anchor:
        field = Field(field.text().replace("\\", "/"), field.path, field.key)
    elif os.name != "nt" and PureWindowsPath(field.text()).drive and not field.text().startswith("/"):
        _log.warning("In '%s', %s is a Windows path. togi's own cache is used.", field.path, field.key)
        return None
    return read_path(field, base)


def read_cache_key(field: Field) -> str | None:
    if field.value in (None, ""):
        return None
    key = field.text()
    is_name = key.isprintable() and key.strip(". ") and not set(key) & set("/\\:")
    if not is_name or len(key.encode()) > _LONGEST_NAME:
        raise field.wrong("the name of one folder, with no '/', '\\' or ':'")
    return key
