"""Reads a picture as a viewer would show it, however it is stored."""

import io
import re
import struct
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from togi.errors import InputError

# What makes a picture upright, by its EXIF orientation.
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
# What people have that Pillow cannot open, by its first bytes.
_UNREADABLE = (
    (rb".{4}ftyp(hei[cx]|mif1)", "a HEIC photo"),
    (rb"\xff\x0a|.{4}JXL ", "in JPEG XL"),
    (rb"%PDF", "a PDF document"),
    (rb".*<svg", "an SVG drawing"),
    (rb"\x89PNG|\xff\xd8\xff|II\*\0|MM\0\*", "damaged, or of a rare kind"),
)
_DECODING_ERRORS = (OSError, ValueError, SyntaxError, TypeError, struct.error, Image.DecompressionBombError)


def picture_suffixes() -> set[str]:
    return {suffix for suffix, kind in Image.registered_extensions().items() if kind in Image.OPEN}


def read_picture(path: Path) -> Image.Image:
    """Upright, in 8-bit RGB, and on white where it is transparent."""
    try:
        # Pillow warns of odd metadata and of large pictures, and reads both all the same.
        with warnings.catch_warnings(action="ignore"), Image.open(path) as opened:
            opened.load()  # which turns a TIFF, and takes its orientation away
            turn = _turn(opened)
            picture = _in_rgb(opened)
    except UnidentifiedImageError:
        raise InputError(_what_else(path)) from None
    except _DECODING_ERRORS as error:
        raise InputError(f"'{path}' cannot be read: {getattr(error, 'strerror', None) or error}.") from None
    return picture if turn is None else picture.transpose(turn)


def _turn(picture: Image.Image) -> Image.Transpose | None:
    """`ImageOps.exif_transpose` writes the other tags out again, and fails on some cameras' odd ones."""
    with suppress(*_DECODING_ERRORS):
        return _TURNS.get(picture.getexif().get(ExifTags.Base.Orientation, 1))
    return None


def _in_rgb(picture: Image.Image) -> Image.Image:
    if picture.mode[0] in "IF":
        picture = _to_eight_bits(picture)
    if picture.mode == "CMYK" and (profile := picture.info.get("icc_profile")):
        picture = _as_printed(picture, profile)
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    return picture.convert("RGB")


def _to_eight_bits(picture: Image.Image) -> Image.Image:
    """Pillow's own conversion clips at 255, which leaves a 16-bit picture white."""
    values = np.nan_to_num(np.asarray(picture, np.float64))
    white = 65535 if picture.mode.startswith("I;16") or values.max() > 255 else 255 if values.max() > 1 else 1
    if "transparency" in picture.info:
        values = np.where(values == picture.info["transparency"], white, values)
    return Image.fromarray(np.clip(np.rint(values * (255 / white)), 0, 255).astype(np.uint8))


def _as_printed(picture: Image.Image, profile: bytes) -> Image.Image:
    """Real inks are far duller than the ideal ones that Pillow's own conversion assumes."""
    from PIL import ImageCms

    with suppress(ImageCms.PyCMSError):
        screen = ImageCms.createProfile("sRGB")
        return ImageCms.profileToProfile(picture, io.BytesIO(profile), screen, outputMode="RGB") or picture
    return picture


def _what_else(path: Path) -> str:
    header = b""
    if path.is_file():  # a pipe has been read already
        with path.open("rb") as file:
            header = file.read(512)
    for pattern, kind in _UNREADABLE:
        if re.match(pattern, header, re.DOTALL):
            return f"'{path}' cannot be read: it is {kind}. Save it as a JPEG or PNG."
    return f"'{path}' is not a picture. Pass a JPEG, PNG, BMP or the like."
