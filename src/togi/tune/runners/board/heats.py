"""Sends two builds of a whole model to the board, and reads what `sources/heats.c` finds."""

import io
from collections.abc import Iterator, Sequence

import numpy as np

from togi.export.imports import gather_imports
from togi.export.variant import Variant
from togi.export.weights import Weights, gather_weights
from togi.runtime.engine import cut_to_counts
from togi.specs import Array
from togi.tensor import Program
from togi.tune.runners.board.builds import (
    build_initializer,
    entry_declarations,
    reserved_bytes,
    reserved_shape,
)
from togi.tune.runners.board.driver import SOURCES, Driver, initializer
from togi.tune.runners.interface import Heat, TrialError
from togi.tune.runners.stopwatch import check_outputs, paired_heat
from togi.tune.subject import Subject

_HEATS = ("alone", "together")
_INFERENCE_SECONDS = 120
_THREADS_BYTES = 8


def run_heats(
    driver: Driver, subject: Subject, variants: Sequence[Variant], threads: int | None, seconds: float
) -> list[Heat]:
    """Weights that both variants pack alike are sent once."""
    weights = gather_weights(variants)
    sent = {"weights": weights.data.tobytes(), "inputs": b"".join(x.tobytes() for x in subject.inputs)}
    description = _description(subject, variants, weights, threads, seconds)
    imports = gather_imports(variants[0].imports, subject.named)
    imports.require_no_libraries()
    objects = [*(variant.code for variant in variants), *imports.objects]
    findings = driver.run(SOURCES / "heats.c", description, objects, sent, _HEATS)
    if cause := next(iter(findings.deaths.values()), None):
        raise TrialError(cause)
    return [_read_heat(subject.program, variants, file) for file in findings.files.values() if file]


def _description(
    subject: Subject, variants: Sequence[Variant], weights: Weights, threads: int | None, seconds: float
) -> Iterator[str]:
    yield from (line for variant in variants for line in entry_declarations(variant))
    builds = (
        build_initializer(subject.program, *pair) for pair in zip(variants, weights.tables, strict=True)
    )
    race = initializer(
        builds=f"{{{', '.join(builds)}}}",
        weight_bytes=weights.data.size,
        input_bytes=sum(array.nbytes for array in subject.inputs),
        result_count=len(subject.program.results),
        threads=threads or 0,
        seconds=seconds,
        most_seconds=_INFERENCE_SECONDS,
    )
    yield f"const struct race race = {race};"


def _read_heat(program: Program, variants: Sequence[Variant], file: bytes) -> Heat:
    stream = io.BytesIO(file)
    threads = int.from_bytes(stream.read(_THREADS_BYTES), "little")
    check_outputs(*(_read_outputs(program, stream) for _ in variants))
    widths = [1 + len(variant.kernels) for variant in variants]
    turns = np.frombuffer(stream.read(), "<f8").reshape(-1, sum(widths))
    return paired_heat(threads, *np.hsplit(turns, widths[:1]))


def _read_outputs(program: Program, stream: io.BytesIO) -> list[Array]:
    results = (
        np.frombuffer(stream.read(reserved_bytes(t)), t.dtype).reshape(reserved_shape(t))
        for t in program.results
    )
    outputs = [next(results) for _ in program.outputs]
    for check in program.checks:
        if next(results).any():
            raise TrialError(f"it refused its inputs ({check.message.removesuffix('.')})")
    return cut_to_counts(outputs, [*program.counted], np.array([count.item() for count in results]))
