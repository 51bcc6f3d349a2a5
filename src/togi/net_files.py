"""Finds the files of a Caffe2 model by their names. It parses none, so a cache hit can afford it."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from togi.errors import ModelError

_SUFFIXES = (".pb", ".pbtxt", ".prototxt")  # Of two forms of one net, the earlier is read.
_INIT_WORDS = frozenset({"init", "exec"})
# What is left of a name without these words is the same for both nets of a model.
_ROLE_WORDS = _INIT_WORDS | {"predict", "pred", "run", "deploy", "param", "net", "model"}
_NAMES_SHOWN = 6


class NetFiles(NamedTuple):
    predict: Path
    init: Path | None
    value_info: Path | None


def find_net_files(path: Path) -> NetFiles | None:
    """For a folder, or for a predict net. None for a path that is neither.

    Raises:
        ModelError: The folder holds no pair of nets, or several.
    """
    if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises where a parent is unreadable)
        predict, init = _pair_in(path)
        return NetFiles(predict, init, _value_info_in(path))
    if not _is_net(path):
        return None
    if _is_init(path):
        raise ModelError(f"'{path}' is a Caffe2 init net. Pass its predict net, or the folder of both.")
    return NetFiles(path, _init_for(path, _nets_in(path.parent)), _value_info_in(path.parent))


def _pair_in(folder: Path) -> tuple[Path, Path]:
    nets = _nets_in(folder)
    if not nets:
        raise ModelError(
            f"'{folder}' is a directory without Caffe2 nets, such as init_net.pb and predict_net.pb. "
            "For another format, pass the .onnx or .tflite file itself."
        )
    pairs = [(net, init) for net in nets if not _is_init(net) and (init := _init_for(net, nets))]
    if len(pairs) == 1:
        return pairs[0]
    if pairs:
        listed = _listed([predict for predict, _ in pairs])
        raise ModelError(f"'{folder}' holds several Caffe2 models: {listed}. Pass the predict net of one.")
    if all(map(_is_init, nets)):
        raise ModelError(f"'{folder}' has no predict net for {_listed(nets)}. Add its predict_net.pb.")
    listed = _listed([net for net in nets if not _is_init(net)])
    raise ModelError(f"'{folder}' has no init net for {listed}. Add its init_net.pb, which has the weights.")


def _init_for(predict: Path, nets: Sequence[Path]) -> Path | None:
    inits = [net for net in nets if _is_init(net)]
    namesakes = [net for net in inits if _model_name(net) == _model_name(predict)]
    if len(namesakes) > 1:
        raise ModelError(f"'{predict}' has several init nets: {_listed(namesakes)}. Move all but one away.")
    if namesakes:
        return namesakes[0]
    return inits[0] if len(inits) == 1 and len(nets) == 2 else None


def _nets_in(folder: Path) -> list[Path]:
    try:
        nets = [path for path in folder.iterdir() if not path.name.startswith(".") and _is_net(path)]
    except OSError as error:
        raise ModelError(f"'{folder}' cannot be read: {error.strerror}. Check its permissions.") from None
    nets.sort(key=lambda net: _SUFFIXES.index(net.suffix), reverse=True)
    return sorted({net.stem: net for net in nets}.values())


def _is_net(path: Path) -> bool:
    """Some ONNX files end in .pb too. They start with the tag of a number, which no net does."""
    with suppress(OSError, ValueError):
        if path.suffix in _SUFFIXES and path.is_file():
            with path.open("rb") as file:
                header = file.read(8)
            return not header.startswith(b"\x08") and header[4:] != b"TFL3"
    return False


def _value_info_in(folder: Path) -> Path | None:
    path = folder / "value_info.json"
    return path if os.path.lexists(path) else None


def _is_init(net: Path) -> bool:
    return not _INIT_WORDS.isdisjoint(_words(net))


def _model_name(net: Path) -> list[str]:
    return [word for word in _words(net) if word not in _ROLE_WORDS]


def _words(net: Path) -> list[str]:
    return re.split(r"[-_. ]+", net.stem.lower())


def _listed(nets: Sequence[Path]) -> str:
    shown = ", ".join(f"'{net.name}'" for net in nets[:_NAMES_SHOWN])
    return f"{shown} and {len(nets) - _NAMES_SHOWN} more" if len(nets) > _NAMES_SHOWN else shown
