"""`togi classify`"""

import functools
import os
import warnings
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, TypedDict

import numpy as np
import typer
from PIL import Image

from togi.cli.delegates import ConfigOption, DelegateOption, Delegation, StrictOption
from togi.cli.embedded import Embedded
from togi.cli.folders import files_in, results_for, section
from togi.cli.models import shaped_inputs
from togi.cli.options import (
    CacheOption,
    JsonOption,
    ModelArgument,
    RoundingOption,
    ShapesOption,
    TargetOption,
    ThreadsOption,
)
from togi.cli.picture_files import picture_suffixes, read_picture
from togi.cli.pictures import Normalization, class_scores, picture_as_input
from togi.cli.terminal import progress, show_json, show_json_list, show_table
from togi.errors import InputError
from togi.flow import Flow
from togi.labels import read_labels
from togi.model import Model, has_state
from togi.specs import Array, TensorSpec

_UNREADABLE_PHOTOS = (".heic", ".heif", ".jxl")
"""In a folder they are reported, and not passed over as other files are."""

_Class = TypedDict("_Class", {"class": int, "label": str | None, "score": float})


def classify(
    model: ModelArgument,
    image: Annotated[
        Path, typer.Argument(metavar="IMAGE", help="A picture, or a folder of them.", show_default=False)
    ],
    labels: Annotated[
        Path | None,
        typer.Option(help="A text file with a name for each class.", show_default="the model's own"),
    ] = None,
    top: Annotated[int, typer.Option(min=1, help="How many classes to show.")] = 5,
    mean: Annotated[
        str | None,
        typer.Option(
            metavar="R,G,B",
            help="Subtracted from each pixel. Goes with --std.",
            show_default="the model's own, or 127.5",
        ),
    ] = None,
    std: Annotated[
        str | None,
        typer.Option(
            metavar="R,G,B",
            help="Divides each pixel. Below 1, it and --mean are for pixels from 0 to 1, not 0 to 255.",
            show_default="the model's own, or 127.5",
        ),
    ] = None,
    as_json: JsonOption = False,
    target: TargetOption = "native",
    threads: ThreadsOption = None,
    shapes: ShapesOption = None,
    rounding: RoundingOption = None,
    delegate: DelegateOption = None,
    strict: StrictOption = False,
    config: ConfigOption = None,
    cache: CacheOption = True,
) -> None:
    """Say what a picture shows, or each picture in a folder, with an image classifier."""
    normalization, embedded = Normalization.from_flags(mean, std), Embedded(model)
    given = _pictures_in(image) if os.path.isdir(image) else read_picture(image)  # noqa: PTH112 (can raise)
    with progress():
        network = Delegation(delegate, strict, config).open(model, target, threads, shapes, cache, rounding)
        if len(network.inputs) != 1 or len(network.outputs) != 1:
            raise InputError(
                f"A classifier has one input and one output, but this model has {len(network.inputs)} "
                f"and {len(network.outputs)}. Use `togi run` for other models."
            )
        [spec] = shaped_inputs(network, shapes)
        classifier = _Classifier(network, spec, normalization or embedded.normalization(spec))

    @functools.cache
    def names(classes: int) -> list[str] | None:
        return read_labels(labels, classes) if labels else embedded.labels(classes)

    def best(scores: Array) -> list[_Class]:
        known = names(len(scores)) or [""] * len(scores)
        order = np.argsort(-scores, kind="stable")[:top].tolist()
        return [{"class": i, "label": known[i] or None, "score": float(scores[i])} for i in order]

    if isinstance(given, list):
        # `read_picture` sets this too, but threads that do so at once undo each other's settings.
        with warnings.catch_warnings(action="ignore"):
            scored = results_for(given, classifier.flow(), threads, fatal=("pixels", "stored"))
            with closing(scored):
                _show_each(((path, best(scores)) for path, scores in scored), as_json)
        return
    with progress():
        scores = classifier.scores(given)
    (show_json if as_json else _show)(best(scores))


@dataclass(frozen=True)
class _Classifier:
    network: Model
    input: TensorSpec
    normalization: Normalization | None

    def scores(self, picture: Image.Image) -> Array:
        pixels = self._pixels(picture)
        return self._probabilities(self._stored(self.network(pixels), pixels))

    def flow(self) -> Flow:
        """From a picture's path to its `scores`."""
        flow = Flow()
        flow.add("picture", read_picture, "input")
        flow.add("pixels", self._pixels, "picture")
        if has_state(self.network):
            flow.add("output", self._first_inference, "pixels", concurrency=1)
        else:
            flow.add("output", self.network, "pixels")
        flow.add("stored", self._stored, ["output", "pixels"])
        flow.add("scores", self._probabilities, "stored")
        return flow

    def _pixels(self, picture: Image.Image) -> Array:
        return picture_as_input(picture, self.input, self.normalization)

    def _first_inference(self, pixels: Array) -> Array:
        """What a picture shows must not depend on those before it."""
        self.network.reset()
        return self.network(pixels)

    def _stored(self, output: Array, pixels: Array) -> Array:
        return class_scores(output, self.network.outputs[0], pixels)

    def _probabilities(self, stored: Array) -> Array:
        return _probabilities(stored, self.network.outputs[0])


def _pictures_in(folder: Path) -> list[Path]:
    pictures = files_in(folder, picture_suffixes().union(_UNREADABLE_PHOTOS))
    if not pictures:
        raise InputError(f"'{folder}' holds no pictures. Pass a picture, or a folder of JPEG or PNG files.")
    return pictures


def _show_each(results: Iterable[tuple[Path, list[_Class]]], as_json: bool) -> None:
    if as_json:
        show_json_list({"file": str(path), "classes": classes} for path, classes in results)
        return
    for path, classes in results:
        with section(path):
            _show(classes)


def _show(classes: list[_Class]) -> None:
    rows = [[f"{each['score']:.1%}", str(each["class"]), each["label"] or ""] for each in classes]
    heading = "Label" if any(each["label"] for each in classes) else ""
    show_table(["Score", "Class", heading], rows, numeric=["Score", "Class"])


def _probabilities(stored: Array, spec: TensorSpec) -> Array:
    """Scores outside 0 to 1 are taken for logits."""
    scores = stored.astype(np.float64)
    if spec.quantization:
        scores = (scores - spec.quantization.zero_point) * spec.quantization.scale
    if not np.isfinite(scores).all():
        raise InputError("The model's scores are not finite for this picture. Check --mean and --std.")
    if scores.min() >= 0 and scores.max() <= 1 + 1e-3:  # a softmax can round to just above 1
        return scores
    if len(scores) == 1:
        return (1 + np.tanh(scores / 2)) / 2  # the logistic function, without an overflow
    exponentials = np.exp(scores - scores.max())
    return exponentials / exponentials.sum()
