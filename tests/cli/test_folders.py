import json
import threading
from pathlib import Path

import numpy as np
import pytest
from onnx import helper
from PIL import Image
from support.small_models import float_model, saved, scaling, sum_and_difference
from support.tflite_graphs import running_sum


def full(value, shape=(2, 3)):
    return np.full(shape, value, np.float32)


@pytest.fixture(autouse=True)
def files(tmp_path):
    nodes = [helper.make_node("GlobalAveragePool", ["x"], ["logits"])]
    saved(float_model(nodes, {"x": (1, 3, 4, 4)}, {"logits": (1, 3, 1, 1)}), tmp_path / "colour.onnx")
    saved(scaling(), tmp_path / "double.onnx")
    for folder in "in/deep", "in/.hidden", "photos", "empty":
        (tmp_path / folder).mkdir(parents=True)
    np.savez(tmp_path / "in/b.npz", full(2))
    for name, value in ("a", 1), ("deep/c", 3), (".hidden/d", 4):
        np.save(tmp_path / f"in/{name}.npy", full(value))
    for name, colour in ("1.png", "red"), ("3.JPG", "blue"), ("2.bmp", "lime"):
        Image.new("RGB", (9, 9), colour).save(tmp_path / "photos" / name)
    for folder in "in", "photos":
        (tmp_path / folder / "notes.txt").write_text("not an input")
    (tmp_path / "labels.txt").write_text("red\ngreen\nblue\n")
    yield
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("togi-flow")]


def written(folder, name="y"):
    paths = sorted(path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): np.load(path)[name].flat[0] for path in paths}


def headings(text):
    return [line.removesuffix(":") for line in text.splitlines() if line.endswith(":")]


def test_each_good_file_gets_its_outputs_and_each_bad_one_a_message(togi_command):
    Path("in/a0.npz").write_bytes(b"PK\x03\x04 cut short")
    np.save("in/b0.npy", full(0, (5,)))
    result = togi_command("run", "double.onnx", "-i", "in", "-o", "new/out", "--threads", 3, status=2)
    assert headings(result.out) == ["in/a.npy", "in/b.npz", "in/deep/c.npy"]
    assert written("new/out") == {"a.npz": 2, "b.npz": 4, "deep/c.npz": 6}
    damaged, misshapen, summary = (line for line in result.err.splitlines() if line.startswith("Error"))
    assert "'in/a0.npz' is damaged" in damaged
    assert "'in/b0.npy': Input 'x' must have the shape" in misshapen
    assert "2 of 5" in summary


def test_other_inputs_are_the_same_for_each_file(togi_command, tmp_path):
    saved(sum_and_difference(), tmp_path / "pair.onnx")
    np.save("ten.npy", full(10))
    togi_command("run", "pair.onnx", "-i", "a=in", "-i", "ten.npy", "-o", "out")
    assert written("out", "difference") == {"a.npz": 9, "b.npz": 8, "deep/c.npz": 7}


def test_a_model_with_state_takes_the_files_as_a_sequence(togi_command):
    Path("sum.tflite").write_bytes(running_sum(start=full(0)).content())
    togi_command("run", "sum.tflite", "-i", "in", "-o", "out", "--threads", 3)
    assert written("out") == {"a.npz": 1, "b.npz": 3, "deep/c.npz": 6}


def test_outputs_that_would_share_a_name_are_refused(togi_command):
    np.save("in/b.npy", full(0))
    assert "both be written" in togi_command("run", "double.onnx", "-i", "in", "-o", "out", status=2).err
    assert not Path("out").exists()


def test_each_picture_is_classified_as_it_is_alone(togi_command):
    Path("photos/2.png").write_text("not a picture")
    Path("photos/4.heic").write_bytes(b"\0\0\0\x18ftypheic")
    flags = "--labels", "labels.txt", "--top", 2
    result = togi_command("classify", "colour.onnx", "photos", *flags, "--json", status=2)
    listed = json.loads(result.out)
    assert [(each["file"], each["classes"][0]["label"]) for each in listed] == [
        ("photos/1.png", "red"),
        ("photos/2.bmp", "green"),
        ("photos/3.JPG", "blue"),
    ]
    assert all(cause in result.err for cause in ("'photos/2.png' is not a picture", "HEIC", "2 of 5"))
    alone = togi_command("classify", "colour.onnx", "photos/2.bmp", *flags).out
    assert (
        f"photos/2.bmp:\n{alone}\n" in togi_command("classify", "colour.onnx", "photos", *flags, status=2).out
    )


def test_a_classifier_with_state_starts_anew_for_each_picture(togi_command):
    Path("sum.tflite").write_bytes(running_sum(start=full(0, (1, 1, 1, 3))).content())
    listed = json.loads(togi_command("classify", "sum.tflite", "photos", "--json").out)
    assert listed[1]["classes"] == json.loads(
        togi_command("classify", "sum.tflite", "photos/2.bmp", "--json").out
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("run double.onnx -i empty", "holds no .npz"),
        ("run double.onnx -i in -i photos", "Only one"),
        ("run double.onnx -i in -i absent.npy", "cannot be read"),
        ("run double.onnx -i in -o out.npz", "needs a folder"),
        ("run double.onnx -i in -o labels.txt", "needs a folder"),
        ("run double.onnx -i in -o labels.txt/out", "cannot be created"),
        ("run double.onnx -i in -o in", "lies in the folder"),
        ("run double.onnx -i in -o in/out", "lies in the folder"),
        ("classify colour.onnx empty", "holds no pictures"),
        ("classify colour.onnx photos --labels absent.txt", "cannot be read"),
        ("classify double.onnx photos", "not a picture of 1 or 3 channels"),
    ],
)
def test_a_mistake_that_is_no_files_fault_is_explained_once(togi_command, arguments, cause):
    result = togi_command(*arguments.split(), status=2)
    assert (result.err.count(cause), result.err.count("Error"), result.out) == (1, 1, "")
