"""`togi tune`"""

import math
import re
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from togi.bench.report import milliseconds
from togi.cli.models import open_program, settle_shapes
from togi.cli.options import (
    JsonOption,
    RoundingOption,
    ShapesOption,
    SourceArgument,
    TargetOption,
    ThreadsOption,
)
from togi.cli.terminal import notice, progress, show, show_json, show_table
from togi.errors import InputError
from togi.model import check_threads
from togi.records import RecordFile
from togi.runtime.artifact import Artifact

if TYPE_CHECKING:
    from togi.tune.tuner import Report

_DURATION = re.compile(r"(?:([0-9]{1,9}(?:\.[0-9]+)?) ?(h|min|m|s)? ?)")
_UNITS = {"h": 3600, "min": 60, "m": 60, "s": 1, "": 1}
_INTERRUPTED_STATUS = 130
_SECONDS_BETWEEN_LINES = 2


def tune(
    model: SourceArgument,
    budget: Annotated[str, typer.Option(help="How long to take, as in 90s, 5m or 1h30m.")] = "120s",
    on: Annotated[
        str | None,
        typer.Option(
            metavar="ssh://HOST|ray://HOST",
            help="Time on a board, or build and time on a Ray cluster. Its CPU is then the default target.",
            show_default=False,
        ),
    ] = None,
    rules: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE.py", help="More sketch rules, listed in RULES.", show_default=False),
    ] = None,
    plot: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Draw latency against time, as .svg or .png.", show_default=False),
    ] = None,
    target: TargetOption = "native",
    threads: ThreadsOption = None,
    shapes: ShapesOption = None,
    rounding: RoundingOption = None,
    as_json: JsonOption = False,
) -> None:
    """Search for faster code. Later compiles and exports use what it finds."""
    from togi.tune.cost_model import import_lightgbm
    from togi.tune.plot import check_plot_path, save_plot
    from togi.tune.runners.address import open_runner
    from togi.tune.sketches import RULES
    from togi.tune.subject import Subject
    from togi.tune.tuner import Tuner
    from togi.tune.user_rules import load_rules

    deadline, records = time.perf_counter() + parse_duration(budget), RecordFile.from_environment()
    if plot:
        check_plot_path(plot)
    all_rules = [*RULES, *(rule for path in rules or () for rule in load_rules(path))]
    import_lightgbm()
    with progress() as say:
        runner, resolved = open_runner(on, target, check_threads(threads))
        with closing(runner):
            program = open_program(model, resolved.name, shapes, True, rounding)
            if isinstance(program, Artifact):
                raise InputError(f"'{model}' is already compiled. Tune the model that it came from.")
            subject = Subject.of(program, resolved, settle_shapes(program) if runner.for_export else None)
            tuner = Tuner(subject, runner, records, all_rules, _status_line(say, deadline))
            try:
                report = tuner.run(deadline - time.perf_counter())
            except KeyboardInterrupt:
                notice(
                    f"Stopped. {tuner.report.trials} trials are kept, and the same command goes on from them."
                )
                raise typer.Exit(_INTERRUPTED_STATUS) from None
    if plot:
        save_plot(report.curve, plot)
    (_show_document if as_json else _show_report)(report, records)


def parse_duration(text: str) -> float:
    parts = list(_DURATION.finditer(lower := text.strip().lower()))
    seconds = sum(float(part[1]) * _UNITS[part[2] or ""] for part in parts)
    if "".join(part[0] for part in parts) != lower or not seconds:
        raise InputError(f"--budget takes a time above zero, such as 90s, 5m or 1h30m, not {text!r}.")
    return seconds


def _status_line(say: Callable[[str], None], deadline: float) -> Callable[["Report"], None]:
    shown, shown_at = "", -math.inf

    def update(report: "Report") -> None:
        nonlocal shown, shown_at
        if report.step != shown or time.perf_counter() > shown_at + _SECONDS_BETWEEN_LINES:
            shown, shown_at = report.step, time.perf_counter()
            first, latest = (milliseconds(report.curve[n].latency) for n in (0, -1))
            left = max(deadline - shown_at, 0)
            say(f"{report.step}: {report.trials} trials, {first} ms to about {latest} ms, {left:.0f} s left")

    return update


def _show_report(report: "Report", records: RecordFile) -> None:
    from togi.tune.plot import as_text

    show(as_text(report.curve) + "\n")
    headings = ["Threads", "Before (ms)", "After (ms)", "Speed-up"]
    pairs = ((threads, before, report.after[threads]) for threads, before in report.before.items())
    rows = ([str(n), milliseconds(old), milliseconds(new), f"{old / new:.2f}×"] for n, old, new in pairs)
    show_table(headings, rows, headings)
    others = f"{report.failures} failed, and {report.resumed} more came from the records"
    show(f"\nTrials   {report.trials} on {report.tasks} tasks; {others}")
    show(f"Adopted  {len(report.adopted) or 'none: nothing was faster on the whole model'}")
    show(f"Records  {records.path}")


def _show_document(report: "Report", records: RecordFile) -> None:
    latencies = [
        {"threads": threads, "before_seconds": before, "after_seconds": report.after[threads]}
        for threads, before in report.before.items()
    ]
    counts = {name: getattr(report, name) for name in ("tasks", "trials", "failures", "resumed", "adopted")}
    curve = [point._asdict() for point in report.curve]
    show_json({"latency": latencies, **counts, "curve": curve, "records": str(records.path)})
