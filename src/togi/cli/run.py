"""`togi run`"""

import os
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from togi.cli.array_files import ARRAY_SUFFIXES, InputFile, as_arrays, as_inputs, read_inputs, write_outputs
from togi.cli.delegates import ConfigOption, DelegateOption, Delegation, StrictOption
from togi.cli.folders import files_in, results_for, section
from togi.cli.machines import OnOption, RemoteModel, open_remote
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
from togi.cli.outputs import check_output, outputs_in
from togi.cli.terminal import progress, show_table
from togi.errors import InputError
from togi.flow import Flow
from togi.model import Model
from togi.specialization.shapes import format_shape
from togi.specs import Array, containers_of

_VALUES_SHOWN = 6


def run(
    model: ModelArgument,
    inputs: InputOption = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="The .npz or .npy file, or the folder, to write the outputs to."),
    ] = None,
    on: OnOption = None,
    target: TargetOption = "native",
    threads: ThreadsOption = None,
    shapes: ShapesOption = None,
    rounding: RoundingOption = None,
    signature: SignatureOption = None,
    delegate: DelegateOption = None,
    strict: StrictOption = False,
    config: ConfigOption = None,
    cache: CacheOption = True,
) -> None:
    """Run a model on arrays from NumPy files.

    If an --input is a folder, the model runs on each file in it, and --output is a folder too.
    """
    delegation = Delegation(delegate, strict, config)
    delegation.check_local(on)
    files = [InputFile.parse(argument) for argument in inputs or ()]
    folder = _folder_among(files)
    if output and not folder:
        check_output(output, model, *(file.path for file in files))
    with progress():
        options = model, target, threads, shapes, cache, rounding, signature
        network = delegation.open(*options) if on is None else open_remote(on, *options)
        needed = [repr(spec.name) for spec in network.inputs if containers_of(spec)[:1] != ("optional",)]
        if needed and not files:
            raise InputError(f"The model needs {', '.join(needed)}. Give arrays with --input FILE.")
        results = {} if folder else as_arrays(network.run(_read(files, network)))
    if folder:
        _run_folder(network, files, folder, output, threads)
        return
    if output:
        write_outputs(results, output)
    _show(results)


def _folder_among(files: Sequence[InputFile]) -> InputFile | None:
    folders = [file for file in files if os.path.isdir(file.path)]  # noqa: PTH112 (Path.is_dir can raise)
    if len(folders) > 1:
        raise InputError("Only one --input can be a folder. Put the arrays of each run in one .npz file.")
    return folders[0] if folders else None


def _run_folder(
    network: Model | RemoteModel,
    files: Sequence[InputFile],
    folder: InputFile,
    output: Path | None,
    threads: int | None,
) -> None:
    """Each of the folder's files takes its place among `files`. The others are the same in every run."""
    paths = files_in(folder.path, ARRAY_SUFFIXES)
    if not paths:
        raise InputError(f"'{folder.path}' holds no .npz or .npy files. Write them with numpy.savez.")
    others = [file for file in files if file is not folder]
    read_inputs(others, [spec.name for spec in network.inputs])  # so that a fault in one is reported once

    def read(path: Path) -> dict[str, Any]:
        return _read([replace(file, path=path) if file is folder else file for file in files], network)

    flow = Flow()
    flow.add("inputs", read, "input")
    flow.add("outputs", network.run, "inputs", concurrency=None if isinstance(network, Model) else 1)
    flow.add("arrays", as_arrays, "outputs")
    if output:
        places = outputs_in(output, folder.path, paths, *(file.path for file in others))

        def write(arrays: dict[str, Array], path: Path) -> dict[str, Array]:
            write_outputs(arrays, places[path])
            return arrays

        flow.add("written", write, ["arrays", "input"])
    with closing(results_for(paths, flow, threads)) as each:
        for path, results in each:
            with section(path):
                _show(results)


def _read(files: Sequence[InputFile], network: Model | RemoteModel) -> dict[str, Any]:
    specs = network.inputs
    return as_inputs(read_inputs(files, [spec.name for spec in specs]), specs)


def _show(results: Mapping[str, Array]) -> None:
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
