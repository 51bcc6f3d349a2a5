"""Follows `benchmark_model`'s flags --input_layer, _shape, _value_range and _value_files."""

import math
import re
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from togi.cli.tflite_tools.benchmark_flags import BenchmarkFlags
from togi.cli.tflite_tools.flags import parse_value
from togi.cli.tflite_tools.log import warn
from togi.errors import InputError
from togi.specialization.shapes import Shape, describe_free_inputs, example_shape, format_shape
from togi.specs import Array, TensorSpec, containers_of, type_name

_Range = tuple[int, int]

_RANGES = {"bool": (0, 1), "uint8": (0, 254), "int8": (-127, 127)}
_WIDE_RANGE = (0, 99)
_TEXT = "a sentence to time a model with"
# Two colons stand for one within the name. The path keeps a single one, as in C:\data.
_FILE_ENTRY = re.compile(r"((?:::|[^:])+):(?!:)(.+)")
_RANGE_ENTRY = re.compile(r"([^,]+),([^,]+),([^,:]+)(?::|$)")


def input_shapes(
    flags: BenchmarkFlags, specs: Sequence[TensorSpec], unranked: Collection[str]
) -> list[Shape]:
    """Only a batch size is ever assumed."""
    if not flags.input_layer_shape:
        if unranked or any(not isinstance(extent, int) for spec in specs for extent in spec.shape[1:]):
            unknown = ", ".join(map(repr, sorted(unranked))) or describe_free_inputs(specs)
            raise InputError(
                f"The model leaves the shape of {unknown} open. "
                "Give every input's shape, as in --input_layer_shape=1,128:1,224,224,3."
            )
        return [*map(example_shape, specs)]
    shapes = [
        tuple(parse_value("input_layer_shape", extent, int) for extent in text.split(",") if extent)
        for text in flags.input_layer_shape.split(":")
    ]
    _check_count("input_layer_shape", len(shapes), specs)
    if any(extent < 0 for shape in shapes for extent in shape):
        raise InputError("--input_layer_shape takes no negative size. Give the one to time the model with.")
    return shapes


def input_values(flags: BenchmarkFlags, specs: Sequence[TensorSpec], shapes: Sequence[Shape]) -> list[Array]:
    names = _names(flags.input_layer, specs)
    files, ranges = _files(flags.input_layer_value_files), _ranges(flags.input_layer_value_range)
    if unknown := [name for name in (*files, *ranges) if name not in names]:
        raise InputError(
            f"There is no input named '{unknown[0]}'. They are {', '.join(map(repr, names))}, "
            "and --input_layer renames them."
        )
    random = np.random.default_rng(0)
    return [
        _read(files[name], spec, shape) if name in files else _draw(random, spec, shape, ranges.get(name))
        for name, spec, shape in zip(names, specs, shapes, strict=True)
    ]


def _names(text: str, specs: Sequence[TensorSpec]) -> list[str]:
    own = [spec.name for spec in specs]
    names = text.split(",") if text else own
    _check_count("input_layer", len(names), specs)
    if names != own and sorted(names) == sorted(own):
        warn(f"--input_layer goes by position, and the model's order is {','.join(own)}.")
    return names


def _check_count(flag: str, count: int, specs: Sequence[TensorSpec]) -> None:
    if count != len(specs):
        listing = ", ".join(f"'{spec.name}' {format_shape(spec.shape)}" for spec in specs)
        raise InputError(f"--{flag} lists {count} input(s), but the model has {len(specs)}: {listing}.")


def _files(text: str) -> dict[str, Path]:
    entries = [_FILE_ENTRY.fullmatch(entry) for entry in text.split(",") if entry]
    if not all(entries):
        raise InputError(f"--input_layer_value_files takes NAME:PATH,NAME:PATH, not {text!r}.")
    return {entry[1].replace("::", ":"): Path(entry[2].replace("::", ":")) for entry in entries if entry}


def _ranges(text: str) -> dict[str, _Range]:
    flag = "input_layer_value_range"
    if _RANGE_ENTRY.sub("", text):
        raise InputError(f"--{flag} takes NAME,LOW,HIGH:NAME,LOW,HIGH, not {text!r}.")
    return {
        name.replace("::", ":"): (parse_value(flag, low, int), parse_value(flag, high, int))
        for name, low, high in _RANGE_ENTRY.findall(text)
    }


def _read(path: Path, spec: TensorSpec, shape: Shape) -> Array:
    if containers_of(spec) or spec.dtype.kind == "O":
        raise InputError(f"The input '{spec.name}' is a {type_name(spec)}, which has no raw form.")
    size = math.prod(shape) * spec.dtype.itemsize
    try:
        with path.open("rb") as file:
            content = bytearray(file.read(size + 1))
    except OSError as error:
        raise InputError(f"'{path}' cannot be read: {error.strerror}.") from None
    if len(content) != size:
        raise InputError(
            f"'{path}' has {len(content) if len(content) < size else 'more'} bytes, but the input "
            f"'{spec.name}' takes {size}: the raw {spec.dtype} values of the shape {format_shape(shape)}."
        )
    return np.frombuffer(content, spec.dtype).reshape(shape)


def _draw(random: np.random.Generator, spec: TensorSpec, shape: Shape, bounds: _Range | None) -> Array:
    if containers_of(spec):
        raise InputError(f"The input '{spec.name}' is a {type_name(spec)}, which this tool cannot make up.")
    if spec.dtype.kind not in "iub":
        if bounds:
            warn(f"--input_layer_value_range has no effect on '{spec.name}', which is not of integers.")
        if spec.dtype.kind == "O":
            return np.full(shape, _TEXT, object)
        return random.uniform(-0.5, 0.5, shape).astype(spec.dtype)
    low, high = bounds or _RANGES.get(spec.dtype.name, _WIDE_RANGE)
    try:
        return random.integers(low, high, shape, spec.dtype, endpoint=True)
    except ValueError:
        raise InputError(f"The {spec.dtype} input '{spec.name}' cannot range from {low} to {high}.") from None
