"""How `label_image` makes an input of a picture, and scores of an output. Its two variants differ in both."""

import numpy as np
from PIL import Image

from togi.cli.pictures import Normalization, PictureLayout, scaled_pixels
from togi.errors import InputError
from togi.specs import Array, DType, TensorSpec

_LEAST_SCORE = 0.001
_LUMA = np.array([299, 587, 114], np.float32)


def script_pixels(picture: Image.Image, layout: PictureLayout) -> Array:
    """With Pillow's default filter."""
    return scaled_pixels(picture, layout, Image.Resampling.BICUBIC).astype(np.float32)


def program_pixels(picture: Image.Image, layout: PictureLayout) -> Array:
    """As RESIZE_BILINEAR without its options, and with its order of sums, since integer inputs truncate."""
    pixels = np.asarray(picture)
    (top, bottom, down), (left, right, across) = (
        _neighbours(wanted, available)
        for wanted, available in zip((layout.height, layout.width), pixels.shape, strict=False)
    )

    def corner(rows: Array, columns: Array, vertical: Array, horizontal: Array) -> Array:
        colours = pixels[np.ix_(rows, columns)].astype(np.float32)
        values = colours if layout.channels == 3 else colours @ _LUMA[:, None] / np.float32(1000)
        return values * vertical[:, None, None] * horizontal[:, None]

    return (
        corner(top, left, 1 - down, 1 - across)
        + corner(bottom, left, down, 1 - across)
        + corner(top, right, 1 - down, across)
        + corner(bottom, right, down, across)
    )


def _neighbours(wanted: int, available: int) -> tuple[Array, Array, Array]:
    """The two pixels between which each position falls, and the weight of the second."""
    source = np.arange(wanted, dtype=np.float32) * (np.float32(available) / np.float32(wanted))
    first = np.minimum(source.astype(np.intp), available - 1)
    return first, np.minimum(first + 1, available - 1), source - first.astype(np.float32)


def encoded(pixels: Array, spec: TensorSpec, normalization: Normalization) -> Array:
    """An 8-bit input takes the pixels, whatever its scale and zero point say."""
    if spec.dtype.kind == "f":
        mean, std = np.array(normalization.mean, np.float32), np.array(normalization.std, np.float32)
        return ((pixels - mean) / std).astype(spec.dtype)
    if spec.dtype not in (np.uint8, np.int8):
        raise InputError(
            f"label_image takes models of floats, uint8 or int8, but the input '{spec.name}' is "
            f"{spec.dtype}. Use `togi classify`."
        )
    return (pixels - 128 if spec.dtype == np.int8 else pixels).astype(spec.dtype)


def scores_of(stored: Array, input_type: DType) -> Array:
    """Both variants go by the type of the input, which is right only where the output's is the same."""
    values = stored.astype(np.float64)
    if input_type.kind == "f":
        return values
    return (values + 128) / 256 if input_type == np.int8 else values / 255


def script_ranking(stored: Array, count: int) -> list[int]:
    """NumPy's unstable sort, since that decides the script's ties."""
    return stored.argsort()[::-1][:count].tolist()


def program_ranking(scores: Array, count: int) -> list[int]:
    """Of equal scores, the higher index comes first."""
    best_first = np.argsort(scores, kind="stable")[::-1]
    return best_first[scores[best_first] >= _LEAST_SCORE][:count].tolist()
