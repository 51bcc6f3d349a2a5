"""`togi cache`"""

from enum import StrEnum
from typing import Annotated

import typer

from togi.cli.options import JsonOption
from togi.cli.terminal import format_bytes, show, show_json
from togi.runtime.cache import Cache


class Action(StrEnum):
    INFO = "info"
    CLEAR = "clear"


def cache(
    action: Annotated[Action, typer.Argument(help="Describe the cache, or empty it first.")] = Action.INFO,
    as_json: JsonOption = False,
) -> None:
    """Show or clear the cache of compiled models."""
    store = Cache.from_environment()
    if action is Action.CLEAR:
        store.clear()
    entries = store.entries()
    models, size = sum(entry.is_artifact for entry in entries), sum(entry.size for entry in entries)
    if as_json:
        show_json(
            {
                "directory": str(store.directory),
                "models": models,
                "bytes": size,
                "limit_bytes": store.limit_bytes,
            }
        )
    else:
        show(f"Directory  {store.directory}")
        show(f"Models     {models}")
        show(f"Size       {format_bytes(size)} of at most {format_bytes(store.limit_bytes)}")
