import io
import itertools
import struct

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import ExifTags, Image, ImageOps

from togi import InputError, Quantization, TensorSpec
from togi.cli.picture_files import read_picture
from togi.cli.pictures import Normalization, picture_as_input

ORANGE = Image.new("RGB", (7, 5), (255, 51, 0))
NOISE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (5, 7, 3), np.uint8))


def spec(shape=(1, 2, 2, 3), dtype="float32", quantization=None):
    return TensorSpec("image", shape, np.dtype(dtype), quantization)


@pytest.mark.parametrize(
    ("declared", "shape", "channel_axis"),
    [
        ((1, 4, 6, 3), (1, 4, 6, 3), 3),
        ((1, 3, 4, 6), (1, 3, 4, 6), 1),
        ((2, 3, 4, 6), (2, 3, 4, 6), 1),
        ((3, 4, 6), (3, 4, 6), 0),
        (("batch", 3, "height", None), (1, 3, 224, 224), 1),
    ],
)
def test_the_layout_follows_the_input(declared, shape, channel_axis):
    array = picture_as_input(ORANGE, spec(declared), None)
    assert array.shape == shape
    assert np.allclose(np.moveaxis(array, channel_axis, -1), [1, -0.6, -1])


def test_one_channel_is_grey():
    assert picture_as_input(ORANGE, spec((1, 1, 1, 1), "uint8"), None).item() == 106


@pytest.mark.parametrize(
    ("input_spec", "options", "expected"),
    [
        (spec(), ("0", "255"), [1, 0.2, 0]),
        (spec(), ("0", "1"), [255, 51, 0]),
        (spec(), ("0.5, 0.2, 0.1", "0.25,0.5,0.1"), [2, 0, -1]),
        (spec(dtype="uint8", quantization=Quantization(1 / 128, 128)), None, [255, 51, 0]),
        (spec(dtype="int8", quantization=Quantization(1 / 255, -128)), None, [127, -77, -128]),
        (spec(dtype="int8", quantization=Quantization(0.005, 10)), ("0", "255"), [127, 50, 10]),
        (spec(dtype="int16", quantization=Quantization(0.001, 0)), None, [1000, -600, -1000]),
    ],
)
def test_pixels_are_normalised_and_quantised(input_spec, options, expected):
    array = picture_as_input(ORANGE, input_spec, options and Normalization.parse(*options))
    assert array.dtype == input_spec.dtype
    assert_allclose(array[0, 0, 0], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("picture", "suffix", "colour"),
    [
        (ORANGE.quantize(), "gif", (255, 51, 0)),
        (ORANGE.convert("CMYK"), "tiff", (255, 51, 0)),
        (Image.new("1", (2, 2), 1), "png", (255, 255, 255)),
        (Image.new("RGBA", (2, 2), (0, 0, 0, 0)), "png", (255, 255, 255)),
        (Image.new("LA", (2, 2), (9, 255)), "png", (9, 9, 9)),
        (Image.new("I;16", (2, 2), 51 * 257), "png", (51, 51, 51)),
        (Image.new("F", (2, 2), 0.2), "tiff", (51, 51, 51)),
    ],
)
def test_every_mode_becomes_rgb(tmp_path, picture, suffix, colour):
    picture.save(tmp_path / f"picture.{suffix}")
    assert read_picture(tmp_path / f"picture.{suffix}").getpixel((0, 0)) == colour


@pytest.mark.parametrize("suffix", ["jpg", "png", "tiff", "webp"])
@pytest.mark.parametrize("orientation", range(10))
def test_a_photo_is_turned_upright(tmp_path, suffix, orientation):
    exif, path = Image.Exif(), tmp_path / f"photo.{suffix}"
    exif[ExifTags.Base.Orientation] = orientation
    NOISE.save(path, exif=exif)
    with Image.open(path) as opened:
        assert read_picture(path).tobytes() == ImageOps.exif_transpose(opened).tobytes()
    assert read_picture(path).size == ((5, 7) if 5 <= orientation <= 8 else (7, 5))


def test_a_tag_of_the_wrong_type_does_not_hide_the_orientation(tmp_path):
    tags = struct.pack("<HHIHxx", 0x112, 3, 1, 6) + struct.pack("<HHI4s", 0x11A, 2, 4, b"abc")
    NOISE.save(tmp_path / "photo.jpg", exif=b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + tags + bytes(4))
    assert read_picture(tmp_path / "photo.jpg").size == (5, 7)


def test_a_transparent_shade_of_sixteen_bits_is_white(tmp_path):
    Image.fromarray(np.uint16([[257, 514]])).save(tmp_path / "picture.png", transparency=514)
    assert np.asarray(read_picture(tmp_path / "picture.png"))[0, :, 0].tolist() == [1, 255]


def grey_inks():
    """An ICC profile of a press whose cyan is a grey of lightness 50, and whose other inks are black."""
    lightness = {(0, 0, 0, 0): 255, (1, 0, 0, 0): 128}
    corners = itertools.product((0, 1), repeat=4)
    colours = b"".join(bytes([lightness.get(inks, 0), 128, 128]) for inks in corners)
    ramp, identity = bytes(range(256)), (np.eye(3) * 65536).astype(">i4").tobytes()
    table = b"mft1" + bytes([0, 0, 0, 0, 4, 3, 2, 0]) + identity + ramp * 4 + colours + ramp * 3
    header = struct.pack(">I4xI12s12x4s88x", 144 + len(table), 2 << 24, b"prtrCMYKLab ", b"acsp")
    return header + struct.pack(">I4sII", 1, b"A2B0", 144, len(table)) + table


@pytest.mark.parametrize(
    ("profile", "colour"), [(grey_inks(), [119] * 3), (b"damaged", [0, 255, 255])], ids=["grey", "damaged"]
)
def test_inks_look_as_their_profile_says(tmp_path, profile, colour):
    Image.new("CMYK", (8, 8), (255, 0, 0, 0)).save(tmp_path / "print.jpg", icc_profile=profile)
    assert_allclose(read_picture(tmp_path / "print.jpg").getpixel((0, 0)), colour, atol=2)


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"\0\0\0\x18ftypheic", "HEIC"), (b"<?xml ?>\n<svg>", "SVG"), (b"\x89PNG\n\x1a\n", "damaged")],
)
def test_a_format_that_cannot_be_read_is_named(tmp_path, content, cause):
    (tmp_path / "photo.jpg").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_picture(tmp_path / "photo.jpg")


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP"])
def test_any_damage_gives_a_picture_or_a_message(tmp_path, kind):
    exif, file, random = Image.Exif(), io.BytesIO(), np.random.default_rng(0)
    exif[ExifTags.Base.Orientation] = 6
    NOISE.save(file, kind, exif=exif)
    for _ in range(60):
        content = np.frombuffer(file.getvalue(), np.uint8).copy()
        content[random.integers(min(content.size, 160))] ^= 1 << random.integers(8)
        (tmp_path / "picture").write_bytes(content)
        try:
            assert read_picture(tmp_path / "picture").mode == "RGB"
        except InputError as error:
            assert "picture" in str(error)


@pytest.mark.parametrize(("length", "cause"), [(0, "not a picture"), (100, "truncated")])
def test_a_damaged_picture_is_explained(tmp_path, length, cause):
    path = tmp_path / "picture.bmp"
    ORANGE.save(path)
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(InputError, match=cause):
        read_picture(path)


@pytest.mark.parametrize(("mean", "std"), [("grey", "1"), ("0", "0"), ("nan", "1"), ("", "1"), ("1,2", "1")])
def test_a_bad_normalisation_is_refused(mean, std):
    with pytest.raises(InputError, match=r"--mean|--std"):
        picture_as_input(ORANGE, spec(), Normalization.parse(mean, std))
