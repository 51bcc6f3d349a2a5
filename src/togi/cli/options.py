"""The arguments and options that several commands take. Those of `togi.compile` keep their names."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from togi import hub
from togi.errors import InputError
from togi.specs import Rounding


def model_argument(kinds: str, metavar: str = "MODEL", default: str | bool = False) -> Any:
    """A command gets the path of a file on this machine, even where the user names one on the hub."""
    sources = f"{kinds} file, a Caffe2 folder, or hf:OWNER/REPO/FILE."
    return typer.Argument(metavar=metavar, help=sources, show_default=default, callback=_fetched)


def model_path(model: Path) -> Path:
    """Fetches a file on the hub. `./hf:x` has lost its prefix by now, so a file here wins."""
    if not hub.is_reference(model.as_posix()) or os.path.lexists(model):
        return model
    return Path(hub.resolve(model.as_posix()))


def _fetched(context: typer.Context, model: Path | None) -> Path | None:
    if model is None or context.resilient_parsing:  # Shell completion parses arguments too.
        return model
    # Reports and outputs are called after the model, and a Caffe2 folder may be given as "." or "..".
    is_nameless = model.name in ("", "..") and not hub.is_reference(model.as_posix())
    return model.resolve() if is_nameless else model_path(model)


ModelArgument = Annotated[Path, model_argument("An ONNX, TFLite or .togi")]
SourceArgument = Annotated[Path, model_argument("An ONNX or TFLite")]
TargetOption = Annotated[
    str,
    typer.Option(
        "--target", help="The CPU to compile for: a name, flags or a cpuinfo file. See `togi targets`."
    ),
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
    Rounding | None,
    typer.Option(
        "--rounding",
        help="How a quantised model rounds. reference equals LiteRT's reference kernels.",
        show_default="fast, or reference on a core with no FPU",
    ),
]
SignatureOption = Annotated[
    str | None,
    typer.Option(
        "--signature",
        metavar="KEY",
        help="The signature of a TFLite file to use, with its names for the inputs and outputs.",
        show_default="the main subgraph",
    ),
]
InputOption = Annotated[
    list[str] | None,
    typer.Option(
        "--input",
        "-i",
        metavar="[NAME=]FILE",
        help="A .npz file of arrays by name, or a .npy file. It can be given several times.",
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
