import json

import numpy as np
import pytest
from onnx import helper
from PIL import Image
from support.files import shared_file
from support.small_models import float_model, saved, scaling, sum_and_difference


@pytest.fixture(autouse=True)
def files(tmp_path):
    """The model's logits are the mean of each channel."""
    nodes = [helper.make_node("GlobalAveragePool", ["x"], ["logits"])]
    saved(float_model(nodes, {"x": ("n", 3, 4, 4)}, {"logits": ("n", 3, 1, 1)}), tmp_path / "colour.onnx")
    saved(scaling(), tmp_path / "vectors.onnx")
    saved(scaling(shape=(1, 4, 4, 3)), tmp_path / "filter.onnx")
    saved(sum_and_difference(), tmp_path / "pair.onnx")
    Image.new("RGB", (9, 9), "lime").save(tmp_path / "green.png")
    (tmp_path / "labels.txt").write_text("red\ngreen\nblue\n")


def test_logits_become_probabilities(togi_command):
    result = togi_command(
        "classify", "colour.onnx", "green.png", "--labels", "labels.txt", "--top", 1, "--json"
    )
    score = np.e / (np.e + 2 / np.e)
    assert json.loads(result.out) == [{"class": 1, "label": "green", "score": pytest.approx(score)}]


def test_shapes_sets_the_size_of_the_picture_for_a_compiled_file(togi_command, tmp_path):
    nodes = [helper.make_node("Flatten", ["x"], ["scores"])]
    saved(float_model(nodes, {"x": (1, 3, "h", "w")}, {"scores": (1, None)}), tmp_path / "pixels.onnx")
    togi_command("compile", "pixels.onnx")
    options = "--shapes", "x=1x3x2x2", "--top", 100, "--json"
    assert len(json.loads(togi_command("classify", "pixels.togi", "green.png", *options).out)) == 12


def test_probabilities_are_kept_and_labels_are_optional(togi_command):
    result = togi_command("classify", "colour.onnx", "green.png", "--mean", 0, "--std", 510)
    assert result.out.split() == ["Score", "Class", "50.0%", "1", "0.0%", "0", "0.0%", "2"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("colour.onnx absent.png", "cannot be read"),
        ("colour.onnx labels.txt", "not a picture"),
        ("colour.onnx green.png --labels absent.txt", "cannot be read"),
        ("colour.onnx green.png --mean 0", "go together"),
        ("colour.onnx green.png --top 0", "--top"),
        ("vectors.onnx green.png", "not a picture of 1 or 3 channels"),
        ("filter.onnx green.png", "not a score for each class"),
        ("pair.onnx green.png", "one input and one output"),
    ],
)
def test_a_mistake_is_explained(togi_command, arguments, cause):
    assert cause in togi_command("classify", *arguments.split(), status=2).err


@pytest.mark.parametrize(
    ("model", "picture", "label"),
    [
        ("tflite/mobilenet_v1_224_fp32.tflite", "grace_hopper.bmp", "military uniform"),
        pytest.param("onnx/mobilenet_v2_224_fp32.onnx", "parrot.jpg", "macaw", marks=pytest.mark.slow),
    ],
)
def test_a_trained_model_recognises_a_photo(togi_command, model, picture, label):
    files = [shared_file(model), shared_file(f"data/{picture}")]
    result = togi_command("classify", *files, "--labels", shared_file("data/imagenet_labels.txt"))
    assert label in result.out.splitlines()[1]
