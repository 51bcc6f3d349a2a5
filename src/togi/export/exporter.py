"""Checks what is asked for, builds a library, and gives it the wanted form."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from togi import hub
from togi.errors import InputError
from togi.export.c_text import identifier
from togi.export.declaration import declare
from togi.export.formats import FORMATS, Format
from togi.export.library import Footprint, build_library
from togi.export.lineup import line_up
from togi.export.program import PROGRAM_PREFIX
from togi.model import check_threads
from togi.specialization.source import ModelLike, open_source, with_signature
from togi.specs import ROUNDINGS, Rounding, TensorSpec
from togi.targets import Target, resolve_targets


@dataclass(frozen=True)
class Export:
    """What `export_model` wrote."""

    name: str
    """The prefix of the C symbols, and the name of the header."""
    targets: tuple[Target, ...]
    """The best first."""
    rounding: Rounding
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    """An extent that depends on the data is given as its bound."""
    footprint: Footprint


def export_model(
    source: ModelLike,
    *,
    output: str | os.PathLike[str],
    target: str = "native",
    format: Format = "exe",
    shapes: Mapping[str, Sequence[int]] | None = None,
    rounding: Rounding | None = None,
    threads: int | None = None,
    signature: str | None = None,
    name: str | None = None,
    ram_limit: int | None = None,
    flash_limit: int | None = None,
) -> Export:
    """Compiles a model into a program or a C library for another machine.

    Args:
        source: As for `togi.compile`.
        output: The program's file, or the library's folder. A shared library may be a file by itself.
        target: A CPU, or several with commas between them, of which the code picks the best.
        format: A static program, a static library, or a shared library.
        shapes: The whole shape of each input that has free dimensions.
        rounding: By default "fast", or "reference" on a core with no FPU.
        threads: How many a program uses unless it is told otherwise. With 1, the code can use no more.
        signature: As for `togi.compile`.
        name: The prefix of a library's C symbols. By default it is made from the file's name.
        ram_limit: The most bytes of arena.
        flash_limit: The most bytes of weights and code.

    Raises:
        TogiError: The model or an option is wrong, or a limit cannot be met. Nothing has been written.
    """
    _check_choice("format", format, list(FORMATS))
    _check_choice("rounding", rounding or "fast", ROUNDINGS)
    source, output, threads = hub.resolve(source), Path(output), check_threads(threads)
    path = Path(source) if isinstance(source, str | os.PathLike) else None
    wanted_name = name if name is not None else path.stem if path else ""
    prefix = PROGRAM_PREFIX if format == "exe" else identifier(wanted_name)
    targets = [replace(each, atomics=False) if threads == 1 else each for each in resolve_targets(target)]
    lineup = line_up(targets, has_libc=format != "lib")
    write = FORMATS[format](prefix, lineup.baseline, output, path)

    with open_source(with_signature(source, signature), shapes).parsed() as parsed:
        model = declare(parsed, path, shapes or {}, rounding or targets[0].default_rounding)
        library = build_library(prefix, model, lineup, threads, ram_limit)
        _check_limits(library.footprint, ram_limit, flash_limit)
        write(library)
    return Export(prefix, lineup.targets, model.rounding, model.inputs, model.outputs, library.footprint)


def _check_choice(option: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise InputError(f"`{option}` must be one of {', '.join(choices)}, not {value!r}.")


def _check_limits(footprint: Footprint, ram_limit: int | None, flash_limit: int | None) -> None:
    problems = []
    if ram_limit is not None and footprint.arena_bytes > ram_limit:
        problems.append(
            f"The arena needs {footprint.arena_bytes} bytes, inputs and outputs included, "
            f"but the RAM limit is {ram_limit}."
        )
    if flash_limit is not None and footprint.flash_bytes > flash_limit:
        problems.append(
            f"Weights ({footprint.weights_bytes} bytes) and code ({footprint.code_bytes}) need "
            f"{footprint.flash_bytes} bytes, but the flash limit is {flash_limit}."
        )
    if problems:
        raise InputError(" ".join([*problems, "Raise the limit, or quantise or shrink the model."]))
