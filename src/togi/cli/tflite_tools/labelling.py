"""`togi label_image`"""

import math
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from togi.cli.embedded import Embedded
from togi.cli.options import model_path
from togi.cli.picture_files import read_picture
from togi.cli.pictures import Normalization, class_scores, picture_layout
from togi.cli.terminal import printable, progress
from togi.cli.tflite_tools import label_conventions as conventions
from togi.cli.tflite_tools.label_flags import LabelSettings, parse_label_flags
from togi.cli.tflite_tools.log import info, warn
from togi.cli.tflite_tools.profiler import Profiler
from togi.cli.tflite_tools.session import Session
from togi.cli.tflite_tools.statistics import Pace, average, time_runs
from togi.errors import InputError
from togi.labels import read_labels
from togi.specialization.shapes import format_shape
from togi.specs import Array, TensorSpec, type_name

_BACK_TO_BACK = Pace(max_secs=math.inf, run_delay=0, run_frequency=0)
_NO_BUILTIN = -1


def run_label_image(arguments: Sequence[str]) -> None:
    settings = parse_label_flags(arguments)
    path = model_path(Path(settings.model))
    embedded = Embedded(path)
    with progress():
        session = Session(path, settings.threads)
        if session.unranked:
            raise InputError(
                "The model declares no shape for its input, and label_image has no flag for one. "
                "Pass the file that `togi compile --shapes NAME=1x3x224x224` writes."
            )
        pictures = _input(session.model.inputs, settings, embedded)
        applied = session.delegate([pictures.shape], settings.delegates)
    [given], wanted = session.model.inputs, session.model.outputs[0]
    if not settings.is_python:
        _announce(session, settings)
    for name in applied:
        _log(f"Applied {name} delegate.")

    results: dict[str, Array] = {}

    def run() -> None:
        results.update(session.model.run({given.name: pictures}))

    time_runs(run, settings.warmup_runs, 0, _BACK_TO_BACK)
    milliseconds = average(time_runs(run, settings.runs, 0, _BACK_TO_BACK)) / 1e3
    stored = class_scores(np.asarray(results[wanted.name]), wanted, pictures)
    scores, labels = _scores(stored, given, wanted), _labels(len(stored), settings, embedded)
    if settings.is_python:
        for index in conventions.script_ranking(stored, settings.results):
            print(f"{scores[index]:08.6f}: {printable(labels[index])}")
        print(f"time: {milliseconds:.3f}ms")
        return
    _log("invoked")
    _log(f"average time: {milliseconds:g} ms")
    if settings.profiling:
        _log_profile(session, pictures, settings.runs)
    for index in conventions.program_ranking(scores, settings.results):
        _log(f"{scores[index]:g}: {index} {labels[index]}")


def _log(text: str) -> None:
    info(text, sys.stderr)


def _input(specs: Sequence[TensorSpec], settings: LabelSettings, embedded: Embedded) -> Array:
    if len(specs) != 1:
        raise InputError(f"A classifier has one input, but this model has {len(specs)}. Use `togi run`.")
    [spec], picture = specs, read_picture(settings.image)
    layout = picture_layout(spec)
    pixels = (conventions.script_pixels if settings.is_python else conventions.program_pixels)(
        picture, layout
    )
    is_needed = spec.dtype.kind == "f" and None in (settings.mean, settings.std)
    usual = (embedded.normalization(spec) if is_needed else None) or Normalization()
    mean = usual.mean if settings.mean is None else (settings.mean,)
    std = usual.std if settings.std is None else (settings.std,)
    return layout.arrange(conventions.encoded(pixels, spec, Normalization(mean, std)))


def _announce(session: Session, settings: LabelSettings) -> None:
    _log(f"Loaded model {settings.model}")
    _log("resolved reporter")
    for role, specs in {"input": session.model.inputs, "output": session.model.outputs}.items():
        for number, spec in enumerate(specs if settings.verbose else ()):
            _log(f"{role}({number}) name: {spec.name}, {spec.dtype} {format_shape(spec.shape)}")


def _scores(stored: Array, given: TensorSpec, wanted: TensorSpec) -> Array:
    if stored.dtype.kind not in "fiu":
        raise InputError(f"The model's output '{wanted.name}' is a {type_name(wanted)}, and so not scores.")
    if stored.dtype != given.dtype and not stored.dtype.kind == given.dtype.kind == "f":
        warn(
            f"As in the original, the {stored.dtype} scores are scaled as if they were {given.dtype}, "
            "like the input. `togi classify` gives true ones."
        )
    return conventions.scores_of(stored, given.dtype)


def _labels(classes: int, settings: LabelSettings, embedded: Embedded) -> list[str]:
    if settings.labels is None:
        if own := embedded.labels(classes):
            return own
        if not settings.default_labels.exists():
            raise InputError(
                f"The model holds no labels, and there is no '{settings.default_labels}'. "
                "Name a file with -l."
            )
    return read_labels(settings.labels or settings.default_labels, classes)


def _log_profile(session: Session, pictures: Array, runs: int) -> None:
    from tflite import BuiltinOperator

    if profiler := Profiler.of(session, [pictures]):
        for _ in range(runs):
            profiler.run()
        for first, row in profiler.rows():
            code = vars(BuiltinOperator).get(first.kind.partition(" ")[0], _NO_BUILTIN)
            _log(
                f"{row.milliseconds:10.3f}, Subgraph   0, Node {first.number:3}, OpCode {code:3}, {row.kind}"
            )
