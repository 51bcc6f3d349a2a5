"""`togi bench`. Heavy imports are inside the functions, so that the other commands do not pay for them."""

import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from togi.bench.compare import Difference, difference
from togi.bench.engines import Workload
from togi.bench.kernels import KernelTime, kernel_times, median_profile
from togi.bench.race import RaceResult, race
from togi.bench.report import as_json, milliseconds, race_as_json
from togi.bench.timing import Latency, time_round
from togi.cli import terminal
from togi.cli.delegates import ConfigOption, DelegateOption, Delegation, StrictOption, placements_of, shares
from togi.cli.machines import OnOption, open_remote
from togi.cli.models import open_program, seeded_example, settled_artifact
from togi.cli.options import (
    CacheOption,
    JsonOption,
    RoundingOption,
    ShapesOption,
    SignatureOption,
    TargetOption,
    ThreadsOption,
    model_argument,
)
from togi.errors import InputError
from togi.host import cpu_name, usable_cores
from togi.model import Model, check_threads
from togi.runtime.artifact import Artifact
from togi.runtime.artifact_file import is_artifact_file
from togi.runtime.compatibility import check_runnable
from togi.specialization.draws import program_inputs
from togi.specialization.shapes import fixed_shapes
from togi.specs import Array
from togi.targets import resolve_target

_BUILT_IN = "MobileNetV2 224×224 with seeded, untrained weights"
_TOLERANCE = 1e-4
_ROUNDS = 15


@dataclass
class _Report:
    model: str
    cpu: str
    target: str
    threads: int
    cache: bool
    compile_seconds: float
    race: RaceResult
    evaluator_difference: Difference | None = None
    one_core_peak: float | None = None
    kernels: Sequence[KernelTime] = ()
    devices: str | None = None


def bench(
    model: Annotated[
        Path | None, model_argument("An ONNX, TFLite or .togi", "[MODEL]", "MobileNetV2")
    ] = None,
    vs_peers: Annotated[
        bool, typer.Option("--vs-peers", help="Race ONNX Runtime, LiteRT and OpenVINO, where installed.")
    ] = False,
    kernels: Annotated[
        bool, typer.Option("--kernels", help="Show each kernel's time and share of the machine's peak.")
    ] = False,
    seconds: Annotated[
        float, typer.Option("--seconds", min=0, max=3600, help="How long to time each engine for.")
    ] = 1.5,
    on: OnOption = None,
    target: TargetOption = "native",
    threads: ThreadsOption = None,
    shapes: ShapesOption = None,
    rounding: RoundingOption = None,
    signature: SignatureOption = None,
    delegate: DelegateOption = None,
    strict: StrictOption = False,
    config: ConfigOption = None,
    cache: CacheOption = True,
    json: JsonOption = False,
) -> None:
    """Measure a model's latency. With no model, build and check an untrained MobileNetV2."""
    if vs_peers and model and is_artifact_file(model):
        raise InputError(
            "The peers cannot read a .togi file. Give the ONNX or TFLite file that it came from."
        )
    check_threads(threads)
    delegation = Delegation(delegate, strict, config)
    delegation.check_local(on)
    if delegation and kernels:
        raise InputError("--kernels is for togi's CPU code. `togi profile --delegate` times each subgraph.")
    if on is not None:
        if vs_peers or (kernels and on != "qemu"):
            raise InputError("--vs-peers works only on this machine, and --kernels here or with --on qemu.")
        from togi.cli.bench_elsewhere import measure, show_report

        with tempfile.TemporaryDirectory() as scratch, terminal.progress() as step:
            path = model or _write_built_in(Path(scratch), step)
            remote = open_remote(on, path, target, threads, shapes, cache, rounding, signature)
            measured = measure(remote, model.name if model else _BUILT_IN, on, seconds, kernels)
        show_report(measured, json)
        return
    threads = threads or usable_cores()
    # Its compile time is part of what the built-in model is there to show.
    cache = cache and model is not None

    with tempfile.TemporaryDirectory() as scratch, terminal.progress() as step:
        path = model or _write_built_in(Path(scratch), step)
        start = time.perf_counter()
        if delegation:
            compiled = delegation.open(path, target, threads, shapes, cache, rounding, signature)
            compiled.run(inputs := seeded_example(compiled))  # A driver may compile only now.
            compile_seconds, target_name = time.perf_counter() - start, resolve_target(target).name
        else:
            artifact = settled_artifact(open_program(path, target, shapes, cache, rounding, signature))
            compile_seconds, target_name = time.perf_counter() - start, artifact.target
            check_runnable(artifact)
            compiled = Model(artifact, threads)
            if kernels and fixed_shapes(artifact.inputs) is None:
                raise InputError(
                    "--kernels needs fixed shapes to count operations, and this .togi file has free "
                    "dimensions. Pass the model that it came from."
                )
            inputs = seeded_example(compiled, shapes)

        if vs_peers:
            work = Workload(path, inputs, threads, target, cache, rounding, signature, vars(delegation))
            result = race(work, rounds=_ROUNDS, seconds=seconds / _ROUNDS, progress=step)
        else:
            step("Timing")
            rounds = [time_round(lambda: compiled.run(inputs), seconds / _ROUNDS) for _ in range(_ROUNDS)]
            result = RaceResult(Latency.of(rounds), peers=(), left_out={})

        name = model.name if model else _BUILT_IN
        report = _Report(name, cpu_name(), target_name, threads, cache, compile_seconds, result)
        report.devices = shares(placements_of(compiled)) or None
        if kernels:
            step("Profiling the kernels")
            report.one_core_peak, report.kernels = _profile(artifact, threads, inputs, seconds)
        if model is None:  # last, because NumPy's threads spin on after the evaluator has finished
            step("Checking against the NumPy evaluator")
            report.evaluator_difference = difference(compiled.run(inputs), _evaluate(path, inputs))

    if json:
        terminal.show_json(as_json(report) | {"race": race_as_json(report.race)})
    else:
        _show(report)
    if _is_wrong(report.evaluator_difference):
        terminal.notice("The compiled model disagrees with the evaluator. This is a bug in togi.", "red")
        raise typer.Exit(1)


def _write_built_in(folder: Path, step: Callable[[str], None]) -> Path:
    step(f"Building {_BUILT_IN}")
    from togi.bench.mobilenet import mobilenet_v2

    path = folder / "mobilenet_v2.onnx"
    path.write_bytes(mobilenet_v2().SerializeToString())
    return path


def _evaluate(path: Path, inputs: Mapping[str, Array]) -> dict[str, Array]:
    from togi.frontends import read_model
    from togi.graph import evaluate_model

    return evaluate_model(read_model(path), inputs)


def _is_wrong(check: Difference | None) -> bool:
    return check is not None and (check.relative_l2 or 0) > _TOLERANCE


def _profile(
    artifact: Artifact, threads: int, inputs: Mapping[str, Array], seconds: float
) -> tuple[float, list[KernelTime]]:
    """The peak of one core, and how each kernel compares with it."""
    from togi.codegen.peak import measure_peak
    from togi.runtime.engine import Engine

    engine = Engine(artifact, threads)
    arrays = program_inputs(artifact.inputs, inputs)
    times = median_profile(lambda: engine.profile(arrays), seconds)
    peak = measure_peak(resolve_target(artifact.target))
    return peak, kernel_times(artifact.kernels, times, peak, threads)


def _show(report: _Report) -> None:
    latency = report.race.latency
    spread = f"{milliseconds(latency.best_round)} to {milliseconds(latency.worst_round)}"
    terminal.show(f"Model    {report.model}")
    terminal.show(f"CPU      {report.cpu}; target {report.target}, threads {report.threads}")
    if report.devices:
        terminal.show(f"Devices  {report.devices}")
    cache_note = " (--no-cache times it from cold)" if report.cache else ""
    terminal.show(f"Compile  {report.compile_seconds:.2f} s{cache_note}")
    if check := report.evaluator_difference:
        terminal.show(
            f"Check    {'FAILED' if _is_wrong(check) else 'passed'}: {check} from the NumPy evaluator"
        )
    terminal.show(f"Latency  {milliseconds(latency.seconds)} ms (rounds from {spread})")
    for peer, reason in report.race.left_out.items():
        terminal.notice(f"{peer} is left out: {reason}")
    if report.race.peers:
        _show_peers(report.race)
    if report.one_core_peak:
        _show_kernels(report.kernels, report.one_core_peak)


def _show_peers(result: RaceResult) -> None:
    def row(name: str, latency: Latency, outputs: str) -> list[str]:
        ratio = latency.seconds / result.latency.seconds
        return [
            name,
            milliseconds(latency.seconds),
            milliseconds(latency.cpu_seconds),
            f"{ratio:.2f}×",
            outputs,
        ]

    rows = [
        row("togi", result.latency, ""),
        *(row(p.name, p.latency, str(p.difference)) for p in result.peers),
    ]
    numeric = ["ms", "CPU ms", "Time / togi's"]
    terminal.show()
    terminal.show_table(["Engine", *numeric, "Outputs differ by"], rows, numeric)
    terminal.show(f"\ntogi runs at {result.speedup:.2f}× the speed of the fastest peer.")


def _show_kernels(kernels: Sequence[KernelTime], one_core_peak: float) -> None:
    def row(kernel: KernelTime) -> list[str]:
        return [
            kernel.name,
            f"{kernel.seconds * 1e6:.1f}",
            f"{kernel.share_of_total:.1%}",
            f"{kernel.operations_per_second / 1e9:.1f}",
            f"{kernel.share_of_peak:.0%}",
        ]

    numeric = ["µs", "Of total", "GFLOP/s", "Of peak"]
    terminal.show()
    terminal.show_table(["Kernel", *numeric], map(row, kernels), numeric)
    terminal.show(
        f"\nThe measured FP32 peak is {one_core_peak / 1e9:.0f} GFLOP/s for each core that a kernel uses."
    )
