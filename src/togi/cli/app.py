"""Gathers the commands, and turns a user's mistake into a message."""

import io
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

import togi
from togi.cli.bench import bench
from togi.cli.cache import cache
from togi.cli.classify import classify
from togi.cli.compile import compile
from togi.cli.convert import convert, split
from togi.cli.export import export
from togi.cli.inspect import inspect
from togi.cli.list_delegates import delegates
from togi.cli.profile import profile
from togi.cli.quantize import quantize
from togi.cli.records import records
from togi.cli.run import run
from togi.cli.targets import targets
from togi.cli.terminal import notice, show
from togi.cli.tflite_tools import UNPARSED, benchmark_model, label_image
from togi.cli.tune import tune
from togi.cli.verify import verify

_MISTAKE_STATUS = 2

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    run,
    classify,
    bench,
    profile,
    tune,
    inspect,
    compile,
    export,
    convert,
    split,
    quantize,
    verify,
    targets,
    delegates,
    cache,
    records,
):
    app.command()(command)
for tool in (benchmark_model, label_image):
    app.command(tool.__name__, context_settings=UNPARSED)(tool)


def _show_version(wanted: bool) -> None:
    if wanted:
        show(f"togi {togi.__version__}")
        raise typer.Exit


@app.callback()
def _describe(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
    operators: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE.py",
            help="Custom operators, as in TOGI_OPERATORS. It can be given several times.",
            show_default=False,
        ),
    ] = None,
) -> None:
    """Compiles ONNX, TFLite and Caffe2 models into native code, and runs them."""
    if operators:
        from togi.custom.registry import use_files

        use_files(operators)


def main(arguments: Sequence[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name need not fit the terminal's encoding
    try:
        app(arguments, prog_name="togi")
    except togi.TogiError as error:
        notice(f"Error: {error}", style="red")
        sys.exit(_MISTAKE_STATUS)
    except MemoryError as error:
        notice(f"Error: out of memory: {error}", style="red")
        sys.exit(_MISTAKE_STATUS)
