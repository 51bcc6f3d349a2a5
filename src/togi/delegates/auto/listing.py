"""Asks each delegate for its devices, in a child process: merely importing a plugin may crash or hang."""

import logging
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from importlib.metadata import distributions, entry_points

from togi.delegates.auto.child import CrashError, HangError, in_child
from togi.delegates.auto.verdicts import Outcome, Verdict, Verdicts
from togi.delegates.failures import cause_of
from togi.delegates.interface import Device
from togi.delegates.registry import ENTRY_POINTS, create_delegate, delegate_class, devices_of, is_built_in

USUAL_SECONDS = 30.0
"""The time limit for opening a delegate, and the least for a trial, unless the user sets one."""
# With no driver version to watch, only time can tell that a delegate which died here has been mended.
_GRUDGE_SECONDS = 24 * 3600

Settings = Mapping[str, object]

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Candidate:
    settings: Settings
    device: Device


@dataclass(frozen=True)
class Listing:
    devices: Sequence[Device] = ()
    candidates: Sequence[Candidate] = ()
    failure: str | None = None


def list_devices(
    wanted: Mapping[str, Settings], verdicts: Verdicts, seconds: float = USUAL_SECONDS
) -> dict[str, Listing]:
    """`wanted` gives the user's settings by delegate."""
    found: dict[str, Listing] = {}
    for name, settings in wanted.items():
        known = verdicts.find([name, settings])
        if known and known.holds(software(name), "", seconds) and time.time() < known.made + _GRUDGE_SECONDS:
            found[name] = Listing(failure=str(known))
    asked = {name: settings for name, settings in wanted.items() if name not in found}
    # togi's own share a child, since most of their time goes to the same imports.
    own = {name: settings for name, settings in asked.items() if is_built_in(name)}
    groups = [own, *({name: settings} for name, settings in asked.items() if name not in own)]
    found |= _ask_groups(list(filter(None, groups)), verdicts, seconds)
    return {name: found[name] for name in wanted}


def _ask_groups(
    groups: Sequence[Mapping[str, Settings]], verdicts: Verdicts, seconds: float
) -> dict[str, Listing]:
    """All at once. The members of a group whose child dies are asked again alone, to find the culprit."""
    found: dict[str, Listing] = {}
    suspects = []
    with ExitStack() as children:
        results = [children.enter_context(in_child(partial(_list_all, group), seconds)) for group in groups]
        for group, result in zip(groups, results, strict=True):
            try:
                found |= result()
            except (CrashError, HangError) as error:
                if len(group) > 1:
                    suspects += [{name: settings} for name, settings in group.items()]
                else:
                    [(name, settings)] = group.items()
                    found[name] = _condemned(name, settings, error, verdicts, seconds)
    return found | _ask_groups(suspects, verdicts, seconds) if suspects else found


def _condemned(
    name: str, settings: Settings, error: CrashError | HangError, verdicts: Verdicts, seconds: float
) -> Listing:
    verdict = Verdict(
        delegate=name,
        software=software(name),
        outcome=outcome_of(error),
        detail=f"{error}, while it was opened",
        seconds_allowed=seconds,
    )
    verdicts.keep([name, settings], verdict)
    _log.warning("The delegate %s %s.", name, verdict)
    return Listing(failure=str(verdict))


def outcome_of(error: CrashError | HangError) -> Outcome:
    return Outcome.HUNG if isinstance(error, HangError) else Outcome.CRASHED


def software(name: str) -> str:
    plugins = [entry.dist for entry in entry_points(group=ENTRY_POINTS, name=name) if entry.dist]
    return ", ".join(
        f"{package.name} {package.version}" for package in [*distributions(name="togi"), *plugins]
    )


def _list_all(group: Mapping[str, Settings]) -> dict[str, Listing]:
    return {name: _list(name, settings) for name, settings in group.items()}


def _list(name: str, settings: Settings) -> Listing:
    try:
        devices = list(map(_plain, devices_of(name)))
        choices = [{**choice, **settings} for choice in delegate_class(name).candidates()] if devices else []
    except Exception as error:
        return Listing(failure=f"{cause_of(error)}.")
    candidates: dict[Device, Candidate] = {}
    failure = None
    for choice in choices:
        try:
            device = _plain(create_delegate(name, **choice).device)
            candidates.setdefault(device, Candidate(choice, device))
        except Exception as error:
            failure = f"{cause_of(error)}."
    return Listing(devices, list(candidates.values()), None if candidates else failure)


def _plain(device: Device) -> Device:
    """With none of the plugin's own types, which the caller would import as it unpickled them."""
    return Device(str(device.name), str(device.kind), str(device.vendor), str(device.driver))  # type: ignore[arg-type]
