"""`togi profile`"""

from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from togi.cli.array_files import InputFile, as_inputs, read_inputs
from togi.cli.delegates import ConfigOption, DelegateOption, Delegation, StrictOption
from togi.cli.flow_files import FlowFile
from togi.cli.machines import open_remote
from togi.cli.models import shaped_inputs
from togi.cli.options import (
    CacheOption,
    InputOption,
    JsonOption,
    RoundingOption,
    ShapesOption,
    SignatureOption,
    TargetOption,
    ThreadsOption,
    model_argument,
    model_path,
)
from togi.cli.outputs import check_output
from togi.cli.terminal import notice, progress
from togi.errors import InputError
from togi.host import write_atomically
from togi.model import check_threads, unranked_inputs
from togi.specialization.shapes import format_shape
from togi.specs import Rounding, TensorSpec

if TYPE_CHECKING:
    from togi.analyze import Profile


def _file_option(name: str, help: str, *short: str) -> Any:
    return typer.Option(name, *short, metavar="FILE", help=help, show_default=False)


def profile(
    model: Annotated[Path, model_argument("A flow as FILE.py:NAME, or a saved .json, ONNX, TFLite or .togi")],
    output: Annotated[Path | None, _file_option("--output", "The HTML report to write.", "-o")] = None,
    inputs: InputOption = None,
    compare: Annotated[
        Path | None, _file_option("--compare", "Another model, flow or saved profile to set beside it.")
    ] = None,
    on: Annotated[
        str | None,
        typer.Option(
            metavar="ssh://[USER@]HOST[:PORT]",
            help="Profile on a board, whose own CPU is then the default target.",
            show_default=False,
        ),
    ] = None,
    seconds: Annotated[float, typer.Option(help="About how long to run the model.")] = 2.0,
    top: Annotated[int, typer.Option(min=0, help="How many kernels to list.")] = 10,
    as_json: JsonOption = False,
    perfetto: Annotated[
        Path | None, _file_option("--perfetto", "A trace for ui.perfetto.dev to write.")
    ] = None,
    graphml: Annotated[
        Path | None, _file_option("--graphml", "A GraphML file of the task graph to write.")
    ] = None,
    target: TargetOption = "native",
    threads: ThreadsOption = None,
    shapes: ShapesOption = None,
    rounding: RoundingOption = None,
    signature: SignatureOption = None,
    delegate: DelegateOption = None,
    strict: StrictOption = False,
    config: ConfigOption = None,
    cache: CacheOption = True,
) -> None:
    """Show where a model's time goes, what holds it back, and what more cores would buy."""
    from togi.analyze.graphml import graphml as as_graphml
    from togi.analyze.perfetto import perfetto_trace
    from togi.analyze.rounds import check_seconds
    from togi.cli.profile_summary import show_comparison, show_summary

    check_seconds(seconds)
    subjects = [model, *([model_path(compare)] if compare else [])]
    written = [path for path in (output, perfetto, graphml) if path]
    read = [*map(FlowFile.file_of, subjects), *(InputFile.parse(argument).path for argument in inputs or ())]
    for path in written:
        check_output(path, *read)
    if len({path.absolute() for path in written}) < len(written):
        raise InputError("--output, --perfetto and --graphml must name different files.")

    with_assembly = as_json or output is not None
    profiler = _Profiler(
        inputs or [],
        on,
        seconds,
        with_assembly,
        target,
        check_threads(threads),
        shapes,
        rounding,
        signature,
        cache,
        Delegation(delegate, strict, config),
    )
    with progress() as step:
        # A mistake in the second is found before time is spent on the first.
        first, *others = (make() for make in [*map(profiler.open, subjects)])
        other = others[0] if others else None
        if output:
            from togi.analyze.page import render

            step("Laying out the graph")
            _write(output, render(first, other))
    for file, text in (perfetto, perfetto_trace), (graphml, as_graphml):
        if file:
            _write(file, text(first))
    if as_json:
        print(first.to_json(other))
    elif other:
        show_comparison(first, other, top)
    else:
        show_summary(first, top)
    for path in written:
        notice(f"Wrote {path}")


@dataclass(frozen=True)
class _Profiler:
    inputs: list[str]
    on: str | None
    seconds: float
    with_assembly: bool
    target: str
    threads: int | None
    shapes: list[str] | None
    rounding: Rounding | None
    signature: str | None
    cache: bool
    delegation: Delegation

    def open(self, path: Path) -> "Callable[[], Profile]":
        from togi.analyze.models import profile_own_model

        if path.suffix == ".json":
            saved = _read_profile(path)
            return lambda: saved
        if flow := FlowFile.parse(path):
            return self._open_flow(flow)
        options = path, self.target, self.threads, self.shapes, self.cache, self.rounding, self.signature
        manner = self.threads, self.seconds, self.with_assembly
        self.delegation.check_local(self.on)
        if self.on is None:
            model = self.delegation.open(*options)
            arrays = self._arrays(shaped_inputs(model, self.shapes), unranked_inputs(model))
            return partial(profile_own_model, model, path.name, arrays, *manner)

        from togi.analyze.board import profile_on_board
        from togi.remote import Board

        if not self.on.startswith("ssh://"):
            reason = " An emulator's times say nothing about hardware." * (self.on == "qemu")
            raise InputError(f"togi profile --on takes ssh://[USER@]HOST[:PORT], not {self.on!r}.{reason}")
        remote = open_remote(self.on, *options)
        assert isinstance(remote.machine, Board)
        arrays = remote.checked(self._arrays(remote.inputs, remote.program.unranked))
        login, target = remote.machine.login, remote.job.target
        return partial(profile_on_board, login, target, remote.program, path.name, arrays, *manner)

    def _open_flow(self, file: FlowFile) -> "Callable[[], Profile]":
        from togi.analyze import profile_flow

        given = {
            "--on": self.on,
            "--shapes": self.shapes,
            "--rounding": self.rounding,
            "--signature": self.signature,
            "--delegate": self.delegation.delegates,
            "--config": self.delegation.config,
            "--target": self.target != "native",
        }
        if flags := [flag for flag, value in given.items() if value]:
            raise InputError(f"A flow runs here and compiles its own models, so it takes no {flags[0]}.")
        flow, frames = file.load(self.inputs)
        name = f"{file.path.name}:{file.name}"
        return lambda: replace(
            profile_flow(flow, frames, threads=self.threads, seconds=self.seconds), name=name
        )

    def _arrays(self, specs: Sequence[TensorSpec], unranked: Set[str]) -> dict[str, Any]:
        from togi.analyze.inputs import made_up_inputs

        if self.inputs:
            files = [InputFile.parse(argument) for argument in self.inputs]
            return as_inputs(read_inputs(files, [spec.name for spec in specs]), specs)
        arrays = made_up_inputs(specs, unranked)
        for spec in specs:
            if spec.name in arrays and (shape := arrays[spec.name].shape) != spec.shape:
                notice(f"Taking '{spec.name}' to be {format_shape(shape)}. --shapes sets another shape.")
        return arrays


def _read_profile(path: Path) -> "Profile":
    from togi.analyze import Profile

    try:
        return Profile.from_json(path.read_bytes(), f"'{path}'")
    except OSError as error:
        raise InputError(f"'{path}' cannot be read: {error.strerror}.") from None


def _write(path: Path, text: str) -> None:
    with write_atomically(path) as file:
        file.write(text.encode(errors="backslashreplace"))
