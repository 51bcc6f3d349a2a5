"""`togi records`"""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from togi.cli.options import JsonOption
from togi.cli.terminal import notice, progress, show, show_json, show_table
from togi.errors import InputError
from togi.records import RecordFile
from togi.records.store import answers_in


def records(
    merge: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="First add the records of another file.", show_default=False),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Show the tuning records, or merge others into them."""
    file = RecordFile.from_environment()
    if missing := [path for path in merge or () if not path.exists()]:
        raise InputError(f"There is no file of records '{missing[0]}'.")
    with progress():
        for path in merge or ():
            notice(f"New records from '{path}': {file.merge(RecordFile(path))}")
        found = file.read()
    trials = Counter(record.target for record in found if record.kind == "trial")
    rows = [(t, trials[t], len(answers_in(found, t))) for t in sorted({record.target for record in found})]
    if as_json:
        targets = [dict(zip(("target", "trials", "choices"), row, strict=True)) for row in rows]
        show_json({"path": str(file.path), "targets": targets})
        return
    show(f"File  {file.path}")
    if rows:
        show_table(
            ["Target", "Trials", "Choices"], (list(map(str, row)) for row in rows), ["Trials", "Choices"]
        )
