"""`togi compile`"""

from pathlib import Path
from typing import Annotated

import typer

from togi.cli.models import general_artifact, open_program
from togi.cli.options import (
    CacheOption,
    ModelArgument,
    RoundingOption,
    ShapesOption,
    SignatureOption,
    TargetOption,
)
from togi.cli.outputs import check_output
from togi.cli.terminal import format_bytes, progress, show
from togi.runtime.artifact_file import save_artifact


def compile(
    model: ModelArgument,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="The file to write.", show_default="MODEL's name with .togi"),
    ] = None,
    target: TargetOption = "native",
    shapes: ShapesOption = None,
    rounding: RoundingOption = None,
    signature: SignatureOption = None,
    cache: CacheOption = True,
) -> None:
    """Compile a model into a .togi file, which loads without the compiler."""
    output = output or Path(f"{model.stem}.togi")
    check_output(output, model)
    with progress():
        artifact = general_artifact(open_program(model, target, shapes, cache, rounding, signature))
    save_artifact(artifact, output)
    show(
        f"Wrote {output} for {artifact.target}: {format_bytes(len(artifact.code))} of code and "
        f"{format_bytes(artifact.weights.nbytes)} of weights."
    )
