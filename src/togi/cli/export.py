"""`togi export`"""

import os
import re
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Literal

import typer

from togi.cli.models import settle_shapes
from togi.cli.options import RoundingOption, ShapesOption, SignatureOption, SourceArgument, parse_shapes
from togi.cli.terminal import progress, show
from togi.errors import InputError
from togi.runtime.artifact_file import is_artifact_file
from togi.specialization import Specializer
from togi.specialization.source import with_signature
from togi.targets import resolve_targets

_SIZE = re.compile(r"\s*([0-9]{1,18}(?:\.[0-9]+)?)\s*(?:([kmg])i?)?b?\s*", re.IGNORECASE)


def export(
    model: SourceArgument,
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The program's file, or the library's folder or file.")
    ],
    target: Annotated[
        str,
        typer.Option(
            "--target", help="The CPU, as `togi targets` lists them. Of several, with commas, the best runs."
        ),
    ] = "native",
    format: Annotated[
        Literal["exe", "lib", "shared"],
        typer.Option("--format", help="A static program, a static C library, or a shared one."),
    ] = "exe",
    shapes: ShapesOption = None,
    rounding: RoundingOption = None,
    signature: SignatureOption = None,
    threads: Annotated[
        int | None,
        typer.Option("--threads", help="With 1, the code has no threads.", show_default="the board's cores"),
    ] = None,
    name: Annotated[
        str | None, typer.Option("--name", help="The prefix of the C symbols.", show_default="MODEL's name")
    ] = None,
    ram_limit: Annotated[
        str | None, typer.Option("--ram-limit", metavar="SIZE", help="The most arena, such as 64k or 1MiB.")
    ] = None,
    flash_limit: Annotated[
        str | None, typer.Option("--flash-limit", metavar="SIZE", help="The most weights and code.")
    ] = None,
) -> None:
    """Make a program or a C library for another machine."""
    from togi.export import export_model  # It imports the compiler, which other commands must not pay for.

    ram, flash = _parse_size("--ram-limit", ram_limit), _parse_size("--flash-limit", flash_limit)
    if os.path.exists(model) and model.is_fifo():  # noqa: PTH110, since this one never raises
        raise InputError(f"'{model}' is a pipe, and an export reads it twice. Save it to a file first.")
    if is_artifact_file(model):
        raise InputError(f"'{model}' is already compiled. To export, pass the model that it came from.")
    with progress():
        program = Specializer(
            with_signature(model, signature),
            resolve_targets(target)[0].name,
            parse_shapes(shapes) or {},
            cache=False,
        )
        settled = program.default_shapes or settle_shapes(program)
        result = export_model(
            model,
            output=output,
            target=target,
            format=format,
            shapes={spec.name: shape for spec, shape in zip(program.inputs, settled, strict=False)},
            rounding=rounding,
            signature=signature,
            threads=threads,
            name=name,
            ram_limit=ram,
            flash_limit=flash,
        )
    sizes = result.footprint
    show(f"Wrote {output} for {', '.join(each.name for each in result.targets)}.")
    show(f"RAM:   {sizes.arena_bytes} bytes of arena and {sizes.stack_bytes} of stack")
    show(f"Flash: {sizes.weights_bytes} bytes of weights and {sizes.code_bytes} of code")


def _parse_size(flag: str, text: str | None) -> int | None:
    """As in a data sheet or a linker script, k is 1024 however it is spelled."""
    if text is None:
        return None
    if not (match := _SIZE.fullmatch(text)):
        raise InputError(f"{flag} takes a number of bytes, such as 50000, 64k or 1MiB, not {text!r}.")
    return int(Decimal(match[1]) * 1024 ** " kmg".index((match[2] or " ").lower()))
