"""Keeps the compiler's results on disk.

The cache only ever saves time: an entry that is absent, damaged or untrusted is a miss, and one that cannot
be written is dropped. It takes no locks, because entries appear by an atomic rename and two processes that
race on a key write the same content.
"""

import functools
import hashlib
import importlib.util
import json
import logging
import os
import re
import stat
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, Self, TypeVar

from togi.errors import InputError, TogiError
from togi.host.files import PARTIAL_PATTERN, write_atomically
from togi.runtime.artifact import Artifact
from togi.runtime.artifact_file import read_artifact, write_artifact

T = TypeVar("T")
CacheChoice = bool | Path
"""Whether to use the user's cache, or a folder to use in its place."""

_DEFAULT_LIMIT_MB = 2000
_ABANDONED_AFTER_SECONDS = 3600
_ENTRY_NAME = re.compile(r"[0-9a-f]{64}\.(togi|record)")

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Entry:
    path: Path
    size: int
    last_used: float

    @property
    def is_artifact(self) -> bool:
        return self.path.suffix == ".togi"


@dataclass(frozen=True)
class Cache:
    """Artifacts and small JSON records, each under a key from `cache_key`.

    The directory may hold other files too, which are never touched.
    """

    directory: Path
    limit_bytes: int

    @classmethod
    def from_environment(cls) -> Self:
        return cls(_configured_directory(), _configured_limit())

    @classmethod
    def chosen(cls, choice: CacheChoice) -> Self | None:
        if isinstance(choice, Path):
            return cls(choice, _configured_limit())
        return cls.from_environment() if choice else None

    def load_artifact(self, key: str) -> Artifact | None:
        return self._load(f"{key}.togi", lambda file: read_artifact(file, "The entry"))

    def store_artifact(self, key: str, artifact: Artifact) -> None:
        # One that can never fit would push every other entry out before it went itself.
        if artifact.weights.nbytes + len(artifact.code) < self.limit_bytes:
            self._store(f"{key}.togi", lambda file: write_artifact(artifact, file))

    def load_record(self, key: str) -> dict[str, Any] | None:
        return self._load(f"{key}.record", _read_record)

    def store_record(self, key: str, record: dict[str, Any]) -> None:
        self._store(f"{key}.record", lambda file: _write_record(record, file))

    def entries(self) -> list[Entry]:
        """The most recently used first."""
        entries = [entry for entry in self._list("*") if _ENTRY_NAME.fullmatch(entry.path.name)]
        return sorted(entries, key=lambda entry: entry.last_used, reverse=True)

    def clear(self) -> None:
        for entry in self.entries() + self._abandoned():
            try:
                entry.path.unlink(missing_ok=True)
            except OSError as error:
                raise InputError(f"'{entry.path}' cannot be removed: {error.strerror}.") from None

    def _load(self, name: str, read: Callable[[BinaryIO], T]) -> T | None:
        path = self.directory / name
        try:
            if not path.is_file():
                return None
            with path.open("rb") as file:
                _check_private(os.fstat(file.fileno()))
                content = read(file)
        except (OSError, ValueError, TogiError) as error:
            _log.info("Ignoring %s: %s", path, error)
            return None
        with suppress(OSError):
            os.utime(path)
        return content

    def _store(self, name: str, write: Callable[[BinaryIO], None]) -> None:
        try:
            self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            with write_atomically(self.directory / name, private=True) as file:
                write(file)
        except (OSError, TogiError) as error:
            _log.info("Not keeping the result in the cache: %s", error)
        else:
            self._evict()

    def _evict(self) -> None:
        unwanted, total = self._abandoned(), 0
        for entry in self.entries():
            total += entry.size
            if total > self.limit_bytes:
                unwanted.append(entry)
        for entry in unwanted:
            with suppress(OSError):
                entry.path.unlink()

    def _abandoned(self) -> list[Entry]:
        """What processes left behind when they were killed in the middle of a write."""
        deadline = time.time() - _ABANDONED_AFTER_SECONDS
        return [entry for entry in self._list(PARTIAL_PATTERN) if entry.last_used < deadline]

    def _list(self, pattern: str) -> list[Entry]:
        entries = []
        with suppress(OSError):
            for path in self.directory.glob(pattern):
                with suppress(OSError):  # another process has just evicted it
                    status = path.stat()
                    entries.append(Entry(path, status.st_size, status.st_mtime))
        return entries


def cache_key(*parts: object) -> str:
    """The key of a result that depends on `parts`, which are JSON values, and on the compiler's own code."""
    return hashlib.sha256(json.dumps([code_version(), *parts]).encode()).hexdigest()


@functools.cache
def code_version() -> str:
    """A digest of togi's source and llvmlite's version. A release number would miss edits to a checkout."""
    package = Path(__file__).parents[1]
    sources = {path.relative_to(package).as_posix(): path for path in package.rglob("*.py")}
    # Importing llvmlite, or even importlib.metadata, takes longer than loading a model from the cache.
    if (llvmlite := importlib.util.find_spec("llvmlite")) and llvmlite.origin:
        sources["llvmlite"] = Path(llvmlite.origin).with_name("_version.py")
    digest = hashlib.sha256()
    for name, path in sorted(sources.items()):
        with suppress(FileNotFoundError):  # editors mark open files with dangling links
            digest.update(b"%s\0%s\0" % (os.fsencode(name), path.read_bytes()))
    return digest.hexdigest()


def _check_private(status: os.stat_result) -> None:
    """An entry is code, so one that another user could have written must not be run."""
    if sys.platform != "win32" and (
        status.st_uid not in (os.geteuid(), 0) or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    ):
        raise ValueError("another user could have written it")


def _write_record(record: dict[str, Any], file: BinaryIO) -> None:
    text = json.dumps(record).encode()
    file.write(hashlib.sha256(text).digest() + text)


def _read_record(file: BinaryIO) -> dict[str, Any]:
    checksum, text = file.read(hashlib.sha256().digest_size), file.read()
    if checksum != hashlib.sha256(text).digest():
        raise ValueError("its checksum does not match")
    return json.loads(text)


def _configured_directory() -> Path:
    if directory := os.environ.get("TOGI_CACHE_DIR"):
        return Path(os.path.expanduser(directory)).absolute()  # noqa: PTH111 (Path's raises without a home)
    import platformdirs

    return platformdirs.user_cache_path("togi", appauthor=False)


def _configured_limit() -> int:
    megabytes = os.environ.get("TOGI_CACHE_MAX_MB", "").strip() or str(_DEFAULT_LIMIT_MB)
    if not megabytes.isdecimal():
        raise InputError(f"TOGI_CACHE_MAX_MB must be a whole number of megabytes, not {megabytes!r}.")
    return int(megabytes) * 10**6
