"""`togi run`"""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from togi.cli.array_files import InputFile, as_arrays, as_inputs, read_inputs, write_outputs
from togi.cli.machines import OnOption, open_remote
from togi.cli.models import open_model
from togi.cli.options import (
    CacheOption,
    InputOption,
    ModelArgument,
    RoundingOption,
    ShapesOption,
    SignatureOption,
    TargetOption,
    ThreadsOption,
)
from togi.cli.outputs import check_output
from togi.cli.terminal import progress, show_table
from togi.errors import InputError
from togi.specialization.shapes import format_shape
from togi.specs import Array, containers_of

_VALUES_SHOWN = 6


def run(
    model: ModelArgument,
    inputs: InputOption = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The .npz or .npy file to write the outputs to.")
    ] = None,
    on: OnOption = None,
    target: TargetOption = "native",
    threads: ThreadsOption = None,
    shapes: ShapesOption = None,
    rounding: RoundingOption = None,
    signature: SignatureOption = None,
    cache: CacheOption = True,
) -> None:
    """Run a model on arrays from NumPy files."""
    files = [InputFile.parse(argument) for argument in inputs or ()]
    if output:
        check_output(output, model, *(file.path for file in files))
    with progress():
        options = model, target, threads, shapes, cache, rounding, signature
        network = open_model(*options) if on is None else open_remote(on, *options)
        names = [spec.name for spec in network.inputs]
        needed = [repr(spec.name) for spec in network.inputs if containers_of(spec)[:1] != ("optional",)]
        if needed and not files:
            raise InputError(f"The model needs {', '.join(needed)}. Give arrays with --input FILE.")
        results = as_arrays(network.run(as_inputs(read_inputs(files, names), network.inputs)))
    if output:
        write_outputs(results, output)
    show_table(
        ["Output", "Type", "Shape", "Values"],
        [[name, _type(a), format_shape(a.shape), _first_values(a)] for name, a in results.items()],
    )


def _type(array: Array) -> str:
    return "string" if array.dtype.kind == "U" else str(array.dtype)


def _first_values(array: Array) -> str:
    spec = "g" if np.issubdtype(array.dtype, np.floating) else ""
    first = array.ravel()[:_VALUES_SHOWN].tolist()
    values = " ".join(repr(value) if isinstance(value, str) else format(value, spec) for value in first)
    return f"{values} ..." if array.size > _VALUES_SHOWN else values
