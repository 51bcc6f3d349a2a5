"""Reads the JSON and TOML files that people edit, so that a wrong value is reported under its key."""

import difflib
import json
import re
import reprlib
import tomllib
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from togi.errors import InputError

Word = TypeVar("Word", bound=str)

_LARGEST_FILE = 256 * 10**6  # A context.json lists every constant of its model.
# JSON can spell one. Those from U+DC80 to U+DCFF are left, since they stand for the bytes of a path.
_HALF_A_CHARACTER = re.compile(r"[\ud800-\udc7f\udd00-\udfff]")
_TRUTHS = {"true": True, "false": False, "1": True, "0": False}


@dataclass(frozen=True)
class Field:
    """A value and where it stands. An absent or null one is None, and as a table or a list it is empty.

    As in the JSON form of protobuf, a key may be in snake_case or lowerCamelCase, and a number may be quoted.
    """

    value: object
    path: Path
    key: str = ""

    @property
    def given(self) -> bool:
        return self.value is not None

    def __getitem__(self, name: str) -> "Field":
        """`name` is in snake_case."""
        table = self._table()
        spellings = [key for key in dict.fromkeys([name, camel_case(name)]) if table.get(key) is not None]
        fields = [self._member(key) for key in spellings or [name]]
        if len(fields) > 1 and fields[0].value != fields[1].value:
            raise InputError(f"In '{self.path}', {fields[0].key} and {fields[1].key} disagree. Keep one.")
        return fields[0]

    def members(self) -> dict[str, "Field"]:
        return {key: self._member(key) for key in self._table()}

    def elements(self) -> list["Field"]:
        if not isinstance(self.value, list | None):
            raise self.wrong("a list")
        return [Field(item, self.path, f"{self.key}[{n}]") for n, item in enumerate(self.value or [])]

    def text(self) -> str:
        if not isinstance(self.value, str):
            raise self.wrong("text in quotes")
        if _HALF_A_CHARACTER.search(self.value):
            raise self.wrong("valid Unicode")
        return self.value

    def flag(self) -> bool:
        if (truth := _TRUTHS.get(self._spelled())) is None:
            raise self.wrong("true or false")
        return truth

    def whole(self, least: int = 0, most: int = 2**32 - 1) -> int:
        match = re.fullmatch(r"(-?[0-9]{1,20})(\.0*)?", self._spelled())
        if not (match and least <= int(match[1]) <= most):
            raise self.wrong(f"a whole number from {least}" + (f" to {most}" if most < 2**32 - 1 else " up"))
        return int(match[1])

    def positive(self, most: float) -> float:
        with suppress(ValueError):
            if 0 < (number := float(self._spelled())) <= most:
                return number
        raise self.wrong(f"a number above 0 and at most {most:g}")

    def choice(self, words: Sequence[Word]) -> Word:
        for word in words:
            if word == self._spelled():
                return word
        raise self.wrong(" or ".join(map(repr, words)))

    def only(self, names: Collection[str]) -> None:
        """For togi's own formats, in which an unknown key is a typing error."""
        for key, field in self.members().items():
            if key not in {*names, *map(camel_case, names)} and not key.startswith("_"):
                close = difflib.get_close_matches(key, names, n=1)
                hint = f"Did you mean {close[0]}?" if close else f"The keys there are {', '.join(names)}."
                raise InputError(f"In '{self.path}', the key {field.key} is unknown. {hint}")

    def wrong(self, expected: str) -> InputError:
        found = f"not {reprlib.repr(self.value)}" if self.given else "but it is missing"
        return InputError(f"In '{self.path}', {self.key or 'the content'} must be {expected}, {found}.")

    def _table(self) -> dict[str, object]:
        if not isinstance(self.value, dict | None):
            raise self.wrong("a table of keys and values")
        return self.value or {}

    def _member(self, key: str) -> "Field":
        return Field(self._table().get(key), self.path, f"{self.key}.{key}" if self.key else key)

    def _spelled(self) -> str:
        return str(self.value).strip().lower() if isinstance(self.value, str | int | float) else ""


def camel_case(name: str) -> str:
    return re.sub("_([a-z])", lambda match: match[1].upper(), name)


def read_text(path: Path) -> str:
    """In UTF-8, UTF-16 or UTF-32, with any line ends."""
    try:
        with path.open("rb") as file:
            content = file.read(_LARGEST_FILE + 1)
        if len(content) > _LARGEST_FILE:
            raise InputError(f"'{path}' is too large to hold settings. Is it the right file?")
        return re.sub(r"\r+\n?", "\n", content.decode(json.detect_encoding(content)))
    except OSError as error:
        raise InputError(f"'{path}' cannot be read: {error.strerror}.") from None
    except ValueError:
        raise InputError(f"'{path}' is not text in UTF-8 or UTF-16. Save it as UTF-8.") from None


def parse_json(text: str, path: Path) -> Field:
    try:
        return Field(json.loads(text), path)
    except (ValueError, RecursionError) as error:
        raise InputError(f"'{path}' is not valid JSON: {error}.") from None


def parse_toml(text: str, path: Path) -> Field:
    try:
        return Field(tomllib.loads(text), path)
    except (ValueError, RecursionError) as error:
        raise InputError(f"'{path}' is not valid TOML: {error}.") from None
