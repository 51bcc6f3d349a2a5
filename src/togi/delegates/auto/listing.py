"""Asks each delegate for its devices, in a child process: merely importing a plugin may crash or hang."""

import logging
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from importlib.metadata import entry_points

import togi
from togi.delegates.auto.child import CrashError, HangError, in_child
from togi.delegates.auto.verdicts import Outcome, Verdict, Verdicts
from togi.delegates.failures import cause_of
from togi.delegates.interface import Device
from togi.delegates.registry import ENTRY_POINTS, create_delegate, delegate_class, devices_of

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
    """`wanted` gives the user's settings by delegate. All are asked at once."""
    listings, pending = {}, {}
    with ExitStack() as children:
        for name, settings in wanted.items():
            known = verdicts.find([name, settings])
            if (
                known
                and known.holds(software(name), "", seconds)
                and time.time() < known.made + _GRUDGE_SECONDS
            ):
                listings[name] = Listing(failure=str(known))
            else:
                pending[name] = children.enter_context(in_child(partial(_list, name, settings), seconds))
        for name, result in pending.items():
            try:
                listings[name] = result()
            except (CrashError, HangError) as error:
                verdict = Verdict(
                    delegate=name,
                    software=software(name),
                    outcome=outcome_of(error),
                    detail=f"{error}, while it was opened",
                    seconds_allowed=seconds,
                )
                verdicts.keep([name, wanted[name]], verdict)
                _log.warning("The delegate %s %s.", name, verdict)
                listings[name] = Listing(failure=str(verdict))
    return {name: listings[name] for name in wanted}


def outcome_of(error: CrashError | HangError) -> Outcome:
    return Outcome.HUNG if isinstance(error, HangError) else Outcome.CRASHED


def software(name: str) -> str:
    packages = [entry.dist for entry in entry_points(group=ENTRY_POINTS, name=name) if entry.dist]
    return ", ".join([f"togi {togi.__version__}", *(f"{each.name} {each.version}" for each in packages)])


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
