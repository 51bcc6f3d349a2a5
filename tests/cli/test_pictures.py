import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import ExifTags, Image

from togi import InputError, Quantization, TensorSpec
from togi.cli.pictures import Normalization, picture_as_input, read_picture

ORANGE = Image.new("RGB", (7, 5), (255, 51, 0))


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


def test_a_photo_is_turned_upright(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    ORANGE.save(tmp_path / "photo.jpg", exif=exif)
    assert read_picture(tmp_path / "photo.jpg").size == (5, 7)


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
