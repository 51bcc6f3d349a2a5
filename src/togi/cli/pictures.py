"""Turns a picture into the input of an image model, and finds its scores in a classifier's output."""

import math
import shlex
from dataclasses import dataclass
from typing import Self

import numpy as np
from PIL import Image

from togi.errors import InputError
from togi.specialization.shapes import format_shape
from togi.specs import Array, TensorSpec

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


@dataclass(frozen=True)
class PictureLayout:
    """How an input holds pictures."""

    batch: tuple[int, ...]
    height: int
    width: int
    channels: int
    channels_first: bool

    @property
    def mode(self) -> str:
        """As Pillow names it."""
        return "RGB" if self.channels == 3 else "L"

    def arrange(self, values: Array) -> Array:
        """Takes one picture with its channels last. A fixed batch is filled with copies of it."""
        values = values.transpose(2, 0, 1) if self.channels_first else values
        return np.ascontiguousarray(np.broadcast_to(values, (*self.batch, *values.shape)))


def picture_layout(spec: TensorSpec) -> PictureLayout:
    if not spec.shape:
        raise InputError(
            f"The model declares no dimensions for '{spec.name}'. "
            f"If it is a picture, give them, as in --shapes {shlex.quote(f'{spec.name}=1x3x224x224')}."
        )
    if len(spec.shape) in (3, 4) and 0 not in spec.shape:
        *batch, first, second, third = spec.shape
        for channels in (3, 1):
            if channels in (first, third):
                sides = (first, second) if third == channels else (second, third)
                height, width = (side if isinstance(side, int) else _FREE_SIDE for side in sides)
                copies = tuple(size if isinstance(size, int) else 1 for size in batch)
                return PictureLayout(copies, height, width, channels, channels_first=third != channels)
    raise InputError(
        f"The model's input '{spec.name}' has the shape {format_shape(spec.shape)}, "
        "which is not a picture of 1 or 3 channels. Use `togi run` for other inputs."
    )


def picture_as_input(picture: Image.Image, spec: TensorSpec, normalization: Normalization | None) -> Array:
    """Scales the whole picture to the input's size."""
    layout = picture_layout(spec)
    pixels = scaled_pixels(picture, layout, Image.Resampling.BILINEAR)
    return layout.arrange(_encode(pixels.astype(np.float64), spec, normalization))


def scaled_pixels(picture: Image.Image, layout: PictureLayout, resampling: Image.Resampling) -> Array:
    resized = picture.convert(layout.mode).resize((layout.width, layout.height), resampling)
    return np.atleast_3d(np.asarray(resized))


def class_scores(output: Array, spec: TensorSpec, pictures: Array) -> Array:
    """Those of the first of `pictures`, as the model stores them."""
    classes = output.size // (len(pictures) if pictures.ndim == 4 else 1)
    if output.size == 0 or classes not in (1, *output.shape):
        raise InputError(
            f"The model's output '{spec.name}' has the shape {format_shape(output.shape)}, "
            "which is not a score for each class. Use `togi run` for other models."
        )
    return output.ravel()[:classes]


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


def _parse_numbers(option: str, text: str) -> tuple[float, ...]:
    try:
        numbers = tuple(float(word) for word in text.strip("[]() ").replace(",", " ").split())
    except ValueError:
        numbers = ()
    if not numbers or not all(map(math.isfinite, numbers)):
        raise InputError(f"{option} takes a number, or one for each channel as in 0.5,0.4,0.4, not {text!r}.")
    return numbers
