"""Each command takes a Caffe2 folder, or says what it lacks."""

import json

import numpy as np
import onnx
import pytest
from PIL import Image
from support.caffe2_nets import net, op, write_model
from support.peers import run_onnxruntime

import togi

SHAPES = "--shapes", "data=1x3x4x4"
X = np.random.default_rng(0).random((1, 3, 4, 4), np.float32)
SCORES = np.exp(X.mean((2, 3))) / np.exp(X.mean((2, 3))).sum()


@pytest.fixture
def folder(tmp_path):
    """Its classes are a picture's three colours."""
    operators = (
        op("Conv", "data w", "c", kernel=1),
        op("AveragePool", "c", "c", global_pooling=1),
        op("Flatten", "c", "c"),
        op("Softmax", "c", "prob"),
    )
    np.save(tmp_path / "x.npy", X)
    return write_model(tmp_path / "net", net(*operators), {"w": np.eye(3, dtype=np.float32)[..., None, None]})


def assert_scores(array):
    np.testing.assert_allclose(array, SCORES, rtol=1e-5)


def test_run_learns_the_shape_from_its_input(togi_command, folder):
    togi_command("run", folder, "--input", "x.npy", "-o", "y.npy")
    assert_scores(np.load("y.npy"))


def test_the_current_folder_goes_by_its_name(togi_command, folder, monkeypatch):
    monkeypatch.chdir(folder)
    togi_command("compile", ".", *SHAPES)
    assert_scores(togi.load("net.togi")(X))


def test_commands_with_shapes(togi_command, folder):
    togi_command("compile", folder, *SHAPES, "-o", "net.togi")
    assert_scores(togi.load("net.togi")(X))
    assert json.loads(togi_command("inspect", folder, *SHAPES, "--json").out)["outputs"][0]["shape"] == [1, 3]
    assert (
        json.loads(togi_command("bench", folder, *SHAPES, "--seconds", 0.05, "--json").out)["model"] == "net"
    )
    assert json.loads(togi_command("verify", folder, *SHAPES, "--json").out)["passed"]
    togi_command("export", folder, *SHAPES, "--format", "lib", "-o", "library")
    assert "net_run" in (folder.parent / "library" / "net.h").read_text()


def test_classify_with_value_info(togi_command, folder):
    Image.new("RGB", (9, 9), (0, 255, 0)).save("green.png")
    assert "--shapes data=" in togi_command("classify", folder, "green.png", status=2).err
    (folder / "value_info.json").write_text('{"data": [1, [1, 3, 4, 4]]}')
    (folder.parent / "labels.txt").write_text("first\nsecond\nthird\n")
    out = togi_command("classify", folder, "green.png", "--labels", "labels.txt").out
    assert out.index("second") < out.index("first")


@pytest.mark.parametrize(
    "command", [["bench"], ["compile", "-o", "a.togi"], ["export", "--format", "lib", "-o", "a"], ["verify"]]
)
def test_commands_ask_for_the_shape(togi_command, folder, command):
    assert "--shapes" in togi_command(command[0], folder, *command[1:], status=2).err


def test_a_peer_cannot_check_it(togi_command, folder):
    result = togi_command("verify", folder, *SHAPES, "--against", "onnxruntime", status=2)
    assert "--against evaluator" in result.err


@pytest.mark.parametrize(("flags", "extents"), [((), [0, 0, 0, 0]), (SHAPES, [1, 3, 4, 4])])
def test_convert_and_split(togi_command, folder, flags, extents):
    togi_command("convert", folder, *flags, "-o", "net.onnx")
    togi_command("split", folder, *flags, "--init", "init.onnx", "--predict", "predict.onnx")
    for name in ("net.onnx", "predict.onnx"):
        onnx.checker.check_model(name, full_check=True)
        assert [n.dim_value for n in onnx.load(name).graph.input[0].type.tensor_type.shape.dim] == extents
        assert_scores(run_onnxruntime(name, {"data": X})["prob"])


def test_convert_asks_for_a_shape_that_no_operator_implies(togi_command, tmp_path):
    folder = write_model(tmp_path / "net", net(op("Relu")))
    assert "--shapes" in togi_command("convert", folder, "-o", "net.onnx", status=2).err


def test_shapes_fix_the_inputs_of_an_onnx_file_too(togi_command, folder):
    togi_command("convert", folder, "-o", "free.onnx")
    togi_command("convert", "free.onnx", *SHAPES, "-o", "fixed.onnx")
    assert [n.dim_value for n in onnx.load("fixed.onnx").graph.input[0].type.tensor_type.shape.dim] == [
        1,
        3,
        4,
        4,
    ]
    assert (
        "no input named" in togi_command("convert", folder, "--shapes", "x=1", "-o", "a.onnx", status=2).err
    )


def test_no_net_is_overwritten(togi_command, folder):
    assert "reads" in togi_command("convert", folder, "-o", folder / "init_net.pb", status=2).err
