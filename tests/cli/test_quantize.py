import json
import shutil

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from PIL import Image
from support.files import shared_file
from support.graphs import floats, model_of, node, noise
from support.peers import relative_error, run_onnxruntime
from support.small_models import saved

import togi
from togi.cli.picture_files import read_picture
from togi.cli.pictures import picture_as_input

SAMPLES = [noise(1, 3, 8, 8, seed=seed) for seed in range(4)]


def network(opset=19, **changes):
    nodes = [
        node("Conv", "x w1", "a", pads=[1] * 4, name="first"),
        node("BatchNormalization", "a gain shift shift gain", "b"),
        node("Relu", "b", "c"),
        node("Conv", "c w2 shift", "d", name="second"),
        node("Add", "c d", "e", name="residual"),
        node("MaxPool", "e", "f", kernel_shape=[2, 2], strides=[2, 2]),
        node("Flatten", "f", "g"),
        node("Gemm", "g w3 bias", name="third"),
    ]
    constants = {
        "w1": noise(8, 3, 3, 3) / 5,
        "gain": 1 + noise(8) ** 2,
        "shift": noise(8, seed=1) / 4,
        "w2": noise(8, 8, 1, 1) / 3,
        "w3": noise(128, 10) / 10,
        "bias": noise(10),
    }
    return model_of(nodes, {"x": SAMPLES[0]}, constants | changes, opset=opset)


@pytest.fixture(autouse=True)
def files(tmp_path):
    saved(network(), tmp_path / "net.onnx")
    (tmp_path / "samples").mkdir()
    for number, sample in enumerate(SAMPLES):
        np.savez(tmp_path / "samples" / f"{number}.npz", x=sample)


@pytest.fixture
def quantize(togi_command):
    """Gives the report and the model, which has passed ONNX's checker."""

    def run(model, *options, calibration="samples"):
        arguments = [model, "--calibration", calibration, "-o", "out.onnx", "--threads", 1, "--json"]
        report = json.loads(togi_command("quantize", *arguments, *options).out)
        onnx.checker.check_model("out.onnx", full_check=True)
        return report, onnx.load("out.onnx")

    return run


def error_in_onnxruntime(quantized, original):
    actual, expected = ([run_onnxruntime(m, {"x": x})["y"] for x in SAMPLES] for m in (quantized, original))
    return relative_error(actual, expected)


def constants_of(model):
    return {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}


@pytest.mark.parametrize("opset", [7, 9, 19])
def test_onnxruntime_finds_the_error_that_is_reported(quantize, tmp_path, opset):
    report, model = quantize(saved(network(opset), tmp_path / "net.onnx"))
    assert [layer["name"] for layer in report["layers"]] == ["first", "second", "residual", "third"]
    assert all(0 < layer["own_error"] < 0.02 for layer in report["layers"])
    assert report["output_errors"]["y"] == report["layers"][-1]["accumulated_error"] < 0.03
    assert report["output_errors"]["y"] == pytest.approx(error_in_onnxruntime(model, network()), rel=0.1)


def test_the_file_is_plain_qdq(quantize):
    _, model = quantize("net.onnx")
    assert [value.name for value in (*model.graph.input, *model.graph.output)] == ["x", "y"]
    operators = [n.op_type for n in model.graph.node if not n.op_type.endswith("Linear")]
    assert operators == ["Conv", "Conv", "Add", "MaxPool", "Flatten", "Gemm"]
    constants = constants_of(model)
    assert constants["third_weights_quantized"].dtype == np.int8
    assert constants["third_bias_quantized"].dtype == np.int32
    assert constants["third_weights_scale"].shape == (10,)
    assert constants["c_zero_point"] == -128  # the Relu
    assert constants["e_scale"] == constants["f_scale"] == constants["g_scale"]


def test_dead_channels_and_dead_layers_give_right_results(quantize, tmp_path):
    weights = noise(8, 8, 1, 1)
    weights[:3] = 0
    original = network(w1=np.zeros((8, 3, 3, 3), np.float32), gain=floats([0.25] * 8), w2=weights)
    _, model = quantize(saved(original, tmp_path / "net.onnx"))
    assert error_in_onnxruntime(model, original) < 0.03


def test_a_percentile_ignores_an_outlier(quantize, tmp_path):
    spiked = SAMPLES[0].copy()
    spiked[0, 0, 0, 0] = 300
    np.savez(tmp_path / "samples" / "spiked.npz", x=spiked)
    (_, wide), (_, narrow) = quantize("net.onnx"), quantize("net.onnx", "--percentile", 99.5)
    assert constants_of(wide)["x_scale"] > 1
    assert constants_of(narrow)["x_scale"] == pytest.approx(2 * 2.58 / 255, rel=0.15)


def test_the_most_sensitive_layer_is_the_one_kept_in_float(quantize, tmp_path):
    """A huge weight on an input that is always 0 leaves no precision for the others."""
    gain, shift, weights = floats([0] + [1] * 7), floats([0] * 8), noise(8, 8, 1, 1) / 3
    weights[:, 0] = 100
    original = network(gain=gain, shift=shift, w2=weights)
    _, whole = quantize(saved(original, tmp_path / "net.onnx"))
    report, mixed = quantize("net.onnx", "--keep-float", 1)
    assert report["kept_in_float"] == ["second"]
    assert report["layers"][1]["accumulated_error"] is None
    assert constants_of(mixed)["w2"].dtype == np.float32
    assert error_in_onnxruntime(mixed, original) < error_in_onnxruntime(whole, original) / 4


def test_pictures_are_normalised_as_classify_does(togi_command, tmp_path):
    (tmp_path / "photos" / "cats").mkdir(parents=True)
    Image.new("RGB", (20, 9), (200, 0, 0)).save(tmp_path / "photos" / "cats" / "red.PNG")
    (tmp_path / "photos" / "labels.txt").write_text("cat")
    (tmp_path / "photos" / "._red.png").write_text("a resource fork")
    arguments = "net.onnx --calibration photos -o out.onnx --mean 100 --std 50"
    result = togi_command("quantize", *arguments.split())
    assert constants_of(onnx.load("out.onnx"))["x_scale"] == pytest.approx(4 / 255)
    assert "calibrated on 1 sample(s)" in result.out
    assert "Calibrating: sample 1 of 1" in result.err


def test_samples_may_differ_in_a_free_dimension(quantize, tmp_path):
    original = network()
    original.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    np.save(tmp_path / "samples" / "pair.npy", noise(2, 3, 8, 8))
    _, model = quantize(saved(original, tmp_path / "net.onnx", external=True))
    assert run_onnxruntime(model, {"x": noise(5, 3, 8, 8)})["y"].shape == (5, 10)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("net.onnx --calibration empty", "holds no pictures"),
        ("net.onnx --calibration absent", "is not a folder"),
        ("net.onnx -o ./net.onnx", "a file that the command reads"),
        ("net.onnx -o absent/out.onnx", "folder does not exist"),
        ("net.onnx --percentile 0.99", "above 50"),
        ("net.onnx --percentile nan", "above 50"),
        ("net.onnx --method minmax --percentile 99", "goes with"),
        ("net.onnx --mean 0", "go together"),
        ("net.onnx --keep-float 3", "leaves nothing"),
        ("weightless.onnx", "nothing to quantise"),
    ],
)
def test_a_mistake_is_explained_and_nothing_is_written(togi_command, tmp_path, arguments, cause):
    (tmp_path / "empty").mkdir()
    saved(model_of([node("Relu", "x")], {"x": SAMPLES[0]}), tmp_path / "weightless.onnx")
    defaults = ["--calibration", "samples", "-o", "out.onnx"]
    assert cause in togi_command("quantize", *defaults, *arguments.split(), status=2).err
    assert not (tmp_path / "out.onnx").exists()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("bad.npz", b"junk", "not a .npy or .npz"),
        ("bad.jpg", b"junk", "not a picture"),
        ("bad.npz", {"x": noise(3, 8, 8)}, "must have the shape"),
        ("bad.npz", {"image": SAMPLES[0]}, "no input named 'image'"),
        ("bad.npz", {"x": SAMPLES[0].astype(np.float64)}, "must be float32"),
        ("bad.npz", {"x": SAMPLES[0] * np.nan}, "'x' holds NaN"),
        ("bad.npz", {"x": np.full_like(SAMPLES[0], 3e38)}, "'c' holds NaN or infinity"),
    ],
)
def test_a_bad_sample_is_named(togi_command, tmp_path, name, content, cause):
    path = tmp_path / "samples" / name
    path.write_bytes(content) if isinstance(content, bytes) else np.savez(path, **content)
    message = togi_command("quantize", "net.onnx", "--calibration", "samples", "-o", "out.onnx", status=2).err
    assert name in message.splitlines()[-1] and cause in message


@pytest.mark.parametrize(
    "model", ["onnx/shufflenet_v2_qoperator_int8.onnx", "tflite/hello_world_int8.tflite"]
)
def test_a_quantised_model_is_refused(togi_command, model):
    arguments = [shared_file(model), "--calibration", "samples", "-o", "out.onnx"]
    assert "already quantised" in togi_command("quantize", *arguments, status=2).err


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        "onnx/mobilenet_v2_224_fp32.onnx",
        "tflite/mobilenet_v1_224_fp32.tflite",
        "tflite/mobilenet_v3_small_224_fp32.tflite",
    ],
)
def test_a_mobilenet_still_recognises_a_photo_that_it_was_not_calibrated_on(quantize, tmp_path, model):
    shutil.copytree(shared_file("data"), tmp_path / "photos", ignore=shutil.ignore_patterns("parrot.jpg"))
    _, quantized = quantize(shared_file(model), calibration="photos")
    original = togi.compile(shared_file(model), threads=1)
    [spec] = original.inputs
    feeds = {spec.name: picture_as_input(read_picture(shared_file("data/parrot.jpg")), spec, None).copy()}
    [(name, expected)] = original.run(feeds).items()
    for outputs in (run_onnxruntime(quantized, feeds), togi.compile(quantized, threads=1).run(feeds)):
        assert outputs[name].argmax() == expected.argmax()
