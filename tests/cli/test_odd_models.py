"""Models that `togi.compile` takes in its stride, through the commands that read a graph by themselves."""

import json

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import numpy_helper
from support.graphs import noise
from support.peers import relative_error

import togi

X, WEIGHTS = noise(2, 4), noise(4, 4)
DRAWING = """g (float[2, 4] x) => (float[2, 4] y) {
    product = MatMul(x, w)
    drawn = RandomUniform<shape = [2, 4], seed = 1.0>()
    y = Add(product, drawn)
}"""
# Every input of the Loop is a constant, and its result is none.
CAPTURING = """g (float[2, 4] x) => (float[2, 4] y)
<int64 turns = {2}, bool go = {1}, float[2, 4] start = {0, 0, 0, 0, 0, 0, 0, 0}> {
    product = MatMul(x, w)
    total = Loop(turns, go, start) <body = b (int64 i, bool c, float[2, 4] s) => (bool d, float[2, 4] t) {
        d = Identity(c)
        t = Add(s, product)
    }>
    y = Add(total, x)
}"""
UNRANKED = "g (float[] x) => (float[] y) { y = MatMul(x, w) }"
QUANTIZE = ["quantize", "net.onnx", "--calibration", "samples", "-o", "out.onnx"]


@pytest.fixture
def write(togi_command, tmp_path):
    (tmp_path / "samples").mkdir()
    np.savez("samples/0.npz", x=X)

    def write(graph):
        model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 18]> {graph}')
        model.graph.initializer.append(numpy_helper.from_array(WEIGHTS, "w"))
        onnx.save(model, "net.onnx")

    return write


def test_a_model_that_draws_is_timed(togi_command, write):
    write(DRAWING)
    togi_command("compile", "net.onnx")
    for model in "net.onnx", "net.togi":
        report = json.loads(togi_command("bench", model, "--seconds", 0, "--json").out)
        assert report["race"]["latency"]["seconds"] > 0


def test_verify_says_why_it_cannot_check_a_model_that_draws(togi_command, write):
    write(DRAWING)
    assert "draws random numbers" in togi_command("verify", "net.onnx", status=2).err


@pytest.mark.parametrize(
    ("graph", "flags"),
    [(DRAWING, []), (CAPTURING, []), (UNRANKED, ["--shapes", "x=2x4"])],
    ids=["drawing", "capturing", "unranked"],
)
def test_it_is_quantised(togi_command, write, graph, flags):
    write(graph)
    togi_command(*QUANTIZE, *flags)
    onnx.checker.check_model("out.onnx", full_check=True)
    before, after = ({node.op_type for node in onnx.load(f).graph.node} for f in ("net.onnx", "out.onnx"))
    assert before - after == {"MatMul"}  # which is a Gemm now
    assert 0 < relative_error(togi.compile("out.onnx")(X), togi.compile("net.onnx")(X)) < 0.03


def test_quantize_asks_for_a_shape_that_is_not_declared(togi_command, write):
    write(UNRANKED)
    assert "declares no shape for 'x'. Give it with --shapes" in togi_command(*QUANTIZE, status=2).err
