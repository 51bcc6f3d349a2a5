import onnx
import pytest
from numpy.testing import assert_array_equal
from support.files import shared_file
from support.graphs import model_of, node, noise
from support.peers import relative_error, run_litert, run_onnxruntime
from support.small_models import saved, scaling
from support.texts import operators
from support.tflite_files import Input, one_operator, pack

import togi

FEEDS = {"x": noise(20, 30)}
WEIGHTS = {"a": noise(20, 30, seed=1), "b": noise(20, 30, seed=2)}
EXPECTED = FEEDS["x"] + WEIGHTS["a"] * WEIGHTS["b"]


@pytest.fixture
def net(tmp_path):
    """Its output declares no shape, which the checker wants."""
    nodes = [node("Mul", "a b", "c"), node("Add", "x c")]
    return saved(model_of(nodes, FEEDS, WEIGHTS), tmp_path / "net.onnx", external=True)


def checked(path):
    onnx.checker.check_model(path, full_check=True)
    return onnx.load(path)


@pytest.mark.parametrize(("flags", "expected"), [([], ["Mul", "Add"]), (["--optimize"], ["Add"])])
def test_convert(togi_command, net, flags, expected):
    assert (
        f"Wrote out.onnx: {len(expected)} node" in togi_command("convert", net, "-o", "out.onnx", *flags).out
    )
    net.with_name("weights.bin").unlink()
    assert operators(checked("out.onnx")) == expected
    assert_array_equal(run_onnxruntime("out.onnx", FEEDS)["y"], EXPECTED)


@pytest.mark.parametrize("flags", [[], ["--optimize"]])
def test_convert_tflite(togi_command, flags):
    path = shared_file("tflite/mlperf_tiny_resnet8_fp32.tflite")
    togi_command("convert", path, "-o", "out.onnx", *flags)
    feeds = {checked("out.onnx").graph.input[0].name: noise(1, 32, 32, 3)}
    actual = run_onnxruntime("out.onnx", feeds)
    for name, expected in run_litert(path, feeds).items():
        assert relative_error(actual[name], expected) < 1e-5


def test_operators_with_no_standard_form_are_named(togi_command, net):
    assert "standard form" not in togi_command("convert", net, "-o", "out.onnx").err
    model = one_operator("CUSTOM", [Input((2,))])
    model.operatorCodes[0].customCode, model.subgraphs[0].tensors[1].shape = "Sharpen", [2]
    net.with_suffix(".tflite").write_bytes(pack(model))
    assert "tflite.Sharpen" in togi_command("convert", net.with_suffix(".tflite"), "-o", "out.onnx").err
    assert operators(checked("out.onnx")) == ["Sharpen"]


def test_weights_too_large_for_one_file_go_beside_it(togi_command, net, monkeypatch):
    monkeypatch.setattr("togi.interchange.writing._MOST_EMBEDDED_BYTES", 1000)
    togi_command("convert", net, "-o", "out.onnx")
    assert net.with_name("out.onnx").stat().st_size < 1000 < net.with_name("out.onnx.data").stat().st_size
    assert operators(checked("out.onnx")) == ["Mul", "Add"]
    assert_array_equal(run_onnxruntime("out.onnx", FEEDS)["y"], EXPECTED)


def test_split(togi_command, net):
    togi_command("split", net, "--init", "a.onnx", "--predict", "b.onnx")
    init, predict = checked("a.onnx"), checked("b.onnx")
    assert (operators(init), operators(predict)) == (["Mul"], ["Add"])
    assert_array_equal(run_onnxruntime(predict, FEEDS | run_onnxruntime(init, {}))["y"], EXPECTED)


def test_a_half_that_cannot_be_written_leaves_the_other_file_alone(togi_command, net, tmp_path):
    (tmp_path / "a.onnx").write_text("old")
    (tmp_path / "b.onnx").symlink_to(tmp_path / "absent" / "b.onnx")
    result = togi_command("split", net, "--init", "a.onnx", "--predict", "b.onnx", status=2)
    assert "'b.onnx' cannot be written" in result.err
    assert (tmp_path / "a.onnx").read_text() == "old"
    assert not list(tmp_path.glob(".togi-*"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("convert net.onnx -o net.onnx", "a file that the command reads"),
        ("convert net.onnx -o weights.bin", "a file that the command reads"),
        ("convert absent.onnx -o a.onnx", "does not exist"),
        ("split net.onnx --init a.onnx --predict ./a.onnx", "Name two files"),
        ("split net.onnx --init a.onnx --predict absent/b.onnx", "its folder does not exist"),
    ],
)
def test_mistakes(togi_command, net, arguments, message):
    assert message in togi_command(*arguments.split(), status=2).err
    assert not net.with_name("a.onnx").exists()


def test_a_compiled_file_has_no_graph(togi_command):
    model = togi.compile(scaling())
    model.save("net.togi")
    assert "keeps no graph" in togi_command("convert", "net.togi", "-o", "a.onnx", status=2).err
