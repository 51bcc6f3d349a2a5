"""`togi convert` and `togi split`. They import onnx when they run, so other commands do not pay for it."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from togi.cli.options import ShapesOption, SignatureOption, SourceArgument, parse_shapes
from togi.cli.outputs import check_output
from togi.cli.terminal import notice, show
from togi.errors import InputError
from togi.runtime.artifact_file import is_artifact_file
from togi.specialization.shapes import narrow, with_ranks

if TYPE_CHECKING:
    import onnx_ir as ir


def convert(
    model: SourceArgument,
    output: Annotated[Path, typer.Option("--output", "-o", help="The ONNX file to write.")],
    optimize: Annotated[
        bool, typer.Option("--optimize", help="Fold constants, and remove identities and unused nodes.")
    ] = False,
    shapes: ShapesOption = None,
    signature: SignatureOption = None,
) -> None:
    """Write a model as standard ONNX."""
    from togi import interchange

    converted = _read(model, shapes, signature, output)
    if optimize:
        interchange.optimize(converted)
    _write({output: converted})


def split(
    model: SourceArgument,
    init: Annotated[Path, typer.Option(help="The ONNX file for what depends on constants alone.")],
    predict: Annotated[Path, typer.Option(help="The ONNX file for the rest.")],
    shapes: ShapesOption = None,
    signature: SignatureOption = None,
) -> None:
    """Split a model into a half that runs once and a half that runs for each input."""
    from togi.interchange import split_model

    if init.resolve() == predict.resolve():
        raise InputError(f"--init and --predict are both '{init}'. Name two files.")
    init_half, predict_half = split_model(_read(model, shapes, signature, init, predict))
    _write({init: init_half, predict: predict_half})


def _read(path: Path, shapes: list[str] | None, signature: str | None, *outputs: Path) -> "ir.Model":
    from togi.frontends import external_files
    from togi.interchange import read_standard

    if is_artifact_file(path):
        raise InputError("A .togi file keeps no graph to write. Pass the model that it came from.")
    given = parse_shapes(shapes)
    model = read_standard(path, signature, given)
    if given:
        _fix_inputs(model, given)
    for output in outputs:
        check_output(output, path, *external_files(model))
    return model


def _fix_inputs(model: "ir.Model", shapes: dict[str, tuple[int, ...]]) -> None:
    import onnx_ir as ir

    from togi.frontends import input_specs, own_inputs, unranked_inputs

    narrowed, _ = narrow(with_ranks(input_specs(model), unranked_inputs(model.graph), shapes), (), shapes)
    for value, spec in zip(own_inputs(model.graph), narrowed, strict=True):
        if value.shape is not None or spec.name in shapes:
            value.shape = ir.Shape(spec.shape)


def _write(models: dict[Path, "ir.Model"]) -> None:
    from togi.frontends import give_state_defaults
    from togi.interchange import nonstandard_operators, write_models

    for model in models.values():
        give_state_defaults(model.graph)
    write_models(models)
    for path, model in models.items():
        inputs, outputs = len(model.graph.inputs), len(model.graph.outputs)
        show(f"Wrote {path}: {len(model.graph)} node(s), {inputs} input(s), {outputs} output(s).")
        if names := nonstandard_operators(model):
            notice(f"These have no standard form, so what runs {path} must supply them: {', '.join(names)}.")
