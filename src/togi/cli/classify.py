"""`togi classify`"""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from togi.cli.embedded import Embedded
from togi.cli.models import open_model
from togi.cli.options import (
    CacheOption,
    JsonOption,
    ModelArgument,
    RoundingOption,
    ShapesOption,
    TargetOption,
    ThreadsOption,
)
from togi.cli.picture_files import read_picture
from togi.cli.pictures import Normalization, class_scores, picture_as_input
from togi.cli.terminal import progress, show_json, show_table
from togi.errors import InputError
from togi.labels import read_labels
from togi.specs import Array, TensorSpec


def classify(
    model: ModelArgument,
    image: Annotated[Path, typer.Argument(metavar="IMAGE", help="A picture.", show_default=False)],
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
    cache: CacheOption = True,
) -> None:
    """Say what a picture shows, with an image classifier."""
    normalization = Normalization.from_flags(mean, std)
    picture, embedded = read_picture(image), Embedded(model)
    with progress():
        network = open_model(model, target, threads, shapes, cache, rounding)
        if len(network.inputs) != 1 or len(network.outputs) != 1:
            raise InputError(
                f"A classifier has one input and one output, but this model has {len(network.inputs)} "
                f"and {len(network.outputs)}. Use `togi run` for other models."
            )
        [spec] = network.inputs
        pixels = picture_as_input(picture, spec, normalization or embedded.normalization(spec))
        output = network(pixels)
    scores = _probabilities(class_scores(output, network.outputs[0], pixels), network.outputs[0])
    known = read_labels(labels, len(scores)) if labels else embedded.labels(len(scores))
    names = known or [""] * len(scores)

    best = np.argsort(-scores, kind="stable")[:top].tolist()
    if as_json:
        show_json([{"class": i, "label": names[i] or None, "score": float(scores[i])} for i in best])
    else:
        rows = [[f"{scores[i]:.1%}", str(i), names[i]] for i in best]
        show_table(["Score", "Class", "Label" if known else ""], rows, numeric=["Score", "Class"])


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
