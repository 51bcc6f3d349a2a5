"""`togi bench --on`: times from a board, or counts of instructions from an emulator."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass

from togi.bench.report import milliseconds
from togi.cli.machines import RemoteModel
from togi.cli.models import seeded_example
from togi.cli.terminal import show, show_json, show_table
from togi.remote import Board, Timing


@dataclass(frozen=True)
class Report:
    model: str
    on: str
    target: str
    timing: Timing | None = None
    instructions: int | None = None
    functions: Mapping[str, int] | None = None
    """The instructions of each, the busiest first."""


def measure(model: RemoteModel, name: str, address: str, seconds: float, kernels: bool) -> Report:
    inputs, target = seeded_example(model.program), model.job.target.name
    if isinstance(model.machine, Board):
        return Report(name, address, target, timing=model.machine.time(model.job, inputs, seconds))
    _, counts = model.machine.count(model.job, inputs)
    functions = dict(counts.most_common()) if kernels else None
    return Report(name, address, target, instructions=counts.total(), functions=functions)


def show_report(report: Report, as_json: bool) -> None:
    if as_json:
        show_json({name: value for name, value in asdict(report).items() if value is not None})
        return
    show(f"Model    {report.model}")
    threads = report.timing.threads if report.timing else 1
    show(f"On       {report.on}; target {report.target}, threads {threads}")
    if timing := report.timing:
        spread = f"{milliseconds(timing.p5_seconds)} to {milliseconds(timing.p95_seconds)}"
        show(f"Latency  {milliseconds(timing.seconds)} ms (90% of {timing.runs} runs from {spread})")
        return
    show(f"Count    {report.instructions:,} instructions in one inference")
    if report.functions and (total := report.instructions):
        numeric = ["Instructions", "Of total"]
        rows = [[name, f"{count:,}", f"{count / total:.1%}"] for name, count in report.functions.items()]
        show()
        show_table(["Function", *numeric], rows, numeric)
    show("\nThis is a count and not a time. How long an emulator takes says nothing about the hardware.")
