"""What trials have shown, a JSON file each in the cache folder. One that cannot be read is tried again."""

import hashlib
import json
import logging
import time
from dataclasses import asdict, dataclass, field, fields
from enum import StrEnum
from pathlib import Path
from typing import Self

from togi.errors import InputError, TogiError
from togi.host.files import write_atomically
from togi.runtime.cache import Cache

_FORMAT = 1

_log = logging.getLogger(__name__)


class Outcome(StrEnum):
    CORRECT = "correct"
    WRONG = "wrong"
    FAILED = "failed"
    CRASHED = "crashed"
    HUNG = "hung"
    UNUSED = "unused"


@dataclass(frozen=True, kw_only=True)
class Verdict:
    delegate: str
    software: str
    """The versions of togi and of the delegate's package."""
    device: str = ""
    """This, the driver and the model are empty where the delegate did not get as far as listing devices."""
    driver: str = ""
    model: str = ""
    outcome: Outcome
    detail: str = ""
    speedup: float = 0.0
    """The CPU's best time over the delegate's."""
    seconds_allowed: float
    made: float = field(default_factory=time.time)

    def holds(self, software: str, driver: str, seconds_allowed: float) -> bool:
        """What ran out of time gets another chance when it is given more."""
        had_time = self.outcome is not Outcome.HUNG or self.seconds_allowed >= seconds_allowed
        return had_time and (self.software, self.driver) == (software, driver)

    def __str__(self) -> str:
        if self.outcome is Outcome.CORRECT:
            return f"correct, at {self.speedup:.2f}× the CPU's speed"
        return f"{self.outcome}: {self.detail}"


@dataclass(frozen=True)
class Verdicts:
    folder: Path | None
    """Without one, nothing is remembered."""

    @classmethod
    def from_environment(cls) -> Self:
        return cls(Cache.from_environment().directory / "verdicts")

    def find(self, question: object) -> Verdict | None:
        """`question` is a JSON value that says what was tried."""
        return _read(self.folder / _file_name(question)) if self.folder else None

    def keep(self, question: object, verdict: Verdict) -> None:
        if self.folder is None:
            return
        try:
            self.folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.folder.mkdir(exist_ok=True)
            with write_atomically(self.folder / _file_name(question), private=True) as file:
                file.write(json.dumps({"format": _FORMAT, **asdict(verdict)}, indent=2).encode())
        except (OSError, TogiError) as error:
            _log.warning("The verdict on '%s' cannot be remembered: %s", verdict.delegate, error)

    def all(self) -> list[Verdict]:
        """The latest first."""
        return sorted(filter(None, map(_read, self._files())), key=lambda verdict: -verdict.made)

    def forget(self, delegate: str | None = None) -> int:
        """Those on one delegate, or all. It says how many there were."""
        unwanted = [
            path
            for path in self._files()
            if delegate is None or ((verdict := _read(path)) and verdict.delegate == delegate)
        ]
        for path in unwanted:
            try:
                path.unlink(missing_ok=True)
            except OSError as error:
                raise InputError(f"'{path}' cannot be removed: {error.strerror}.") from None
        return len(unwanted)

    def _files(self) -> list[Path]:
        return list(self.folder.glob("*.json")) if self.folder else []


def _file_name(question: object) -> str:
    return hashlib.sha256(json.dumps(question, sort_keys=True, default=str).encode()).hexdigest() + ".json"


def _read(path: Path) -> Verdict | None:
    try:
        record = json.loads(path.read_bytes())
        if record["format"] != _FORMAT:
            return None
        return Verdict(**{each.name: each.type(record[each.name]) for each in fields(Verdict)})  # type: ignore[operator]
    except (OSError, ValueError, TypeError, KeyError):
        return None
