"""Sends two builds of a whole model to the board, and reads what `sources/heats.c` finds."""

import io
import math
from collections.abc import Iterator, Sequence

import numpy as np

from togi.export.imports import gather_imports
from togi.export.variant import Variant
from togi.export.weights import Weights, gather_weights
from togi.runtime import abi
from togi.runtime.engine import cut_to_counts
from togi.specs import Array
from togi.tensor import Program, Tensor
from togi.tensor.extent import reserved
from togi.tune.runners.board.driver import Driver, array_of, initializer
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
    findings = driver.run("heats", description, objects, sent, _HEATS)
    if cause := next(iter(findings.deaths.values()), None):
        raise TrialError(cause)
    return [_read_heat(subject.program, variants, file) for file in findings.files.values() if file]


def _description(
    subject: Subject, variants: Sequence[Variant], weights: Weights, threads: int | None, seconds: float
) -> Iterator[str]:
    yield from (f"run_function {variant.run};" for variant in variants)
    yield from (f"serve_function {variant.serve};" for variant in variants if variant.parallel)
    builds = (_build(subject.program, *pair) for pair in zip(variants, weights.tables, strict=True))
    race = initializer(
        builds=f"{{{', '.join(builds)}}}",
        weight_bytes=weights.data.size,
        input_bytes=sum(array.nbytes for array in subject.inputs),
        input_count=len(subject.inputs),
        result_count=len(subject.program.results),
        threads=threads or 0,
        seconds=seconds,
        most_seconds=_INFERENCE_SECONDS,
    )
    yield f"const struct race race = {race};"


def _build(program: Program, variant: Variant, weight_table: int) -> str:
    embedding, kernels = variant.embedding, len(variant.kernels)
    return initializer(
        run=variant.run,
        serve=variant.serve if variant.parallel else "NULL",
        weight_table=weight_table,
        kernels=kernels,
        shared_bytes=embedding.shared_bytes,
        scratch_bytes=embedding.scratch_bytes,
        shared_team_words=abi.team_words(kernels, 0),
        team_words_each=abi.counter_row_words(kernels),
        inputs=_places(program.inputs, embedding.inputs),
        results=_places(program.results, embedding.results),
    )


def _places(tensors: Sequence[Tensor], offsets: Sequence[int]) -> str:
    pairs = zip(tensors, offsets, strict=True)
    return array_of("place", (initializer(offset=offset, bytes=_bytes(tensor)) for tensor, offset in pairs))


def _read_heat(program: Program, variants: Sequence[Variant], file: bytes) -> Heat:
    stream = io.BytesIO(file)
    threads = int.from_bytes(stream.read(_THREADS_BYTES), "little")
    check_outputs(*(_read_outputs(program, stream) for _ in variants))
    widths = [1 + len(variant.kernels) for variant in variants]
    turns = np.frombuffer(stream.read(), "<f8").reshape(-1, sum(widths))
    return paired_heat(threads, *np.hsplit(turns, widths[:1]))


def _read_outputs(program: Program, stream: io.BytesIO) -> list[Array]:
    results = (np.frombuffer(stream.read(_bytes(t)), t.dtype).reshape(_shape(t)) for t in program.results)
    outputs = [next(results) for _ in program.outputs]
    for check in program.checks:
        if next(results).any():
            raise TrialError(f"it refused its inputs ({check.message.removesuffix('.')})")
    return cut_to_counts(outputs, [*program.counted], np.array([count.item() for count in results]))


def _shape(tensor: Tensor) -> list[int]:
    """An extent that depends on the data is given as its bound."""
    return [int(reserved(extent)) for extent in tensor.shape]


def _bytes(tensor: Tensor) -> int:
    return math.prod(_shape(tensor)) * tensor.dtype.itemsize
