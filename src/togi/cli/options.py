"""The arguments and options that several commands take. Those of `togi.compile` keep their names."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from togi.errors import InputError
from togi.specs import Rounding

ModelArgument = Annotated[
    Path, typer.Argument(metavar="MODEL", help="An ONNX, TFLite or .togi file.", show_default=False)
]
SourceArgument = Annotated[
    Path, typer.Argument(metavar="MODEL", help="An ONNX or TFLite file.", show_default=False)
]
TargetOption = Annotated[
    str, typer.Option("--target", help="The CPU to compile for: native, x86-64, x86-64-v2, -v3 or -v4.")
]
ThreadsOption = Annotated[
    int | None, typer.Option("--threads", help="Threads for one inference.", show_default="all usable cores")
]
ShapesOption = Annotated[
    list[str] | None,
    typer.Option(
        "--shapes",
        metavar="NAME=1x3x224x224",
        help="Fixes the free dimensions of an input. Give it once for each input.",
        show_default=False,
    ),
]
RoundingOption = Annotated[
    Rounding,
    typer.Option(
        "--rounding", help="How a quantised model rounds. reference equals LiteRT's reference kernels."
    ),
]
CacheOption = Annotated[
    bool, typer.Option("--cache/--no-cache", help="Reuse and keep compiled code on disk.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON instead of tables.")]

_SHAPE = re.compile(r"(?P<name>.+)=\s*[(\[]?(?P<extents>(\s*[0-9]{1,18}\s*([x×,]|(?![0-9\s])))*)\s*[)\]]?")


def parse_shapes(texts: Sequence[str] | None) -> dict[str, tuple[int, ...]] | None:
    """Turns the values of `--shapes` into the `shapes` of `togi.compile`."""
    shapes = {}
    for text in texts or ():
        match = _SHAPE.fullmatch(text)
        if not match:
            raise InputError(
                f"--shapes takes an input's name and shape, as in input=1x3x224x224, not {text!r}"
            )
        shapes[match["name"]] = tuple(int(extent) for extent in re.findall("[0-9]+", match["extents"]))
    return shapes or None
