"""`togi benchmark_model`"""

import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from togi.cli.array_files import as_arrays
from togi.cli.options import model_path
from togi.cli.outputs import check_output
from togi.cli.terminal import progress, show
from togi.cli.tflite_tools.benchmark_flags import BenchmarkFlags
from togi.cli.tflite_tools.benchmark_inputs import input_shapes, input_values
from togi.cli.tflite_tools.log import info, warn
from togi.cli.tflite_tools.profile_tables import Row, profile_lines
from togi.cli.tflite_tools.profiler import Profiler
from togi.cli.tflite_tools.session import Session
from togi.cli.tflite_tools.statistics import Pace, average, summary, time_runs
from togi.errors import InputError
from togi.host import write_atomically
from togi.net_files import find_net_files
from togi.specs import Array
from togi.tflite_metadata import read_signatures


def run_benchmark(arguments: Sequence[str]) -> None:
    if {"-h", "--help", "--help=true"}.intersection(arguments):
        show("Usage: togi benchmark_model --graph=MODEL [--name=value]...")
        show("\n".join(BenchmarkFlags.usage()))
        return
    info("STARTING!")
    flags = _read_flags(arguments)
    path = model_path(Path(flags.graph))
    profile_file = flags.profile_file if flags.enable_op_profiling else ""
    for output in filter(None, (flags.output_filepath, profile_file)):
        check_output(Path(output), path)
    if flags.list_signatures:
        _list_signatures([*(read_signatures(path) or ())])
        return

    memory_before, start = _peak_megabytes(), time.perf_counter()
    session, shapes = _open(path, flags)
    setup, memory_ready = round(1e6 * (time.perf_counter() - start)), _peak_megabytes()
    info(f"Loaded model {flags.graph}")
    info(f"Using the code for {session.target} on {session.threads} thread(s).")
    info(f"The input model file size (MB): {_file_bytes(path) / 1e6:g}")
    info(f"Initialized session in {setup / 1e3:g}ms.")
    inputs = input_values(flags, session.model.inputs, shapes)
    if flags.dry_run:
        return

    profiler = Profiler.of(session, inputs) if flags.enable_op_profiling else None
    run = profiler.run if profiler else partial(session.model, *inputs)
    warmup = _phase(run, flags.warmup_runs, flags.warmup_min_secs, flags)
    if profiler:
        profiler.clear()
    timed = _phase(run, flags.num_runs, flags.min_secs, flags)
    info(
        f"Inference timings in us: Init: {setup}, First inference: {warmup[0] if warmup else 0}, "
        f"Warmup (avg): {average(warmup):g}, Inference (avg): {average(timed):g}"
    )
    if peak := _peak_megabytes():
        deltas = f"init={memory_ready - memory_before:g} overall={peak - memory_before:g}"
        info(f"Memory footprint delta from the start of the tool (MB): {deltas}")
        if flags.report_peak_memory_footprint:
            info(f"Overall peak memory footprint (MB) via periodic monitoring: {peak:g}")
    if profiler:
        _report_profile(setup, [row for _, row in profiler.rows()], flags)
    if flags.output_filepath:
        _write_outputs(session, inputs, Path(flags.output_filepath))


def _read_flags(arguments: Sequence[str]) -> BenchmarkFlags:
    flags, unconsumed = BenchmarkFlags.parse(arguments)
    if unconsumed:
        warn(f"Unconsumed cmdline flags: {' '.join(unconsumed)}")
    if not flags.graph:
        raise InputError(
            "Name the model with --graph=MODEL. Every flag takes its value after an equals sign."
        )
    flags.check_support()
    for line in flags.echoes(flags.verbose, always=("verbose", "graph", "signature_to_run_for")):
        info(line)
    return flags


def _list_signatures(keys: Sequence[str]) -> None:
    info(f"The Model contains {len(keys)} signature key(s).")
    if keys:
        info("They are listed below: ")
    for key in keys:
        info(f"-> Signature Key: {key}")


def _open(path: Path, flags: BenchmarkFlags) -> tuple[Session, list[tuple[int, ...]]]:
    with progress():
        session = Session(path, flags.num_threads, _subgraph(path, flags.signature_to_run_for))
        shapes = input_shapes(flags, session.model.inputs, session.unranked)
        applied = session.delegate(shapes, flags, flags.require_full_delegation)
    for name in applied:
        info(f"Explicitly applied {name} delegate.")
    if flags.require_full_delegation and session.program is None and not applied:
        raise InputError(
            "--require_full_delegation cannot be met: part of the model runs outside generated code. "
            "`togi inspect` shows which."
        )
    return session, shapes


def _subgraph(path: Path, key: str) -> int:
    """The original too goes by the inputs and outputs of a signature's subgraph, and in their order."""
    signatures = read_signatures(path) or {}
    if not key and len(signatures) == 1:
        [key] = signatures
    if key in signatures:
        info(f"Using signature: {key}")
        return signatures[key]
    if not signatures:
        if key:
            raise InputError(
                f"The model has no signature {key!r}, nor any. Leave --signature_to_run_for out."
            )
        return 0
    raise InputError(
        f"The model has {f'no signature {key!r}' if key else 'several signatures'}. "
        f"Pass one of {', '.join(map(repr, signatures))} as --signature_to_run_for."
    )


def _phase(run: Callable[[], object], runs: int, seconds: float, flags: BenchmarkFlags) -> list[int]:
    info(
        f"Running benchmark for at least {runs} iterations and at least {seconds:g} seconds "
        f"but terminate if exceeding {flags.max_secs:g} seconds."
    )
    try:
        times = time_runs(run, runs, seconds, Pace(flags.max_secs, flags.run_delay, flags.run_frequency))
    except InputError as error:
        raise InputError(
            f"{error} Choose the inputs with --input_layer_value_range or --input_layer_value_files."
        ) from None
    info(summary(times, percentiles=True))
    print()
    return times


def _report_profile(setup: int, rows: Sequence[Row], flags: BenchmarkFlags) -> None:
    sections = {
        "Profiling Info for Benchmark Initialization:": [
            Row("Compile", "Compile/0", np.array([setup / 1e6]))
        ],
        "Operator-wise Profiling Info for Regular Benchmark Runs:": rows,
    }
    prefix = "" if flags.profile_file else "INFO: "
    text = "".join(
        "\n".join([prefix + heading, *profile_lines(section, flags.profile_is_csv), "\n"])
        for heading, section in sections.items()
    )
    if flags.profile_file:
        with write_atomically(Path(flags.profile_file)) as file:
            file.write(text.encode())
    else:
        print(text, end="")


def _write_outputs(session: Session, inputs: Sequence[Array], path: Path) -> None:
    names = (spec.name for spec in session.model.inputs)
    outputs = as_arrays(session.model.run(dict(zip(names, inputs, strict=True))))
    with write_atomically(path) as file:
        for array in outputs.values():
            file.write("\0".join(array.flat).encode() if array.dtype.kind == "U" else array.tobytes())


def _file_bytes(path: Path) -> int:
    with suppress(OSError):
        return sum(file.stat().st_size for file in find_net_files(path) or [path] if file)
    return 0


def _peak_megabytes() -> float:
    """Zero where the system does not say."""
    if sys.platform == "win32":
        return 0
    import resource

    unit_bytes = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit_bytes / 2**20
