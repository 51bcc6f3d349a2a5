import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support.classifiers import CLASSES, LABELS, classifier_metadata, echo_model, with_metadata
from support.files import shared_file
from support.tflite_files import Input, one_operator

import togi
from togi.cli.embedded import Embedded
from togi.cli.pictures import Normalization
from togi.tflite_metadata import read_metadata, read_packed_file

METADATA, FILES = classifier_metadata(), {"names.txt": LABELS}


@pytest.fixture(autouse=True)
def files(tmp_path):
    (tmp_path / "echo.tflite").write_bytes(echo_model(metadata=METADATA, files=FILES))
    (tmp_path / "other.txt").write_text(LABELS.replace("kind", "sort"))
    Image.new("RGB", (9, 9), (135, 210, 160)).save(tmp_path / "green.png")


def best(togi_command, model="echo.tflite", *flags):
    result = togi_command("classify", model, "green.png", "--top", 1, "--json", *flags)
    [entry] = json.loads(result.out)
    return entry["label"], pytest.approx(entry["score"]), result.err


def test_classify_takes_labels_and_normalisation_from_the_file(togi_command):
    assert best(togi_command)[:2] == ("kind 1", 0.4)
    assert best(togi_command, "echo.tflite", "--labels", "other.txt")[:2] == ("sort 1", 0.4)
    assert best(togi_command, "echo.tflite", "--mean", 0, "--std", 700)[:2] == ("kind 1", 0.3)


@pytest.mark.parametrize(
    ("flags", "line"),
    [
        ("-m echo.tflite", "INFO: 0.4: 58 kind 58"),
        ("-m echo.tflite -b 110 -l other.txt", "INFO: 0.2: 58 sort 58"),
        ("--model_file echo.tflite --input_std 400", "0.500000: kind"),
    ],
)
def test_label_image_does_so_too(togi_command, flags, line):
    Image.new("RGB", (5, 4), (135, 210, 160)).save("green.bmp")
    Path("labels.txt").write_text("of another model")
    assert line in "".join(togi_command("label_image", "-i", "green.bmp", *flags.split()))


def test_quantize_calibrates_on_what_classify_would_feed(togi_command):
    def quantized(*flags):
        togi_command("quantize", "dense.tflite", "--calibration", ".", "-o", "out.onnx", *flags)
        return Path("out.onnx").read_bytes()

    model = one_operator("FULLY_CONNECTED", [Input((1, 4, 5, 3)), np.eye(CLASSES, dtype=np.float32), None])
    Path("dense.tflite").write_bytes(with_metadata(model, METADATA))
    assert quantized() == quantized("--mean", 10, "--std", 500) != quantized("--mean", 10, "--std", 50)


@pytest.mark.parametrize(
    ("dtype", "quantization", "mean", "applies"),
    [
        ("float32", None, (1,), True),
        ("uint8", None, (1, 2, 3), False),
        ("uint8", togi.Quantization(1 / 128, 128), (0,), False),
        ("int8", togi.Quantization(0.02, -14), (1, 2, 3), True),
        ("int16", togi.Quantization(0.001, 0), (1,), True),
        ("float32", None, (1, 2), False),
    ],
)
def test_a_normalisation_applies_unless_the_input_takes_pixels(tmp_path, dtype, quantization, mean, applies):
    (tmp_path / "net").write_bytes(echo_model(metadata=classifier_metadata(mean, (2,))))
    spec = togi.TensorSpec("x", (1, 4, 5, 3), np.dtype(dtype), quantization)
    assert Embedded(tmp_path / "net").normalization(spec) == (Normalization(mean, (2,)) if applies else None)


@pytest.mark.parametrize(
    ("content", "score", "cause"),
    [
        (echo_model(metadata=METADATA[:40], files=FILES), 82.5 / 127.5, "is damaged"),
        (echo_model(metadata=classifier_metadata(std=(0,)), files=FILES), 82.5 / 127.5, "is damaged"),
        (echo_model(metadata=METADATA), 0.4, "'names.txt', which is missing or damaged"),
        (echo_model(metadata=METADATA, files={"other": ""}), 0.4, "'names.txt', which is not packed"),
        (echo_model(metadata=METADATA, files=FILES).replace(b"kind 7", b"kind 8"), 0.4, "or damaged"),
        (echo_model(metadata=METADATA, files={"names.txt": "cat"}), 0.4, "has 1 labels"),
    ],
    ids=["cut short", "no deviation", "no zip", "no file", "bad checksum", "too few labels"],
)
def test_damage_costs_a_notice(togi_command, content, score, cause):
    Path("net.tflite").write_bytes(content)
    label, found, notices = best(togi_command, "net.tflite")
    assert (label, found) == (None, score) and cause in notices
    assert togi.compile("net.tflite").outputs[0].shape == (1, CLASSES)


def test_any_damage_gives_metadata_or_a_message(tmp_path):
    path, whole, refused = tmp_path / "net", echo_model(metadata=METADATA, files={"names.txt": "cat"}), 0
    for place in range(len(whole)):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x8C]) + whole[place + 1 :])
        try:
            read_metadata(path)
            assert read_packed_file(path, "names.txt") == b"cat"
        except togi.ModelError:
            refused += 1
    assert 0 < refused < len(whole)


def test_inspect_shows_it(togi_command):
    shown = " ".join(togi_command("inspect", "echo.tflite").out.split())
    assert "Name Echo Input 0 picture; mean 10, std 500 Output 0 scores; labels in names.txt" in shown
    metadata = json.loads(togi_command("inspect", "echo.tflite", "--json").out)["metadata"]
    assert (metadata["inputs"][0]["std"], metadata["outputs"][0]["label_file"]) == ([500], "names.txt")


def test_files_from_the_real_writer():
    classifier = shared_file("tflite/mobilenet_v2_224_uint8.tflite")
    assert Embedded(classifier).labels(1001)[653] == "military uniform"
    detector = read_metadata(shared_file("tflite/ssd_mobilenet_v1_coco_uint8.tflite"))
    assert (detector.author, detector.inputs[0].mean) == ("TensorFlow", (127.5,))
    assert [output.label_file for output in detector.outputs] == [None, "labelmap.txt", None, None]
    assert read_metadata(shared_file("tflite/mobilenet_v2_224_int8.tflite")) is None


def test_a_cached_model_is_labelled_and_timed_without_the_compiler(togi_command):
    togi_command("label_image", "-m", "echo.tflite", "-i", "green.png")
    script = """
import sys
from togi.cli.app import app
app(["label_image", "-m", "echo.tflite", "-i", "green.png"], standalone_mode=False)
app(["benchmark_model", "--graph=echo.tflite", "--dry_run=1"], standalone_mode=False)
assert not {"onnx", "llvmlite"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
