"""What a program's `classify` takes from the metadata of a TFLite file."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from togi.errors import InputError, ModelError
from togi.export.c_text import string_literal
from togi.export.declaration import elements_of
from togi.labels import parse_labels
from togi.specs import TensorSpec
from togi.tflite_metadata import read_metadata, read_packed_file

_CHANNELS = 3

_log = logging.getLogger(__name__)


def classifier_fields(source: Path | None, outputs: Sequence[TensorSpec]) -> Iterator[tuple[str, str]]:
    """Those fields of model.h's `struct model` that the file has values for, each with its initialiser."""
    try:
        if source is None or (metadata := read_metadata(source)) is None:
            return
        for picture in metadata.inputs[:1]:
            if {len(picture.mean), len(picture.std)} <= {1, _CHANNELS}:
                yield "mean", _by_channel(picture.mean)
                yield "deviation", _by_channel(picture.std)
        if outputs and metadata.outputs and (name := metadata.outputs[0].label_file):
            classes = elements_of(outputs[0])
            labels = parse_labels(read_packed_file(source, name), classes, f"'{name}' in '{source}'")
            yield "labels", "(const char *const[]){\n" + ",\n".join(map(string_literal, labels)) + "}"
    except (InputError, ModelError) as error:
        _log.warning("The program's classify will need --labels. %s", error)


def _by_channel(values: Sequence[float]) -> str:
    return f"(const float[]){{{', '.join(repr(values[n % len(values)]) for n in range(_CHANNELS))}}}"
