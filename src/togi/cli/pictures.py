"""Turns a picture into the input of an image model."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from togi.errors import InputError
from togi.specialization.shapes import format_shape
from togi.specs import Array, TensorSpec

_MODES = {1: "L", 3: "RGB"}
_FREE_SIDE = 224


@dataclass(frozen=True)
class Normalization:
    """The model takes `(pixel - mean) / std`, for pixels from 0 to 255 and each channel or all alike."""

    mean: tuple[float, ...] = (127.5,)
    std: tuple[float, ...] = (127.5,)

    @classmethod
    def from_flags(cls, mean_text: str | None, std_text: str | None) -> Self | None:
        if mean_text is None and std_text is None:
            return None
        if mean_text is None or std_text is None:
            raise InputError("--mean and --std go together. Give both or neither.")
        return cls.parse(mean_text, std_text)

    @classmethod
    def parse(cls, mean_text: str, std_text: str) -> Self:
        mean, std = _parse_numbers("--mean", mean_text), _parse_numbers("--std", std_text)
        if min(std) <= 0:
            raise InputError(f"--std must be positive, not {std_text}.")
        # PyTorch's recipes state both for pixels from 0 to 1, which a deviation below one level gives away.
        scale = 255 if max(std) < 1 and max(mean) <= 1 else 1
        return cls(tuple(scale * value for value in mean), tuple(scale * value for value in std))


def read_picture(path: Path) -> Image.Image:
    """Upright, in 8-bit RGB, and on white where it is transparent."""
    try:
        with Image.open(path) as opened:
            picture = ImageOps.exif_transpose(opened)
    except UnidentifiedImageError:
        raise InputError(f"'{path}' is not a picture. Pass a JPEG, PNG, BMP or the like.") from None
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"'{path}' cannot be read: {getattr(error, 'strerror', None) or error}.") from None
    if picture.mode[0] in "IF":
        picture = _to_eight_bits(picture)
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    return picture.convert("RGB")


def picture_as_input(picture: Image.Image, spec: TensorSpec, normalization: Normalization | None) -> Array:
    """Scales the whole picture to the input's size. A fixed batch is filled with copies of it."""
    channels_first = _has_channels_first(spec)
    *batch, first, second, third = spec.shape
    channels, *sides = (first, second, third) if channels_first else (third, first, second)
    height, width = (side if isinstance(side, int) else _FREE_SIDE for side in sides)
    assert isinstance(channels, int)

    resized = picture.convert(_MODES[channels]).resize((width, height), Image.Resampling.BILINEAR)
    values = _encode(np.asarray(resized, np.float64).reshape(height, width, channels), spec, normalization)
    if channels_first:
        values = values.transpose(2, 0, 1)
    return np.broadcast_to(values, (*(size if isinstance(size, int) else 1 for size in batch), *values.shape))


def _has_channels_first(spec: TensorSpec) -> bool:
    if len(spec.shape) in (3, 4) and 0 not in spec.shape:
        for channels in (3, 1):
            if channels in (spec.shape[-3], spec.shape[-1]):
                return spec.shape[-1] != channels
    raise InputError(
        f"The model's input '{spec.name}' has the shape {format_shape(spec.shape)}, "
        "which is not a picture of 1 or 3 channels. Use `togi run` for other inputs."
    )


def _encode(pixels: Array, spec: TensorSpec, normalization: Normalization | None) -> Array:
    is_integer = spec.dtype.kind in "iu"
    if normalization is None and is_integer and (spec.dtype.itemsize == 1 or spec.quantization is None):
        # Whatever real range an 8-bit input stands for, it was chosen to span the 256 levels of a pixel.
        return (pixels - 128 if spec.dtype == np.int8 else pixels).astype(spec.dtype)
    normalization = normalization or Normalization()
    if not {len(normalization.mean), len(normalization.std)} <= {1, pixels.shape[-1]}:
        raise InputError(
            f"--mean and --std take one number, or one for each of {pixels.shape[-1]} channel(s)."
        )
    values = (pixels - normalization.mean) / normalization.std
    if spec.quantization:
        values = values / spec.quantization.scale + spec.quantization.zero_point
    if is_integer:
        values = np.clip(np.rint(values), np.iinfo(spec.dtype).min, np.iinfo(spec.dtype).max)
    return values.astype(spec.dtype)


def _to_eight_bits(picture: Image.Image) -> Image.Image:
    """Pillow's own conversion clips at 255, which leaves a 16-bit picture white."""
    values = np.nan_to_num(np.asarray(picture, np.float64))
    white = 65535 if picture.mode.startswith("I;16") or values.max() > 255 else 255 if values.max() > 1 else 1
    return Image.fromarray(np.clip(np.rint(values * (255 / white)), 0, 255).astype(np.uint8))


def _parse_numbers(option: str, text: str) -> tuple[float, ...]:
    try:
        numbers = tuple(float(word) for word in text.strip("[]() ").replace(",", " ").split())
    except ValueError:
        numbers = ()
    if not numbers or not all(map(math.isfinite, numbers)):
        raise InputError(f"{option} takes a number, or one for each channel as in 0.5,0.4,0.4, not {text!r}.")
    return numbers
