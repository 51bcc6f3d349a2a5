import os
import subprocess
import sys

import numpy as np
import onnx
import pytest
from support.files import absent, shared_file

from togi.bench.engines import LITERT, ONNX_RUNTIME, OPENVINO, PEERS, Workload
from togi.bench.race import race
from togi.seeded import seeded_inputs
from togi.specs import TensorSpec


@pytest.fixture(autouse=True)
def peers_are_installed():
    if not all(peer.installed for peer in PEERS):
        absent("the peers are not installed")


def workload(path, name, shape):
    inputs = seeded_inputs([TensorSpec(name, shape, np.dtype(np.float32))])
    return Workload(path, inputs, threads=1)


def assert_openvino_agrees_with(reader, work, other):
    result = race(work, rounds=1, seconds=0, challenger=reader, peers=[OPENVINO, other])
    assert result.left_out.keys() == {other.name}
    assert "TFLite files" in result.left_out[other.name]
    assert result.peers[0].difference.relative_l2 < 1e-4  # bfloat16 would be a hundred times further


def test_peers_agree_on_an_onnx_file_with_a_free_dimension(tmp_path):
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        net (float[batch, 64, 64] x) => (float[batch, 64, 64] y) { y = MatMul(x, x) }""")
    onnx.save(model, tmp_path / "net.onnx")
    assert_openvino_agrees_with(ONNX_RUNTIME, workload(tmp_path / "net.onnx", "x", (2, 64, 64)), other=LITERT)


def test_peers_agree_on_a_tflite_file_with_a_free_dimension():
    work = workload(shared_file("tflite/mlperf_tiny_resnet8_fp32.tflite"), "input_1", (2, 32, 32, 3))
    assert_openvino_agrees_with(LITERT, work, other=ONNX_RUNTIME)


def test_litert_keeps_its_inputs_between_inferences():
    session = LITERT.load(
        workload(shared_file("tflite/blazeface_front_fp16.tflite"), "input", (1, 128, 128, 3))
    )
    session.infer()
    first = session.outputs()
    session.infer()
    np.testing.assert_equal(session.outputs(), first)


def test_openvino_does_not_import_its_telemetry():
    program = """if True:
        import pathlib, sys
        import numpy as np
        from togi.bench.engines import OPENVINO, Workload
        inputs = {"Input3": np.zeros((1, 1, 28, 28), np.float32)}
        OPENVINO.load(Workload(pathlib.Path(sys.argv[1]), inputs, threads=1)).infer()
        print([name for name, module in sys.modules.items() if module and "telemetry" in name])
    """
    command = [sys.executable, "-c", program, shared_file("onnx/mnist_cntk.onnx")]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    assert subprocess.check_output(command, env=environment, text=True) == "[]\n"
