"""The builtins that keep state, against LiteRT over several calls in a row."""

from functools import partial

import numpy as np
import onnx
import onnx_ir as ir
import pytest
from support.peers import run_litert, run_onnxruntime
from support.real_models import tflite_file
from support.tflite_files import Input, options, pack, schema, unpack
from support.tflite_recurrent import (
    ACTIVATION,
    BATCH,
    CELLS,
    INPUTS,
    Weights,
    basic_lstm,
    bidirectional,
    litert_calls,
    lstm,
    recurrent_file,
    rnn,
    rnn_weights,
    sequence_rnn,
    sequence_shape,
    svdf,
)

import togi
from togi.errors import ModelError
from togi.frontends import give_state_defaults
from togi.interchange.standard import read_standard

SEQUENCE_LSTM = "UNIDIRECTIONAL_SEQUENCE_LSTM"
EVERYTHING = "cifg", "peephole", "projection", "norm"


def assert_close(actual, expected, tolerance=None):
    """Integers must be equal, unless there is a tolerance."""
    for name, array in expected.items():
        assert (actual[name].dtype, actual[name].shape) == (array.dtype, array.shape)
        assert len(np.unique(array)) > 1
        allowed = tolerance or (2e-5 if array.dtype.kind == "f" else 0)
        np.testing.assert_allclose(actual[name].astype(np.float64), array, rtol=0, atol=allowed)


def check(content):
    model = togi.compile(content)
    for feeds, expected in litert_calls(content):
        assert_close(model.run(feeds), expected)


def check_standard_form(content, tolerance=None):
    model = read_standard(content)
    give_state_defaults(model.graph)
    proto = ir.to_proto(model)
    onnx.checker.check_model(proto, full_check=True)
    ((feeds, expected),) = litert_calls(content, 1)
    assert_close(run_onnxruntime(proto, feeds), expected, tolerance)


def check_hybrid(write):
    """LiteRT rounds the activations to eight bits too, so it is the less exact of the two."""
    model = togi.compile(write("hybrid"))
    for (feeds, exact), (_, rough) in zip(
        litert_calls(write("float")), litert_calls(write("hybrid")), strict=True
    ):
        assert_close(actual := model.run(feeds), exact)
        assert_close(actual, rough, 0.06)


CASES = [
    partial(lstm, SEQUENCE_LSTM, cellClip=0.5),
    partial(lstm, SEQUENCE_LSTM, "float", EVERYTHING, timeMajor=True, projClip=0.6),
    partial(
        lstm,
        SEQUENCE_LSTM,
        "float",
        ("peephole", "diagonal"),
        fusedActivationFunction=ACTIVATION.RELU_N1_TO_1,
    ),
    partial(lstm, "LSTM", "float", ("peephole", "norm")),
    partial(lstm, "LSTM", "float", ("cifg", "projection")),
    partial(basic_lstm, is_integer=False),
    partial(bidirectional, "LSTM", "float", "backward", ["projection"], timeMajor=True, mergeOutputs=True),
    partial(bidirectional, "RNN", "float", "backward", timeMajor=True, mergeOutputs=True),
    # Not merged: LiteRT's LSTM would look for the state of a batch's later rows outside its tensor.
    partial(bidirectional, "LSTM", "float", "weighed", ["projection"], timeMajor=False),
    partial(bidirectional, "RNN", "float", "weighed", timeMajor=False, mergeOutputs=True),
    partial(rnn, "float"),
    partial(sequence_rnn, time_major=True, activation=ACTIVATION.TANH),
    partial(sequence_rnn, time_major=False, activation=ACTIVATION.RELU6),
    partial(svdf, "float", rank=1, length=1, has_bias=False),
]


@pytest.mark.parametrize("write", CASES, ids=lambda write: write.func.__name__)
def test_float(write):
    check(content := write())
    check_standard_form(content)


@pytest.mark.parametrize(
    "write",
    [
        partial(lstm, SEQUENCE_LSTM, features=("peephole", "projection")),
        partial(lstm, "LSTM", features=("peephole", "projection")),
        partial(bidirectional, "LSTM", auxiliary="weighed", timeMajor=True, mergeOutputs=True),
        # With time first, LiteRT's hybrid kernel contradicts its float one, and may crash.
        partial(bidirectional, "RNN", auxiliary="weighed", timeMajor=False, mergeOutputs=True),
        rnn,
        sequence_rnn,
        svdf,
    ],
)
def test_hybrid(write):
    check_hybrid(write)


def test_one_compile_serves_sequences_of_any_length():
    file = unpack(lstm(SEQUENCE_LSTM))
    file.subgraphs[0].tensors[0].shapeSignature = [BATCH, -1, INPUTS]
    model = togi.compile(content := pack(file))
    for steps in 9, 1, 4:
        feeds = {"x0": np.random.default_rng(steps).uniform(-2, 2, (BATCH, steps, INPUTS)).astype(np.float32)}
        model.reset()
        assert_close(model.run(feeds), run_litert(content, feeds))


def test_hybrid_weights_that_are_labelled_unsigned():
    model = unpack(lstm("LSTM", "hybrid"))
    for tensor in model.subgraphs[0].tensors:
        tensor.type = schema.TensorType.UINT8 if tensor.type == schema.TensorType.INT8 else tensor.type
    check_hybrid(lambda form: pack(model) if form == "hybrid" else lstm("LSTM", form))


@pytest.mark.parametrize(
    ("kind", "features", "settings"),
    [
        (SEQUENCE_LSTM, (), {"cellClip": 0.5}),
        (SEQUENCE_LSTM, ("cifg", "peephole"), {"timeMajor": True, "memory_scale": 2**-15}),
        (SEQUENCE_LSTM, ("norm", "projection"), {"memory_scale": 2**-9, "projClip": 0.6}),
        ("LSTM", EVERYTHING, {}),
    ],
)
def test_integer_lstm(kind, features, settings):
    check(lstm(kind, "integer", features, **settings))


def test_standard_form_of_an_integer_lstm_is_computed_in_float():
    check_standard_form(lstm(SEQUENCE_LSTM, "integer", ("norm", "peephole")), tolerance=3)


@pytest.mark.parametrize("name", ["lstm_mnist_fp32", "lstm_mnist_int8"])
def test_real_model(name):
    model = unpack(tflite_file(name).read_bytes())
    graph = model.subgraphs[0]
    graph.outputs = graph.operators[0].outputs  # The classifier after it would hide most of any error.
    model.signatureDefs = []
    check(pack(model))


def test_integer_basic_lstm():
    check(basic_lstm(is_integer=True))


def test_integer_svdf():
    check(svdf("integer"))
    check_standard_form(svdf("integer"), tolerance=1)


def test_weights_that_come_at_run_time():
    draw = Weights()
    operands = [
        Input(sequence_shape(False)),
        *(Input(x.shape) for x in rnn_weights(draw)[:3]),
        draw.state(CELLS),
    ]
    given = options("SequenceRNN", fusedActivationFunction=ACTIVATION.RELU_N1_TO_1)
    model = togi.compile(content := recurrent_file("UNIDIRECTIONAL_SEQUENCE_RNN", operands, given))
    ((feeds, expected),) = litert_calls(content, 1)
    assert_close(model.run(feeds), expected, 1e-3)


@pytest.mark.parametrize(
    ("position", "change", "message"),
    [
        (18, {"isVariable": False}, "read before anything writes it"),
        (0, {"shape": [INPUTS], "shapeSignature": None}, "must have 3 dimensions"),
        (2, {"shape": [INPUTS, CELLS]}, "gates differ in size"),
        (2, {"quantization": None}, "must have one scale"),
        (19, {"shape": [BATCH, CELLS + 1], "shapeSignature": None}, r"\[2, 13\]"),
    ],
)
def test_malformed_lstm(position, change, message):
    model = unpack(lstm(SEQUENCE_LSTM, "integer"))
    graph = model.subgraphs[0]
    vars(graph.tensors[graph.operators[0].inputs[position]]).update(change)
    with pytest.raises(ModelError, match=message):
        togi.compile(pack(model))


def test_svdf_whose_rank_does_not_divide_its_filters():
    with pytest.raises(ModelError, match="12 filters of length 3 do not suit a rank of 5"):
        togi.compile(svdf("float", rank=5))
