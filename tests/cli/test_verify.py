import importlib.util
import json

import numpy as np
import pytest
from onnx import numpy_helper
from support.files import shared_file
from support.graphs import model_of, node, noise
from support.small_models import saved, scaling

import togi.compiler
from togi.verify import oracles

X = noise(1, 3, 8, 8)


def float_network():
    nodes = [
        node("Conv", "x w1", "first", pads=[1] * 4),
        node("Relu", "first", "rectified"),
        node("Add", "rectified shift", "shifted", name="victim"),
        node("Conv", "shifted w2", "second"),
        node("Softmax", "second", axis=1),
    ]
    constants = {"w1": noise(8, 3, 3, 3) / 5, "shift": noise(8, 1, 1), "w2": noise(4, 8, 1, 1) / 3}
    return model_of(nodes, {"x": X}, constants)


def quantized_network():
    """The last layer multiplies by 8, and so turns one step before it into eight."""
    nodes = [
        node("QuantizeLinear", "x scale zero", "xq"),
        node("DequantizeLinear", "xq scale zero", "xd"),
        node("DequantizeLinear", "shift scale zero", "shiftd"),
        node("Add", "xd shiftd", "sum", name="victim"),
        node("QuantizeLinear", "sum scale zero", "shifted"),
        node("DequantizeLinear", "shifted scale zero", "shiftedd"),
        node("DequantizeLinear", "w one zero", "wd"),
        node("Conv", "shiftedd wd", "product"),
        node("QuantizeLinear", "product scale zero"),
    ]
    constants = {
        "scale": np.float32(0.5),
        "one": np.float32(1),
        "zero": np.int8(0),
        "shift": np.full((3, 1, 1), 3, np.int8),
        "w": 8 * np.eye(3, dtype=np.int8).reshape(3, 3, 1, 1),
    }
    return model_of(nodes, {"x": X}, constants, dtype=np.int8)


@pytest.fixture(autouse=True)
def files(tmp_path):
    saved(float_network(), tmp_path / "float.onnx")
    saved(quantized_network(), tmp_path / "int8.onnx")


@pytest.fixture
def verify(togi_command):
    return lambda *arguments, status=0: json.loads(
        togi_command("verify", *arguments, "--threads", 1, "--json", status=status).out
    )


@pytest.fixture
def plant_fault(monkeypatch):
    """Makes the compiler subtract where the node 'victim' adds."""
    compile_model = togi.compiler.compile_model

    def plant(only_when_fused=False):
        def faulty(model, *arguments, **options):
            outputs = [value.name for value in model.graph.outputs]
            if not (only_when_fused and "shifted" in outputs):
                model.graph.node("victim").op_type = "Sub"
            return compile_model(model, *arguments, **options)

        monkeypatch.setattr(togi.compiler, "compile_model", faulty)

    return plant


@pytest.fixture
def oracle_that_rounds_up(monkeypatch):
    """As another rounding rule would: one step more in 'shifted', and all that follows from it."""
    evaluator = oracles.evaluator

    def skewed(*arguments):
        def run(inputs, wanted):
            values = evaluator(*arguments)(inputs, wanted)
            return values | {"shifted": values["shifted"] + 1, "y": values["y"] + 8}

        return run

    monkeypatch.setattr(oracles, "evaluator", skewed)


@pytest.mark.parametrize("against", ["evaluator", "onnxruntime", "openvino"])
def test_a_float_model_agrees(verify, against):
    report = verify("float.onnx", "--against", against)
    assert (report["passed"], report["verdict"], report["first_departure"]) == (True, "agrees", None)
    assert report["outputs"]["y"]["relative_l2"] < 1e-5
    assert [f["layer"]["name"] for f in report["layers"]] == ["first", "rectified", "shifted", "second", "y"]


@pytest.mark.parametrize("against", ["evaluator", "onnxruntime"])
def test_a_quantised_group_is_one_layer(verify, against):
    layers = [finding["layer"] for finding in verify("int8.onnx", "--against", against)["layers"]]
    assert [(layer["name"], layer["operators"]) for layer in layers] == [
        ("xq", ["QuantizeLinear"]),
        ("shifted", ["Add"]),
        ("y", ["Conv"]),
    ]


@pytest.mark.parametrize("against", ["evaluator", "onnxruntime"])
@pytest.mark.parametrize("model", ["float.onnx", "int8.onnx"])
def test_a_fault_is_blamed_on_its_layer_alone(verify, plant_fault, model, against):
    plant_fault()
    report = verify(model, "--against", against, status=1)
    assert (report["verdict"], report["outputs"]["y"]["agrees"]) == ("layer departs", False)
    assert report["first_departure"]["layer"]["nodes"] == ["victim"]
    assert [f["layer"]["name"] for f in report["layers"] if not f["deviation"]["agrees"]] == ["shifted"]


@pytest.mark.parametrize(("model", "first_to_show"), [("float.onnx", "second"), ("int8.onnx", "y")])
def test_a_fault_that_needs_fusion_is_found_by_bisection(verify, plant_fault, model, first_to_show):
    plant_fault(only_when_fused=True)
    report = verify(model, status=1)
    assert (report["verdict"], report["first_departure"]["layer"]["name"]) == ("chain departs", first_to_show)


def test_drift_is_not_a_mismatch(verify, oracle_that_rounds_up):
    report = verify("int8.onnx")
    assert (report["verdict"], report["outputs"]["y"]["steps"]) == ("drifts", 8)
    assert [finding["deviation"]["steps"] for finding in report["layers"]] == [0, 1, 0]


def test_the_text_names_the_layer(togi_command, plant_fault):
    plant_fault()
    lines = togi_command("verify", "float.onnx", "--layers", status=1).out.splitlines()
    assert lines[-1].startswith(
        "Mismatch: the first layer that departs from the evaluator is 'shifted' (Add)"
    )
    assert lines[1].split()[-2:] == ["Conv", "first"]


def test_given_inputs_settle_free_dimensions(verify, tmp_path):
    saved(scaling(shape=("rows", "columns")), tmp_path / "free.onnx", external=True)
    np.savez(tmp_path / "in.npz", x=noise(5, 3))
    assert verify("free.onnx", "--input", "in.npz", "--against", "onnxruntime")["verdict"] == "agrees"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("absent.onnx", "absent.onnx"),
        ("float.onnx --against litert", "Use --against onnxruntime or openvino"),
        ("float.onnx --against tvm", "--against"),
        ("float.onnx --input wrong.npz", "must have the shape"),
        ("float.onnx --input absent.npz", "cannot be read"),
    ],
)
def test_a_mistake_is_explained(togi_command, tmp_path, arguments, cause):
    np.savez(tmp_path / "wrong.npz", x=noise(2))
    assert cause in togi_command("verify", *arguments.split(), status=2).err


def test_a_compiled_file_is_refused(togi_command):
    togi_command("compile", "float.onnx")
    assert "keeps no graph" in togi_command("verify", "float.togi", status=2).err


def test_a_missing_peer_says_how_to_install_it(togi_command, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    assert "togi[peers]" in togi_command("verify", "float.onnx", "--against", "onnxruntime", status=2).err


@pytest.mark.parametrize(
    ("model", "against", "layers"),
    [
        ("tflite/hello_world_fp32.tflite", "litert", 3),
        ("tflite/hello_world_int8.tflite", "litert", 3),
        pytest.param("tflite/mlperf_tiny_resnet8_fp32.tflite", "litert", 16, marks=pytest.mark.slow),
        pytest.param("tflite/mlperf_tiny_resnet8_int8.tflite", "litert", 16, marks=pytest.mark.slow),
        pytest.param("onnx/mobilenet_v2_224_qdq_int8.onnx", "onnxruntime", 68, marks=pytest.mark.slow),
    ],
)
def test_real_models_agree_with_their_runtimes_in_every_layer(verify, model, against, layers):
    report = verify(shared_file(model), "--against", against)
    assert (report["passed"], len(report["layers"])) == (True, layers)


@pytest.mark.slow
def test_the_layers_of_a_float16_model_are_compared(verify):
    report = verify(shared_file("onnx/squeezenet11_fp16.onnx"))
    assert report["passed"]
    assert len(report["layers"]) > 30


@pytest.mark.slow
@pytest.mark.parametrize("against", ["evaluator", "litert"])
def test_reference_rounding_reaches_the_model_the_probes_and_the_evaluator(verify, against):
    report = verify(
        shared_file("tflite/mlperf_tiny_kws_int8.tflite"), "--against", against, "--rounding", "reference"
    )
    deviations = [*report["outputs"].values(), *(finding["deviation"] for finding in report["layers"])]
    assert {found["steps"] for found in deviations} == {0}


def test_onnxruntime_leaves_float_weights_between_quantised_layers_alone(verify, tmp_path):
    mixed = quantized_network()
    mixed.graph.node.remove(next(n for n in mixed.graph.node if n.output == ["wd"]))
    weights = 20 * noise(3, 3, 1, 1)
    weights[0, 0] = 2000  # in 8 bits, it would leave the others no precision
    mixed.graph.initializer.append(numpy_helper.from_array(weights, "wd"))
    assert verify(saved(mixed, tmp_path / "mixed.onnx"), "--against", "onnxruntime")["verdict"] == "agrees"
