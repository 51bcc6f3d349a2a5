"""`togi quantize`. Heavy imports are inside the functions, so that the other commands do not pay for them."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from togi.cli.array_files import ARRAY_SUFFIXES, InputFile, read_inputs
from togi.cli.embedded import Embedded
from togi.cli.folders import files_in
from togi.cli.models import refuse_unranked
from togi.cli.options import (
    JsonOption,
    ShapesOption,
    SignatureOption,
    ThreadsOption,
    model_argument,
    parse_shapes,
)
from togi.cli.outputs import check_output
from togi.cli.picture_files import picture_suffixes, read_picture
from togi.cli.pictures import Normalization, picture_as_input
from togi.cli.terminal import format_bytes, notice, progress, show, show_json, show_table
from togi.errors import InputError
from togi.host import write_atomically
from togi.model import check_threads
from togi.runtime.artifact_file import is_artifact_file
from togi.specialization.arrays import as_input
from togi.specialization.shapes import bind_dimensions, check_names, narrow, with_ranks
from togi.specs import Array, Entry, TensorSpec

if TYPE_CHECKING:
    import onnx_ir as ir

    from togi.quantize.quantizer import Quantized

_DEFAULT_PERCENTILE = 99.99


class Method(StrEnum):
    MINMAX = "minmax"
    PERCENTILE = "percentile"


def quantize(
    model: Annotated[Path, model_argument("A float ONNX or TFLite")],
    calibration: Annotated[
        Path, typer.Option(metavar="DIR", help="A folder of typical inputs: pictures, or .npz or .npy files.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The ONNX file to write.")],
    method: Annotated[
        Method | None, typer.Option(help="How an activation's range is chosen.", show_default="minmax")
    ] = None,
    percentile: Annotated[
        float | None,
        typer.Option(
            metavar="P",
            help="Clips the outer 100 - P per cent at each end. Implies --method percentile.",
            show_default=str(_DEFAULT_PERCENTILE),
        ),
    ] = None,
    keep_float: Annotated[
        int, typer.Option(metavar="N", min=0, help="Leave the N layers with the largest errors in float.")
    ] = 0,
    mean: Annotated[
        str | None,
        typer.Option(
            metavar="R,G,B", help="As in `togi classify`.", show_default="the model's own, or 127.5"
        ),
    ] = None,
    std: Annotated[
        str | None,
        typer.Option(
            metavar="R,G,B", help="As in `togi classify`.", show_default="the model's own, or 127.5"
        ),
    ] = None,
    as_json: JsonOption = False,
    threads: ThreadsOption = None,
    signature: SignatureOption = None,
    shapes: ShapesOption = None,
) -> None:
    """Quantise a float model to INT8, and write it as QDQ ONNX."""
    import onnx_ir as ir

    from togi.frontends import external_files, freeze_state, read_model, variables
    from togi.graph import check_supported
    from togi.quantize.calibration import Sample
    from togi.quantize.quantizer import check_float, quantize_model
    from togi.quantize.ranges import MinMax, Percentile
    from togi.verify.probes import compiler_for

    percentile = _settle_percentile(method, percentile)
    observer = MinMax if percentile is None else partial(Percentile, percentile)
    normalization = Normalization.from_flags(mean, std)
    compiler = compiler_for("native", check_threads(threads))
    if is_artifact_file(model):
        raise InputError("A .togi file keeps no graph to quantise. Pass the model that it came from.")
    files = _sample_files(calibration)

    with progress():
        source = read_model(model, entry=Entry(signature), shapes=parse_shapes(shapes))
        if variables(source):
            notice("The model keeps variables between inferences. The quantised one starts anew in each.")
            freeze_state(source.graph)
        check_output(output, model, *external_files(source), *files)
        check_float(source)
        check_supported(source)
        specs = _settle_inputs(source, parse_shapes(shapes) or {})
        if len(specs) == 1 and any(file.suffix.lower() not in ARRAY_SUFFIXES for file in files):
            normalization = normalization or Embedded(model).normalization(specs[0])
        samples = [Sample(str(file), partial(_read_sample, file, specs, normalization)) for file in files]
        result = quantize_model(source, samples, compiler, observer, keep_float)
    with write_atomically(output) as file:
        size = file.write(ir.to_proto(result.model).SerializeToString())

    if as_json:
        show_json(
            {
                "output": str(output),
                "bytes": size,
                "samples": len(samples),
                "percentile": percentile,
                "layers": [asdict(layer) for layer in result.layers],
                "output_errors": result.output_errors,
                "kept_in_float": result.kept_in_float,
            }
        )
    else:
        _show_errors(result)
        show(f"\nWrote {output}: {format_bytes(size)}, calibrated on {len(samples)} sample(s).")


def _settle_percentile(method: Method | None, percentile: float | None) -> float | None:
    """None stands for min-max."""
    if percentile is None:
        return _DEFAULT_PERCENTILE if method is Method.PERCENTILE else None
    if method is Method.MINMAX:
        raise InputError("--percentile goes with --method percentile, not minmax.")
    if not 50 < percentile <= 100:
        raise InputError(f"--percentile must be above 50 and at most 100, as in 99.99, not {percentile:g}.")
    return percentile


def _settle_inputs(model: "ir.Model", shapes: Mapping[str, Sequence[int]]) -> Sequence[TensorSpec]:
    """What a sample must be. Free dimensions stay free in the model, but ONNX wants each input's rank."""
    import onnx_ir as ir

    from togi.frontends import input_specs, own_inputs, unranked_inputs

    unranked = unranked_inputs(model.graph)
    refuse_unranked(unranked.difference(shapes))
    specs = with_ranks(input_specs(model), unranked, shapes)
    for value, spec in zip(own_inputs(model.graph), specs, strict=True):
        if value.shape is None:
            value.shape = ir.Shape(spec.shape)
    return narrow(specs, (), shapes)[0]


def _sample_files(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise InputError(f"'{folder}' is not a folder. --calibration takes a folder of typical inputs.")
    files = files_in(folder, picture_suffixes().union(ARRAY_SUFFIXES))
    if not files:
        raise InputError(f"'{folder}' holds no pictures and no .npz or .npy files. Put typical inputs in it.")
    return files


def _read_sample(
    path: Path, specs: Sequence[TensorSpec], normalization: Normalization | None
) -> dict[str, Array]:
    if path.suffix.lower() in ARRAY_SUFFIXES:
        arrays = read_inputs([InputFile(path, None)], [spec.name for spec in specs])
    elif len(specs) == 1:
        arrays = {specs[0].name: picture_as_input(read_picture(path), specs[0], normalization)}
    else:
        raise InputError(f"'{path}' is one picture, but the model has {len(specs)} inputs. Use .npz samples.")
    try:
        check_names(specs, arrays, complete=True)
        bind_dimensions(specs, {name: array.shape for name, array in arrays.items()})
        return {spec.name: as_input(arrays[spec.name], spec) for spec in specs}
    except InputError as error:
        raise InputError(f"The sample '{path}' does not suit the model. {error}") from None


def _show_errors(result: "Quantized") -> None:
    rows = [
        [
            f"{layer.own_error:.2%}",
            "in float" if layer.accumulated_error is None else f"{layer.accumulated_error:.2%}",
            layer.operator,
            layer.name,
        ]
        for layer in result.layers
    ]
    numeric = ["Own error", "Accumulated"]
    show_table([*numeric, "Operator", "Layer"], rows, numeric)
    show()
    show_table(
        ["Output", "Error"], [[name, f"{e:.2%}"] for name, e in result.output_errors.items()], ["Error"]
    )
