"""A file of tuning records. It is only ever appended to, and the order of its lines does not matter."""

import functools
import hashlib
import logging
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from togi.errors import InputError
from togi.host.files import open_appending
from togi.records.record import Record, UnreadableError
from togi.runtime.cache import Cache, cache_key

_NAME = "tuning.jsonl"
_BYTE_ORDER_MARK = "\ufeff".encode()
# Parsing this many bytes takes about as long as asking the cache.
_WORTH_REMEMBERING = 50_000

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RecordFile:
    path: Path

    @classmethod
    def from_environment(cls) -> Self:
        if named := os.environ.get("TOGI_RECORDS"):
            return cls(Path(os.path.expanduser(named)).absolute())  # noqa: PTH111 (Path's raises without a home)
        return cls(Cache.from_environment().directory / _NAME)

    def read(self) -> list[Record]:
        """Empty if there is no file yet. A line that cannot be read is skipped with a notice."""
        records, damage = _parse(self._content())
        _report(self.path, damage)
        return records

    def answers(self, target: str) -> dict[str, str]:
        """The choices in force, by kernel. Every compile asks, so a long file is parsed only once."""
        try:
            content = self._content()
        except InputError as error:
            _log.warning("%s Compiling without tuning.", error)
            return {}
        cache = Cache.from_environment() if len(content) > _WORTH_REMEMBERING else None
        key = cache_key("answers", hashlib.sha256(content).hexdigest(), target) if cache else ""
        if not (summary := cache and cache.load_record(key)):
            records, damage = _parse(content)
            summary = {"answers": answers_in(records, target), "damage": damage}
            if cache:
                cache.store_record(key, summary)
        _report(self.path, summary["damage"])
        return summary["answers"]

    def append(self, records: Iterable[Record]) -> None:
        """In one write, which the system does not interleave with another process's."""
        lines = b"".join(record.encode() for record in records)
        try:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with open_appending(self.path) as file:
                # A writer that was killed may have left half a line, which must not swallow the next.
                if size := file.seek(0, os.SEEK_END):
                    file.seek(size - 1)
                    lines = lines if file.read(1) == b"\n" else b"\n" + lines
                while lines:
                    lines = lines[file.write(lines) :]
        except OSError as error:
            raise InputError(
                f"The tuning records '{self.path}' cannot be written: {error.strerror}."
            ) from None

    def merge(self, other: "RecordFile") -> int:
        """Adds the records that this file lacks, and says how many."""
        known = set(self.read())
        new = [record for record in dict.fromkeys(other.read()) if record not in known]
        self.append(new)
        return len(new)

    def _content(self) -> bytes:
        try:
            return self.path.read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return b""
        except OSError as error:
            raise InputError(f"The tuning records '{self.path}' cannot be read: {error.strerror}.") from None


def answers_in(records: Iterable[Record], target: str) -> dict[str, str]:
    choices = (record for record in records if record.kind == "choice" and record.target == target)
    latest = {r.kernel: r.answer for r in sorted(choices, key=lambda r: (r.time, r.answer or ""))}
    return {kernel: answer for kernel, answer in sorted(latest.items()) if answer is not None}


def _parse(content: bytes) -> tuple[list[Record], str]:
    """The records, and a sentence about the lines that are none."""
    records, faults = [], []
    for number, line in enumerate(content.splitlines(), 1):
        try:
            # Files that an editor has saved and `cat` has joined may have the mark on any line.
            if line := line.removeprefix(_BYTE_ORDER_MARK).strip():
                records.append(Record.decode(line))
        except UnreadableError as error:
            faults.append(f"line {number}, which {error}")
    others = f", and {len(faults) - 1} more" * (len(faults) > 1)
    return records, f"skipping {faults[0]}{others}" if faults else ""


@functools.cache
def _report(path: Path, damage: str) -> None:
    """Once in a process, however many models it compiles."""
    if damage:
        _log.warning("In the tuning records '%s': %s.", path, damage)
