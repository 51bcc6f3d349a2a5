"""`togi tune`"""

import math
import re
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from togi.bench.report import milliseconds
from togi.cli.delegates import Delegation
from togi.cli.models import open_program, settle_shapes
from togi.cli.options import (
    JsonOption,
    RoundingOption,
    ShapesOption,
    SignatureOption,
    SourceArgument,
    TargetOption,
    ThreadsOption,
)
from togi.cli.terminal import notice, progress, show, show_json, show_table
from togi.errors import InputError, NeedsHostError, UnsupportedError
from togi.model import check_threads
from togi.records import RecordFile
from togi.runtime.artifact import Artifact
from togi.specialization.shapes import format_shape, is_fixed
from togi.specs import Rounding
from togi.targets import Target

if TYPE_CHECKING:
    from togi.tune.gpu import GpuTuner
    from togi.tune.subject import Subject
    from togi.tune.tuner import Report, Tuner

_NUMBER = r"([0-9]{1,9}(?:\.[0-9]+)?|\.[0-9]+)"
_UNITS = {"h|hrs?|hours?": 3600, "m|mins?|minutes?": 60, "s|secs?|seconds?": 1}
_DURATION = re.compile("".join(f"(?:{_NUMBER} ?(?:{unit}) ?)?" for unit in _UNITS), re.IGNORECASE)
_INTERRUPTED_STATUS = 130
_SECONDS_BETWEEN_LINES = 2


def tune(
    model: SourceArgument,
    budget: Annotated[str, typer.Option(help="How long to take, as in 90s, 5m or 1h30m.")] = "120s",
    on: Annotated[
        str | None,
        typer.Option(
            metavar="ssh://HOST|ray://HOST",
            help="Time on a board, whose CPU is then the default target, or spread over a Ray cluster.",
            show_default=False,
        ),
    ] = None,
    delegate: Annotated[
        str | None,
        typer.Option(
            metavar="opencl[:device=N]", help="Tune the OpenCL kernels instead.", show_default=False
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
    signature: SignatureOption = None,
    as_json: JsonOption = False,
) -> None:
    """Search for faster code. Later compiles and exports use what it finds."""
    from togi.tune.plot import check_plot_path, save_plot

    deadline, records = time.perf_counter() + parse_duration(budget), RecordFile.from_environment()
    if plot:
        check_plot_path(plot)
    if delegate and (on or rules):
        raise InputError("--on and --rules are for the CPU's code. Leave them out, or --delegate.")
    with progress() as say, ExitStack() as runners:
        tuner: Tuner | GpuTuner
        if delegate:
            from togi.tune import gpu

            delegated = Delegation([delegate], strict=True).open(
                model, target, threads, shapes, True, rounding, signature
            )
            tuner = gpu.GpuTuner.of(delegated, rounding or "fast", records, _status_line(say, deadline))
        else:
            from togi.tune import tuner as cpu
            from togi.tune.cost_model import import_lightgbm
            from togi.tune.runners.address import open_runner
            from togi.tune.sketches import RULES
            from togi.tune.user_rules import load_rules

            all_rules = [*RULES, *(rule for path in rules or () for rule in load_rules(path))]
            import_lightgbm()
            runner, resolved = open_runner(on, target, check_threads(threads))
            runners.enter_context(closing(runner))
            subject = _open_subject(model, resolved, shapes, rounding, signature, runner.for_export)
            say(f"Timing the model, for the target {resolved.name}")
            tuner = cpu.Tuner(subject, runner, records, all_rules, _status_line(say, deadline))
        try:
            report = tuner.run(deadline - time.perf_counter())
        except KeyboardInterrupt:
            notice(f"Stopped after {tuner.report.trials} trials. The same command goes on from them.")
            raise typer.Exit(_INTERRUPTED_STATUS) from None
    (_show_document if as_json else _show_report)(report, records)
    if plot:
        save_plot(report.curve, plot)


def parse_duration(text: str) -> float:
    """In seconds, which are also the unit of a number that stands alone."""
    match = _DURATION.fullmatch(text.strip() + "s" * bool(re.fullmatch(_NUMBER, text.strip())))
    seconds = match and sum(float(n) * unit for n, unit in zip(match.groups(0), _UNITS.values(), strict=True))
    if not seconds:
        raise InputError(f"--budget takes a time above zero, such as 90s, 5m or 1h30m, not {text!r}.")
    return seconds


def _open_subject(
    model: Path,
    target: Target,
    shapes: list[str] | None,
    rounding: Rounding | None,
    signature: str | None,
    for_export: bool,
) -> "Subject":
    from togi.tune.subject import Subject

    try:
        program = open_program(model, target.name, shapes, True, rounding, signature)
        if isinstance(program, Artifact):
            raise InputError(f"'{model}' is already compiled. Tune the model that it came from.")
        settled = settle_shapes(program) if for_export or program.unranked else None
        subject = Subject.of(program, target, settled)
    except NeedsHostError as error:
        raise UnsupportedError(
            f"Only a model that is one piece of generated code can be tuned. {error}"
        ) from None
    for spec, array in zip(program.inputs, subject.inputs, strict=False):
        if not (for_export or program.default_shapes or is_fixed(spec)):
            notice(
                f"Timing '{spec.name}' at {format_shape(array.shape)}. --shapes tunes for one shape alone."
            )
    return subject


def _status_line(say: Callable[[str], None], deadline: float) -> Callable[["Report"], None]:
    shown, shown_at = "", -math.inf

    def update(report: "Report") -> None:
        nonlocal shown, shown_at
        if report.step != shown or time.perf_counter() > shown_at + _SECONDS_BETWEEN_LINES:
            shown, shown_at = report.step, time.perf_counter()
            first, latest = (milliseconds(report.curve[n].latency) for n in (0, -1))
            latency = f"{first} ms" + f" at first, about {latest} ms now" * (latest != first)
            say(f"{report.step}: {report.trials} trials, {latency}, {max(deadline - shown_at, 0):.0f} s left")

    return update


def _show_report(report: "Report", records: RecordFile) -> None:
    from togi.tune.plot import as_text

    show(as_text(report.curve) + "\n")
    headings = ["Threads", "Before (ms)", "After (ms)", "Speed-up"]
    pairs = ((threads, before, report.after[threads]) for threads, before in report.before.items())
    rows = ([str(n), milliseconds(old), milliseconds(new), f"{old / new:.2f}×"] for n, old, new in pairs)
    show_table(headings, rows, headings)
    failed = f", of which {report.failures} failed" * bool(report.failures)
    resumed = f", after {report.resumed} from the records" * bool(report.resumed)
    show(f"\nTasks    {report.tasks or 'none: no kernel of this model has a schedule'}")
    show(f"Trials   {report.trials}{failed}{resumed}")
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
