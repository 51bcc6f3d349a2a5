"""`togi convert` and `togi split`. They import onnx when they run, so other commands do not pay for it."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from togi.cli.options import SignatureOption, SourceArgument
from togi.cli.outputs import check_output
from togi.cli.terminal import show
from togi.errors import InputError
from togi.runtime.artifact_file import is_artifact_file

if TYPE_CHECKING:
    import onnx_ir as ir


def convert(
    model: SourceArgument,
    output: Annotated[Path, typer.Option("--output", "-o", help="The ONNX file to write.")],
    optimize: Annotated[
        bool, typer.Option("--optimize", help="Fold constants, and remove identities and unused nodes.")
    ] = False,
    signature: SignatureOption = None,
) -> None:
    """Write a model as standard ONNX."""
    from togi import interchange

    converted = _read(model, signature, output)
    if optimize:
        interchange.optimize(converted)
    _write({output: converted})


def split(
    model: SourceArgument,
    init: Annotated[Path, typer.Option(help="The ONNX file for what depends on constants alone.")],
    predict: Annotated[Path, typer.Option(help="The ONNX file for the rest.")],
    signature: SignatureOption = None,
) -> None:
    """Split a model into a half that runs once and a half that runs for each input."""
    from togi.interchange import split_model

    if init.resolve() == predict.resolve():
        raise InputError(f"--init and --predict are both '{init}'. Name two files.")
    init_half, predict_half = split_model(_read(model, signature, init, predict))
    _write({init: init_half, predict: predict_half})


def _read(path: Path, signature: str | None, *outputs: Path) -> "ir.Model":
    from togi.frontends import external_files
    from togi.interchange import read_standard

    if is_artifact_file(path):
        raise InputError("A .togi file keeps no graph to write. Pass the model that it came from.")
    model = read_standard(path, signature)
    for output in outputs:
        check_output(output, path, *external_files(model))
    return model


def _write(models: dict[Path, "ir.Model"]) -> None:
    from togi.frontends import give_state_defaults
    from togi.interchange import write_models

    for model in models.values():
        give_state_defaults(model.graph)
    write_models(models)
    for path, model in models.items():
        inputs, outputs = len(model.graph.inputs), len(model.graph.outputs)
        show(f"Wrote {path}: {len(model.graph)} node(s), {inputs} input(s), {outputs} output(s).")
