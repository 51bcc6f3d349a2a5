"""`togi delegates`"""

import time
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from togi.cli.options import JsonOption
from togi.cli.terminal import notice, show_json, show_table
from togi.errors import InputError

if TYPE_CHECKING:
    from togi.delegates.auto.allow_list import Rule
    from togi.delegates.auto.verdicts import Verdict, Verdicts

_DIGEST_DIGITS = 12


def delegates(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="One delegate.", show_default="all")
    ] = None,
    show_verdicts: Annotated[
        bool, typer.Option("--verdicts", help="Show what the trials of `--delegate auto` have found.")
    ] = False,
    forget: Annotated[
        bool, typer.Option("--forget", help="Forget that, so that they are tried again.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """List the delegates, each with its devices or with the reason that it is unavailable."""
    from togi.delegates.auto.verdicts import Verdicts
    from togi.delegates.registry import ALIASES

    verdicts, name = Verdicts.from_environment(), name and ALIASES.get(name, name)
    if forget:
        notice(f"Forgot {verdicts.forget(name)} verdict(s).")
    if forget or show_verdicts:
        _show_verdicts([each for each in verdicts.all() if name in (None, each.delegate)], as_json)
    else:
        _show_devices(_described(name, verdicts), as_json)


def _described(wanted: str | None, verdicts: "Verdicts") -> list[dict[str, Any]]:
    from togi.delegates.auto.allow_list import AllowList
    from togi.delegates.auto.listing import list_devices
    from togi.delegates.registry import ALIASES, delegate_names

    names, allow_list = delegate_names(), AllowList.load()
    if wanted is not None and wanted not in names:
        raise InputError(f"There is no delegate {wanted!r}. The delegates are: {', '.join(names)}.")
    return [
        {
            "name": name,
            "aliases": [alias for alias, meaning in ALIASES.items() if meaning == name],
            "available": bool(listing.devices),
            "devices": [asdict(each) | _standing(allow_list.ruling(name, each)) for each in listing.devices],
            "reason": None if listing.devices else listing.failure or "It finds no device.",
        }
        for name, listing in list_devices(
            {name: {} for name in names if wanted in (None, name)}, verdicts
        ).items()
    ]


def _standing(rule: "Rule | None") -> dict[str, str | None]:
    if rule is None:
        return {"status": "unlisted", "reason": None}
    return {"status": "denied" if rule.denies else "allowed", "reason": rule.reason}


def _show_devices(found: list[dict[str, Any]], as_json: bool) -> None:
    if as_json:
        show_json(found)
        return
    rows = []
    for each in found:
        name = ", ".join([each["name"], *each["aliases"]])
        for device in each["devices"]:
            denial = f" (denied to auto: {device['reason']})" * (device["status"] == "denied")
            rows.append([name, device["kind"], device["driver"], device["name"] + denial])
        rows += [] if each["available"] else [[name, "", "", f"unavailable: {each['reason']}"]]
    show_table(["Delegate", "Kind", "Driver", "Device"], rows)


def _show_verdicts(verdicts: "list[Verdict]", as_json: bool) -> None:
    if as_json:
        show_json(list(map(asdict, verdicts)))
    elif verdicts:
        rows = [
            [
                time.strftime("%Y-%m-%d %H:%M", time.localtime(each.made)),
                each.model[:_DIGEST_DIGITS],
                each.delegate,
                each.device,
                each.driver,
                str(each),
            ]
            for each in verdicts
        ]
        show_table(["Tried", "Model's SHA-256", "Delegate", "Device", "Driver", "Verdict"], rows)
    else:
        notice("No verdict is remembered.")
