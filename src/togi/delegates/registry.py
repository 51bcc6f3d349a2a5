"""Delegates by name: togi's own, and those that other packages declare as entry points."""

import difflib
import inspect
import re
from collections.abc import Mapping, Sequence
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from togi.delegates.failures import cause_of
from togi.delegates.interface import Delegate, DelegateError, Device

ENTRY_POINTS = "togi.delegates"

Requested = str | Delegate | Sequence[str | Delegate]
"""In order of preference. A string is `NAME` or `NAME:key=value,key=value`."""

_OWN = {
    "opencl": "togi.delegates.opencl:OpenClDelegate",
    "onnxruntime": "togi.delegates.onnxruntime:OnnxRuntimeDelegate",
    "openvino": "togi.delegates.openvino:OpenVinoDelegate",
    "vitisai": "togi.delegates.onnxruntime:VitisAiDelegate",
    "hexagon": "togi.delegates.onnxruntime:HexagonDelegate",
    "nnapi": "togi.delegates.onnxruntime:NnapiDelegate",
}
ALIASES = {"gpu": "opencl"}
AUTO = "auto"

# A comma that no key follows is a part of the value, as in device=HETERO:GPU,CPU.
_BETWEEN_SETTINGS = re.compile(r",(?=[^,=]+=)")


def delegate_names() -> list[str]:
    return list(_entries())


def is_built_in(name: str) -> bool:
    return name in _OWN


def delegate_class(name: str) -> type[Delegate]:
    """Only this one is imported, so a broken package affects no other."""
    entries = _entries()
    if not isinstance(name, str) or (entry := entries.get(ALIASES.get(name, name))) is None:
        known = [*entries, *ALIASES]
        guess = "".join(
            f" Did you mean '{each}'?" for each in difflib.get_close_matches(str(name).lower(), known, 1)
        )
        raise DelegateError(f"There is no delegate {name!r}.{guess} The delegates are: {', '.join(known)}.")
    try:
        found = entry.load()
    except (Exception, SystemExit) as error:
        raise DelegateError(
            f"The delegate {name} cannot be loaded from '{entry.value}': {cause_of(error)}."
        ) from error
    if not (isinstance(found, type) and issubclass(found, Delegate)):
        raise DelegateError(
            f"The delegate {name} is '{entry.value}', which is no subclass of togi.delegates.Delegate."
        )
    return found


def devices_of(name: str) -> list[Device]:
    """Whatever keeps it from being used is a `DelegateError`."""
    try:
        return delegate_class(name).devices()
    except DelegateError:
        raise
    except Exception as error:
        raise DelegateError(f"The delegate {name} cannot list its devices: {cause_of(error)}.") from error


def create_delegate(name: str, /, **settings: Any) -> Delegate:
    kind = delegate_class(name)
    _check_settings(name, kind, settings)
    try:
        delegate = kind(**settings)
    except DelegateError:
        raise
    except Exception as error:
        raise DelegateError(f"The delegate {name} cannot be created: {cause_of(error)}.") from error
    delegate.name = ALIASES.get(name, name)
    return delegate


def resolve_delegates(
    requested: Requested, defaults: Mapping[str, Mapping[str, Any]] | None = None
) -> list[Delegate]:
    """`defaults` are settings by the delegate's name, which those in a string override."""

    def create(text: str) -> Delegate:
        name, settings = parse_request(text)
        if name == AUTO:
            raise DelegateError(
                f"'{AUTO}' chooses among all delegates, so give it alone and with no settings."
            )
        return create_delegate(name, **{**(defaults or {}).get(ALIASES.get(name, name), {}), **settings})

    return [item if isinstance(item, Delegate) else create(str(item)) for item in as_list(requested)]


def as_list(requested: Requested) -> list[str | Delegate]:
    items: list[Any] = list(requested) if isinstance(requested, list | tuple) else [requested]
    for item in items:
        if not isinstance(item, str | Delegate):
            raise DelegateError(
                f"`delegates` takes names such as 'opencl', or what `create_delegate` gives, not {item!r}."
            )
    return items


def parse_request(text: str) -> tuple[str, dict[str, str]]:
    name, _, rest = text.partition(":")
    settings = {}
    for setting in _BETWEEN_SETTINGS.split(rest) if rest else ():
        key, equals, value = setting.partition("=")
        if not (equals and key.strip()):
            raise DelegateError(
                f"A delegate's settings are written {name}:key=value,key=value, not {text!r}."
            )
        settings[key.strip()] = value
    return name.strip(), settings


def _entries() -> dict[str, EntryPoint]:
    """A package cannot replace one of togi's own."""
    entries = {name: EntryPoint(name, value, ENTRY_POINTS) for name, value in _OWN.items()}
    for entry in sorted(entry_points(group=ENTRY_POINTS), key=lambda entry: entry.name):
        if entry.name not in (*ALIASES, AUTO):
            entries.setdefault(entry.name, entry)
    return entries


def _check_settings(name: str, kind: type[Delegate], settings: dict[str, Any]) -> None:
    parameters = (
        []
        if kind.__init__ is object.__init__
        else [*inspect.signature(kind.__init__).parameters.values()][1:]
    )
    if any(each.kind is each.VAR_KEYWORD for each in parameters):
        return
    known = [each.name for each in parameters]
    if unknown := [key for key in settings if key not in known]:
        raise DelegateError(
            f"The delegate {name} has no setting {unknown[0]!r}. It has: {', '.join(known) or 'none'}."
        )
