"""Keeps results on disk: compiled code for the CPU and the GPU, and what was learnt about models and devices.

The cache only ever saves time: an entry that is absent, damaged or untrusted is a miss, and one that cannot
be written is dropped. It takes no locks, because entries appear by an atomic rename and two processes that
race on a key write the same content.
"""

import fnmatch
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
from enum import StrEnum
from itertools import accumulate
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
_BLOCK_BYTES = 4096

_log = logging.getLogger(__name__)


class Kind(StrEnum):
    """Of an entry, as the suffix of its file."""

    ARTIFACT = ".togi"
    RECORD = ".record"
    GPU_PROGRAM = ".clbin"
    VERDICT = ".verdict"


_ENTRY_NAME = re.compile(f"[0-9a-f]{{64}}({'|'.join(map(re.escape, Kind))})")
_PARTIAL_NAME = re.compile(fnmatch.translate(PARTIAL_PATTERN))


@dataclass(frozen=True)
class Entry:
    path: Path
    size: int
    """In bytes of whole blocks, since a small file takes more room than its length."""
    last_used: float

    @property
    def is_artifact(self) -> bool:
        return self.path.suffix == Kind.ARTIFACT

    def remove(self) -> None:
        try:
            self.path.unlink(missing_ok=True)
        except OSError as error:
            raise InputError(f"'{self.path}' cannot be removed: {error.strerror}.") from None


@dataclass(frozen=True)
class Cache:
    """Each entry lies under a key from `cache_key`. Its checksum covers the key, so it serves no other.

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
        return self._load(key + Kind.ARTIFACT, lambda file: read_artifact(file, "The entry", key.encode()))

    def store_artifact(self, key: str, artifact: Artifact) -> None:
        weight_bytes = max(artifact.weights.nbytes, sum(block.size for block in artifact.blocks))
        size = weight_bytes + len(artifact.code)
        self._store(key + Kind.ARTIFACT, size, lambda file: write_artifact(artifact, file, key.encode()))

    def load_bytes(self, key: str, kind: Kind) -> bytes | None:
        def read(file: BinaryIO) -> bytes:
            checksum, content = file.read(hashlib.sha256().digest_size), file.read()
            if checksum != _checksum(key + kind, content):
                raise ValueError("its checksum does not match")
            return content

        return self._load(key + kind, read)

    def store_bytes(self, key: str, kind: Kind, content: bytes) -> None:
        checked = _checksum(key + kind, content) + content
        self._store(key + kind, len(checked), lambda file: file.write(checked))

    def load_record(self, key: str, kind: Kind = Kind.RECORD) -> dict[str, Any] | None:
        content = self.load_bytes(key, kind)
        return None if content is None else json.loads(content)

    def store_record(self, key: str, record: dict[str, Any], kind: Kind = Kind.RECORD) -> None:
        self.store_bytes(key, kind, json.dumps(record).encode())

    def entries(self, kind: Kind | None = None) -> list[Entry]:
        """The most recently used first."""
        return [entry for entry in self._list(_ENTRY_NAME) if kind in (None, entry.path.suffix)]

    def clear(self) -> None:
        """Verdicts stay, since a driver that hangs takes minutes to find out again."""
        for entry in self.entries() + self._left_over(self.limit_bytes):
            if entry.path.suffix != Kind.VERDICT:
                entry.remove()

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

    def _store(self, name: str, size: int, write: Callable[[BinaryIO], object]) -> None:
        """`size` may fall short of what is written, by a header."""
        if _in_blocks(size) > self.limit_bytes:  # It would push every other entry out before it went itself.
            return
        # Before the write, or writers that are killed every time would never clear up after each other.
        _discard(self._left_over(self.limit_bytes - size))
        try:
            self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            with write_atomically(self.directory / name, private=True) as file:
                write(file)
        except (OSError, TogiError) as error:
            _log.info("Not keeping the result in the cache: %s", error)
        else:
            _discard(_beyond(self.entries(), self.limit_bytes))

    def _left_over(self, room: int) -> list[Entry]:
        """Partial files that are old or too many. They have room of their own, so a race evicts no entry."""
        partial, deadline = self._list(_PARTIAL_NAME), time.time() - _ABANDONED_AFTER_SECONDS
        recent = [file for file in partial if file.last_used >= deadline]
        return partial[len(recent) :] + _beyond(recent, room)

    def _list(self, names: re.Pattern[str]) -> list[Entry]:
        files = []
        with suppress(OSError), os.scandir(self.directory) as listing:
            for found in listing:
                if names.fullmatch(found.name):
                    with suppress(OSError):  # another process has just evicted it
                        status = found.stat()
                        files.append(Entry(Path(found.path), _in_blocks(status.st_size), status.st_mtime))
        return sorted(files, key=lambda entry: entry.last_used, reverse=True)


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


def _checksum(name: str, content: bytes) -> bytes:
    return hashlib.sha256(name.encode() + content).digest()


def _in_blocks(size: int) -> int:
    return size + -size % _BLOCK_BYTES


def _beyond(entries: list[Entry], room: int) -> list[Entry]:
    totals = accumulate(entry.size for entry in entries)
    return [entry for entry, total in zip(entries, totals, strict=True) if total > room]


def _discard(entries: list[Entry]) -> None:
    for entry in entries:
        with suppress(InputError):
            entry.remove()


def _configured_directory() -> Path:
    if directory := os.environ.get("TOGI_CACHE_DIR"):
        return Path(os.path.expanduser(directory)).absolute()  # noqa: PTH111 (Path's raises without a home)
    import platformdirs

    # A container's user often has no home. Some versions of platformdirs then raise, and others keep the "~".
    with suppress(RuntimeError):
        if (usual := platformdirs.user_cache_path("togi", appauthor=False)).is_absolute():
            return usual
    return Path(os.devnull, "togi")  # where nothing is found and nothing can be written


def _configured_limit() -> int:
    megabytes = os.environ.get("TOGI_CACHE_MAX_MB", "").strip() or str(_DEFAULT_LIMIT_MB)
    if not megabytes.isdecimal():
        raise InputError(f"TOGI_CACHE_MAX_MB must be a whole number of megabytes, not {megabytes!r}.")
    return int(megabytes) * 10**6
