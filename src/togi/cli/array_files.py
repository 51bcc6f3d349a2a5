"""NumPy's `.npy` and `.npz` files, as a model's inputs and outputs."""

import io
import os
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from togi.errors import InputError
from togi.host import write_atomically
from togi.specs import Array, TensorSpec, containers_of

ARRAY_SUFFIXES = (".npz", ".npy")
_MAGICS = (b"\x93NUMPY", b"PK\x03\x04", b"PK\x05\x06")


@dataclass(frozen=True)
class InputFile:
    path: Path
    name: str | None
    """The input that it is for, where the user said so."""

    @classmethod
    def parse(cls, argument: str) -> Self:
        """From FILE or NAME=FILE."""
        name, equals, path = argument.partition("=")
        if not equals or os.path.exists(argument):  # noqa: PTH110 (Path.exists can raise)
            return cls(Path(argument), None)
        return cls(Path(path), name)


def read_inputs(files: Sequence[InputFile], names: Sequence[str]) -> dict[str, Array]:
    """Arrays that have no name go, in order, to those of `names` that no array names."""
    named: dict[str, Array] = {}
    unnamed: list[Array] = []
    for file in files:
        arrays = read_file(file.path)
        if file.name is not None:
            if len(arrays) != 1:
                raise InputError(f"'{file.path}' is given for one input, but holds {len(arrays)} arrays.")
            arrays = {file.name: arrays.popitem()[1]}
        for position, (name, array) in enumerate(arrays.items()):
            if name == f"arr_{position}" and name not in names:  # what numpy.savez calls an unnamed array
                unnamed.append(array)
            elif named.setdefault(name, array) is not array:
                raise InputError(f"The input '{name}' is given twice.")
    remaining = [name for name in names if name not in named]
    if len(unnamed) > len(remaining):
        raise InputError(f"The model takes {len(names)} input(s), not {len(named) + len(unnamed)}.")
    return named | dict(zip(remaining, unnamed, strict=False))


def as_inputs(arrays: Mapping[str, Array], specs: Sequence[TensorSpec]) -> dict[str, Any]:
    """A sequence is the arrays NAME.0, NAME.1 and so on, or the rows of one array."""
    inputs: dict[str, Any] = dict(arrays)
    for name in (spec.name for spec in specs if "sequence" in containers_of(spec)):
        if name in inputs:
            inputs[name] = list(np.atleast_1d(inputs[name]))
        while (item := f"{name}.{len(inputs.get(name, ()))}") in inputs:
            inputs.setdefault(name, []).append(inputs.pop(item))
    return inputs


def as_arrays(outputs: Mapping[str, Any]) -> dict[str, Array]:
    """What a file can hold without pickling. A map is NAME.keys and NAME.values, and None is left out."""
    arrays: dict[str, Array] = {}
    for name, value in outputs.items():
        if isinstance(value, list):
            arrays |= as_arrays({f"{name}.{position}": item for position, item in enumerate(value)})
        elif isinstance(value, dict):
            arrays |= {f"{name}.keys": np.array([*value]), f"{name}.values": np.array([*value.values()])}
        elif value is not None:
            arrays[name] = value.astype(str) if value.dtype == object else value
    return arrays


def write_outputs(outputs: Mapping[str, Array], path: Path) -> None:
    if path.suffix == ".npy" and len(outputs) != 1:
        raise InputError(
            f"The model has {len(outputs)} outputs, and a .npy file holds one. Write a .npz file."
        )
    with write_atomically(path) as file:
        if path.suffix == ".npy":
            np.save(file, next(iter(outputs.values())))
            return
        # Not numpy.savez, which takes names as keywords and so cannot store one called "file".
        with zipfile.ZipFile(file, "w") as archive:
            for name, array in outputs.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, array)


def read_file(path: Path) -> dict[str, Array]:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"'{path}' cannot be read: {error.strerror}.") from None
    if not content.startswith(_MAGICS):
        raise InputError(f"'{path}' is not a .npy or .npz file. Write one with numpy.save or numpy.savez.")
    try:
        loaded = np.load(io.BytesIO(content), allow_pickle=False)
        return {"arr_0": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except Exception as error:  # NumPy passes on whatever zipfile, zlib and its header's parser raise
        raise InputError(f"'{path}' is damaged, or holds more than plain arrays: {error}") from None
