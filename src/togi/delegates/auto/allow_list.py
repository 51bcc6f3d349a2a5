"""Rules that keep devices and driver versions from being tried. The last rule that matches decides."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Self

from togi.delegates.documents import Field, parse_json, read_text
from togi.delegates.interface import Device
from togi.delegates.registry import ALIASES

FILES_VARIABLE = "TOGI_ALLOW_LIST"

_FORMAT = 1
_SHIPPED = Path(__file__).with_suffix(".json")
_PATTERNS = {"device": "name", "vendor": "vendor", "driver": "driver"}
"""The keys whose values are patterns, and the fields of `Device` that they match."""
_KEYS = ("status", "delegate", *_PATTERNS, "kind", "driver_from", "driver_below", "reason", "source")
_NUMBER = "[0-9]{1,18}"

Version = tuple[int, ...]


@dataclass(frozen=True)
class Rule:
    denies: bool
    reason: str
    delegate: str
    patterns: Mapping[str, str]
    """By the field of `Device`."""
    driver_from: Version | None
    driver_below: Version | None

    @property
    def is_for_every_device(self) -> bool:
        return not self.patterns and self.driver_from is None and self.driver_below is None

    def matches(self, delegate: str, device: Device) -> bool:
        return (
            _fits(delegate, self.delegate)
            and all(_fits(getattr(device, field), pattern) for field, pattern in self.patterns.items())
            and self._covers(version_in(device.driver))
        )

    def _covers(self, version: Version | None) -> bool:
        if version is None:
            return self.driver_from is None and self.driver_below is None
        return (self.driver_from or ()) <= version and (
            self.driver_below is None or version < self.driver_below
        )


@dataclass(frozen=True)
class AllowList:
    rules: tuple[Rule, ...]

    @classmethod
    def load(cls, files: Iterable[Path] = ()) -> Self:
        """togi's own rules, then those that the environment names, and then those of `files`."""
        named = [Path(name) for name in os.environ.get(FILES_VARIABLE, "").split(os.pathsep) if name]
        return cls(tuple(rule for path in [_SHIPPED, *named, *files] for rule in _read_rules(path)))

    def ruling(self, delegate: str, device: Device) -> Rule | None:
        return next((rule for rule in reversed(self.rules) if rule.matches(delegate, device)), None)

    def ban(self, delegate: str) -> Rule | None:
        """The rule that denies the delegate whatever its devices are, so that it need not be imported."""
        for rule in reversed(self.rules):
            if _fits(delegate, rule.delegate) and (rule.is_for_every_device or not rule.denies):
                return rule if rule.denies else None
        return None


def version_in(text: str) -> Version | None:
    """The first number with dots in a driver's description, or else its first number. 3.1 equals 3.1.0."""
    if not (match := re.search(rf"{_NUMBER}(\.{_NUMBER})+", text) or re.search(_NUMBER, text)):
        return None
    parts = [int(part) for part in match[0].split(".")]
    while parts and parts[-1] == 0:
        parts.pop()
    return tuple(parts)


def _fits(text: str, pattern: str) -> bool:
    """Brackets stand for themselves, because names of devices have them."""
    return fnmatchcase(text.strip().casefold(), pattern.strip().casefold().replace("[", "[[]"))


def _read_rules(path: Path) -> list[Rule]:
    document = parse_json(read_text(path), path)
    document.only(["format", "rules"])
    if document["format"].given and document["format"].whole() != _FORMAT:
        raise document["format"].wrong(f"{_FORMAT} for this version of togi")
    return [_read_rule(rule) for rule in document["rules"].elements()]


def _read_rule(rule: Field) -> Rule:
    rule.only(_KEYS)
    patterns = {field: rule[key].text() for key, field in _PATTERNS.items() if rule[key].given}
    if rule["kind"].given:
        patterns["kind"] = rule["kind"].choice(["cpu", "gpu", "npu"])
    first, limit = _read_version(rule["driver_from"]), _read_version(rule["driver_below"])
    if first is not None and limit is not None and limit <= first:
        raise rule["driver_below"].wrong("a later version than driver_from")
    delegate = rule["delegate"].text().strip().casefold() if rule["delegate"].given else "*"
    return Rule(
        denies=rule["status"].choice(["allowed", "denied"]) == "denied",
        reason=rule["reason"].text() if rule["reason"].given else f"{rule.key} of '{rule.path}'",
        delegate=ALIASES.get(delegate, delegate),
        patterns=patterns,
        driver_from=first,
        driver_below=limit,
    )


def _read_version(field: Field) -> Version | None:
    if not field.given:
        return None
    # Without quotes, 3.10 would be 3.1.
    if not (isinstance(field.value, str) and re.fullmatch(rf"{_NUMBER}(\.{_NUMBER})*", field.value.strip())):
        raise field.wrong('a version in quotes, such as "3.10"')
    return version_in(field.value)
