"""Opsets before 7, which ONNX Runtime does not run. NumPy says what they mean."""

import numpy as np
import pytest
from support.graphs import model_of, node, noise, single

import togi
from togi.errors import ModelError, UnsupportedError
from togi.frontends import read_model
from togi.graph import evaluate_model

# Equal sides, so that broadcasting along the wrong one is no error.
X, ROW, SQUARE = noise(2, 3, 3, 3), noise(3), noise(3, 3)
CHANNELS, ONES = ROW[:, None, None], np.ones(3, np.float32)

ACCEPTED = {
    "unchanged": (single("Transpose", X, opset=1), X.T),
    "hinted": (single("Relu", X, opset=1, consumed_inputs=[0]), X.clip(0)),
    "trailing": (single("Add", X, ROW, opset=6, broadcast=1), X + ROW),
    "by channel": (single("Mul", X, ROW, opset=6, broadcast=1, axis=1), X * CHANNELS),
    "inner": (
        single("Less", X, SQUARE, opset=1, broadcast=1, axis=1, dtype=bool),
        np.less(X, SQUARE[..., None]),
    ),
    "slopes": (single("PRelu", X, ROW, opset=6), np.where(X < 0, X * CHANNELS, X)),
    "Gemm": (single("Gemm", SQUARE, SQUARE, ROW, opset=6, broadcast=1), SQUARE @ SQUARE + ROW),
    "Reshape": (single("Reshape", X, opset=4, shape=[0, -1]), X.reshape(2, -1)),
    "Concat": (single("Concat", X, X, opset=3), np.concatenate([X, X], 1)),
    "Cast": (single("Cast", X, opset=5, to="INT32", dtype=np.int32), X.astype(np.int32)),
    "Selu": (single("Selu", X, opset=5), 1.0507 * np.where(X < 0, 1.6732 * np.expm1(X), X)),
    "Dropout": (single("Dropout", X, opset=6, is_test=1), X),
    "BatchNormalization": (
        single("BatchNormalization", X, ONES, ROW, 0 * ONES, ONES, opset=6, is_test=1, epsilon=0.0),
        X + CHANNELS,
    ),
}
REFUSED = {
    "Dropout node 'subject' of opset 6 is in training mode": single("Dropout", X, opset=6),
    "BatchNormalization .* training mode": single("BatchNormalization", X, *[ONES] * 4, opset=6, is_test=0),
    "Pad .* a form that opset 2 replaced": single("Pad", X, opset=1, paddings=[0] * 8),
    "Split .* sizes as an input": single("Split", X, ONES, opset=1),
}


@pytest.mark.parametrize("name", ACCEPTED)
def test_meaning(name):
    (model, feeds), expected = ACCEPTED[name]
    np.testing.assert_allclose(evaluate_model(read_model(model), feeds)["y"], expected, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("message", REFUSED)
def test_refusal(message):
    with pytest.raises(UnsupportedError, match=message):
        read_model(REFUSED[message][0])


def test_an_axis_that_leaves_no_room():
    with pytest.raises(ModelError, match="'subject' cannot broadcast rank 2 from axis 3"):
        read_model(single("Add", X, SQUARE, opset=6, broadcast=1, axis=3)[0])


def test_a_model_from_before_opsets_with_an_inferred_rank():
    nodes = [node("Neg", "x", "negated"), node("Add", "negated row", broadcast=1, axis=1)]
    model = model_of(nodes, {"x": X}, {"row": ROW})
    model.ir_version = 2
    del model.opset_import[:]
    np.testing.assert_array_equal(togi.compile(model, cache=False)(X), CHANNELS - X)
