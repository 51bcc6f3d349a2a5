"""ONNX Runtime and OpenVINO as delegates, on the CPU."""

import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from support.delegates import Picky, devices_of, reasons_of
from support.files import shared_file
from support.graphs import model_of, node, noise
from support.peers import relative_error
from support.real_models import comparable_onnx
from support.small_models import scaling
from support.tflite_graphs import running_sum

import togi
from togi.compat import onnxruntime as ort_drop_in
from togi.compat import tflite as tflite_drop_in
from togi.delegates import DelegateError, onnxruntime
from togi.seeded import seeded_inputs

PEERS = ["onnxruntime", "openvino"]
slow = pytest.mark.slow


@pytest.mark.parametrize(
    "name",
    [
        "onnx/mnist_cntk.onnx",
        pytest.param("onnx/mobilenet_v2_224_fp32.onnx", marks=slow),
        pytest.param("tflite/mobilenet_v3_small_224_fp32.tflite", marks=slow),
    ],
)
def test_a_float_model_runs_whole_on_each_peer(name):
    cpu = togi.compile(path := shared_file(name))
    expected = cpu.run(feeds := seeded_inputs(cpu.inputs))
    for peer in PEERS:
        model = togi.compile(path, delegates=peer, strict=True)
        assert (model.inputs, model.outputs) == (cpu.inputs, cpu.outputs)
        assert all(relative_error(x, expected[key]) < 1e-4 for key, x in model.run(feeds).items())
        assert {(each.device, each.subgraph) for each in model.placements} == {(peer, 1)}


@slow
def test_an_int8_mobilenet_runs_whole_on_each_peer():
    """Their rounding differs by a step here and there, and that grows from layer to layer."""
    picture = Image.open(shared_file("data/parrot.jpg")).convert("RGB").resize((224, 224))
    cpu = togi.compile(path := shared_file("tflite/mobilenet_v1_224_int8.tflite"))
    pixels = (np.asarray(picture, np.int32)[None] + np.iinfo(dtype := cpu.inputs[0].dtype).min).astype(dtype)
    expected = cpu(pixels).astype(int)
    for peer in PEERS:
        model = togi.compile(path, delegates=peer, strict=True)
        scores = model(pixels)
        assert scores.argmax() == expected.argmax() and abs(scores - expected).max() <= 4
        assert {*devices_of(model).values()} == {peer}


def test_a_real_model_split_across_both_peers_and_the_cpu():
    class OnlyConv(onnxruntime.OnnxRuntimeDelegate):
        def refusal(self, node):
            return super().refusal(node) if node.op_type == "Conv" else "no"

    second = togi.create_delegate("openvino")
    second.refusal = lambda node: "no" if node.op_type == "MaxPool" else None
    second.transfer_cost = 0
    cpu = togi.compile(proto := comparable_onnx("mnist_cntk"))
    model, x = togi.compile(proto, delegates=[OnlyConv(), second], strict=True), noise(1, 1, 28, 28)
    assert relative_error(model(x), cpu(x)) < 1e-5
    assert {*devices_of(model).values()} == {"onnxruntime", "openvino", "cpu"}


@pytest.mark.parametrize("peer", PEERS)
def test_what_a_peer_lacks_stays_on_the_cpu(peer):
    x = noise(4).astype(np.float64)
    model = togi.compile(model_of([node("Erf", "x")], {"x": x}, dtype=x.dtype), delegates=peer, strict=True)
    assert reasons_of(model)["y"].startswith(f"{peer}: ")


@pytest.mark.parametrize("padding", ["SAME_UPPER", "SAME_LOWER"])
def test_onnx_runtime_gets_explicit_pads_for_a_dilated_convolution(padding):
    feeds = {"x": noise(1, 2, 9, 9)}
    conv = node("Conv", "x w", auto_pad=padding, dilations=[3, 2], kernel_shape=[2, 3])
    proto = model_of([conv], feeds, {"w": noise(2, 2, 2, 3)})
    model, oracle = (togi.compile(proto, delegates=each, strict=True) for each in ("onnxruntime", Picky()))
    assert relative_error(model.run(feeds)["y"], oracle.run(feeds)["y"]) < 1e-5
    assert devices_of(model) == {"y": "onnxruntime"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("onnxruntime:provider=Abacus", "no provider 'Abacus'. It has: CPU"),
        ("onnxruntime:provider=Azure", "no provider"),
        ("onnxruntime:device=GPU", "no option 'device'"),
        ("openvino:device=TPU", "no device 'TPU' here. It has: CPU"),
        ("openvino:colour=red", "no setting 'colour'"),
        ("vitisai", "VitisAIExecutionProvider. Install AMD's Ryzen AI Software"),
        ("hexagon", "pip install onnxruntime-qnn"),
        ("nnapi", "--use_nnapi"),
    ],
)
def test_what_is_absent_or_wrong_is_named(text, message):
    with pytest.raises(DelegateError, match=message):
        togi.compile(scaling(), delegates=text)


def test_a_vendors_name_selects_its_provider_and_passes_on_its_options(monkeypatch, caplog):
    """The provider is only claimed to be there, so the session starts without it. That must not go unseen."""
    asked, open_session = [], onnxruntime._session

    def on_the_cpu(model, settings, provider, options):
        asked.append((provider, options))
        return open_session(model, settings, "CPUExecutionProvider", {})

    monkeypatch.setattr(onnxruntime, "_providers", lambda: ["QNN", "CPU"])
    monkeypatch.setattr(onnxruntime, "_session", on_the_cpu)
    togi.compile(scaling(), delegates="hexagon:vtcm_mb=8")
    assert asked[-1] == ("QNNExecutionProvider", {"backend_type": "htp", "vtcm_mb": "8"})
    assert "cannot start QNNExecutionProvider" in caplog.text


def test_the_drop_in_session_maps_providers_onto_delegates():
    providers, x = ["OpenVINOExecutionProvider", "CPUExecutionProvider"], noise(2, 3)
    session = ort_drop_in.InferenceSession(
        scaling(), providers=providers, provider_options=[{"device_type": "CPU"}, {}]
    )
    assert session.get_providers() == providers and devices_of(session._model) == {"y": "openvino"}
    np.testing.assert_array_equal(session.run(None, {"x": x})[0], 2 * x)
    session.set_providers(providers[1:])
    assert session.get_providers() == providers[1:]


def test_the_drop_in_interpreter_takes_togis_delegates():
    delegate = Picky()
    interpreter = tflite_drop_in.Interpreter(
        model_content=running_sum().content(), experimental_delegates=[delegate]
    )
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], np.ones(3, np.float32))
    for _ in range(2):
        interpreter.invoke()
    assert interpreter.get_tensor(interpreter.get_output_details()[0]["index"])[0] == 3 and delegate.runs == 2


def test_a_signal_is_handled_after_openvino_delegates_die_out_of_order():
    script = """
import gc, signal, togi
delegates = [togi.create_delegate("openvino") for _ in range(3)]
while delegates:
    del delegates[0]
    gc.collect()
signal.signal(signal.SIGTERM, lambda *_: print("handled"))
signal.raise_signal(signal.SIGTERM)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout) == (0, "handled\n")
