"""What trials have shown, an entry each in the cache. One that cannot be read is tried again."""

import hashlib
import json
import time
from dataclasses import asdict, dataclass, field, fields
from enum import StrEnum
from typing import Self

from togi.runtime.cache import Cache, Entry, Kind

_FORMAT = 1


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
    cache: Cache | None
    """Without one, nothing is remembered."""

    @classmethod
    def from_environment(cls) -> Self:
        return cls(Cache.from_environment())

    def find(self, question: object) -> Verdict | None:
        """`question` is a JSON value that says what was tried."""
        return self._read(_key(question))

    def keep(self, question: object, verdict: Verdict) -> None:
        if self.cache:
            self.cache.store_record(_key(question), {"format": _FORMAT, **asdict(verdict)}, Kind.VERDICT)

    def all(self) -> list[Verdict]:
        """The latest first."""
        verdicts = (self._read(entry.path.stem) for entry in self._entries())
        return sorted(filter(None, verdicts), key=lambda verdict: -verdict.made)

    def forget(self, delegate: str | None = None) -> int:
        """Those on one delegate, or all. It says how many there were."""
        unwanted = [
            entry
            for entry in self._entries()
            if delegate is None or ((verdict := self._read(entry.path.stem)) and verdict.delegate == delegate)
        ]
        for entry in unwanted:
            entry.remove()
        return len(unwanted)

    def _entries(self) -> list[Entry]:
        return self.cache.entries(Kind.VERDICT) if self.cache else []

    def _read(self, key: str) -> Verdict | None:
        record = self.cache and self.cache.load_record(key, Kind.VERDICT)
        if not record or record.get("format") != _FORMAT:
            return None
        try:
            return Verdict(**{each.name: each.type(record[each.name]) for each in fields(Verdict)})  # type: ignore[operator]
        except (ValueError, TypeError, KeyError):
            return None


def _key(question: object) -> str:
    """Without togi's source, since a verdict itself says for which versions it holds."""
    return hashlib.sha256(json.dumps(question, sort_keys=True, default=str).encode()).hexdigest()
