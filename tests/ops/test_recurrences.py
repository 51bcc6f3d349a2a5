"""LSTM, GRU and RNN against ONNX Runtime."""

import numpy as np
import pytest
from onnx import helper
from support.graphs import model_of, node, noise, value_info
from support.peers import run_onnxruntime

from togi.errors import InputError, ModelError
from togi.frontends import read_model
from togi.graph import Request, declare_model, generalize
from togi.tensor import Constant, Repetition, Result, evaluate
from togi.tensor.traversal import operands_of, reduction_of, topological_order

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
HIDDEN, FEATURES = 5, 7

each_operator = pytest.mark.parametrize("operator", GATES)


def layer(operator, steps=4, batch=3, absent="", fed="", lengths=None, outputs="y h c", **attributes):
    """A model and its feeds. Inputs are there unless `absent`, and weights are constant unless `fed`."""
    directions, columns = 1 + (attributes.get("direction") == "bidirectional"), GATES[operator] * HIDDEN
    arrays = {
        "x": noise(steps, batch, FEATURES),
        "w": noise(directions, columns, FEATURES) / 2,
        "r": noise(directions, columns, HIDDEN) / 2,
        "b": noise(directions, 2 * columns),
        "lengths": None if lengths is None else np.array(lengths, np.int32),
        "h0": noise(directions, batch, HIDDEN, seed=1),
    }
    if operator == "LSTM":
        arrays |= {"c0": noise(directions, batch, HIDDEN, seed=2), "p": noise(directions, 3 * HIDDEN)}
    else:
        outputs = outputs.removesuffix(" c")
    present = {name: x for name, x in arrays.items() if x is not None and name not in absent.split()}
    feeds = {name: x for name, x in present.items() if name in f"x lengths h0 c0 {fed}".split()}
    inputs = " ".join(name if name in present else "_" for name in arrays)
    subject = node(operator, inputs, outputs, name="layer", **{"hidden_size": HIDDEN, **attributes})
    weights = {name: x for name, x in present.items() if name not in feeds}
    return model_of([subject], feeds, weights, outputs.replace("_", "")), feeds


def assert_close(actual, expected):
    assert actual.keys() == expected.keys()
    for name, array in expected.items():
        np.testing.assert_allclose(actual[name], array, rtol=1e-4, atol=1e-5, strict=True, err_msg=name)


def assert_matches(run, model, feeds):
    assert_close(run(model, feeds), run_onnxruntime(model, feeds))


def loops_of(model):
    tensors = topological_order(declare_model(read_model(model), {}).outputs)
    return list({tensor.procedure for tensor in tensors if isinstance(tensor, Result)})


@each_operator
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("lengths", [None, [4, 1, 3]])
def test_directions_and_lengths(run, operator, direction, lengths):
    assert_matches(run, *layer(operator, direction=direction, lengths=lengths))


@each_operator
@pytest.mark.parametrize(
    "options",
    [
        {"absent": "b h0 c0 p"},
        {"fed": "w r b p"},
        {"steps": 1, "direction": "bidirectional"},
        {"steps": 1, "lengths": [1, 0, 1]},
        {"lengths": [0, 2, 4], "direction": "bidirectional"},
        {"batch": 1},
        {"outputs": "_ h"},
        {"outputs": "y"},
        {"clip": 0.4},
    ],
    ids=str,
)
def test_optional_parts(run, operator, options):
    assert_matches(run, *layer(operator, **options))


@pytest.mark.parametrize(
    ("operator", "attributes"),
    [
        ("LSTM", {"input_forget": 1}),
        ("GRU", {"linear_before_reset": 1, "direction": "bidirectional"}),
        ("GRU", {"linear_before_reset": 1, "absent": "b", "clip": 0.5}),
        ("RNN", {"activations": ["Relu", "Sigmoid"], "direction": "bidirectional"}),
        ("GRU", {"activations": ["HardSigmoid", "Softsign"]}),
        ("GRU", {"activations": ["Sigmoid", "Elu"], "activation_alpha": [0.7]}),
        ("GRU", {"activations": ["Sigmoid", "ThresholdedRelu"], "activation_alpha": [0.3]}),
        (
            "LSTM",
            {
                "direction": "bidirectional",
                "activations": ["HardSigmoid", "LeakyRelu", "Softplus", "Sigmoid", "ScaledTanh", "Affine"],
                "activation_alpha": [0.3, 0.1, 1.5, 0.6],
                "activation_beta": [0.4, 0.8, 0.2],
            },
        ),
    ],
    ids=str,
)
def test_attributes(run, operator, attributes):
    assert_matches(run, *layer(operator, **attributes))


@each_operator
def test_batch_first_layout(run, operator):
    options = {"direction": "bidirectional", "lengths": [2, 4, 3]}
    expected = run_onnxruntime(*layer(operator, **options))  # It has no other layout.
    model, feeds = layer(operator, layout=1, **options)
    feeds = {name: x.swapaxes(0, 1).copy() if x.ndim == 3 else x for name, x in feeds.items()}
    for value in model.graph.input:
        value.CopyFrom(value_info(value.name, feeds[value.name].dtype, feeds[value.name].shape))
    assert_close(run(model, feeds), {name: np.moveaxis(x, -2, 0) for name, x in expected.items()})


def test_an_empty_sequence_leaves_the_state_as_it_was(run):
    model, feeds = layer("LSTM", steps=0)
    assert_close(run(model, feeds), {"y": noise(0, 1, 3, HIDDEN), "h": feeds["h0"], "c": feeds["c0"]})


@pytest.mark.parametrize("length", [-1, 5])
def test_lengths_are_checked(run, length):
    with pytest.raises(InputError, match="GRU node 'layer': a sequence length is negative, or longer"):
        run(*layer("GRU", lengths=[1, length, 2]))


@pytest.mark.parametrize(
    ("attributes", "cause"),
    [
        ({"hidden_size": 4}, r"W must be \[1, 16, 7\], not \[1, 20, 7\]"),
        ({"lengths": [1, 2]}, r"sequence_lens must be \[3\]"),
        ({"activations": ["Tanh"]}, "it needs 3 activations, not 1"),
        ({"activations": ["Tanh", "Tanh", "Cosine"]}, "'Cosine' is not an activation"),
        ({"direction": "up"}, "attribute 'direction' is 'up'"),
        ({"layout": 2}, "layout must be 0 or 1"),
        ({"clip": -1.0}, "clip must be positive"),
    ],
)
def test_inconsistent_nodes_are_refused(attributes, cause):
    with pytest.raises(ModelError, match=f"LSTM node 'layer': {cause}"):
        declare_model(read_model(layer("LSTM", **attributes)[0]), {})


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize("by_column", [False, True], ids=["by tensor", "by column"])
@pytest.mark.parametrize("steps", [1, 4])
def test_lstm_with_quantised_weights(run, dtype, by_column, steps):
    random, columns = np.random.default_rng(0), 4 * HIDDEN
    middle, shape = 0 if dtype == np.int8 else 120, (2, columns) if by_column else (2,)
    constants = {"b": noise(2, 2 * columns)}
    for name, depth in (("w", FEATURES), ("r", HIDDEN)):
        # Seven bits, since ONNX Runtime's sums of pairs saturate on some CPUs.
        constants[name] = (middle + random.integers(-63, 64, (2, depth, columns))).astype(dtype)
        constants[f"{name}_scale"] = random.uniform(0.005, 0.02, shape).astype(np.float32)
        constants[f"{name}_zero"] = np.full(shape, middle, dtype)
    inputs = "x w r b _ h0 _ _ w_scale w_zero r_scale r_zero"
    attributes = {"domain": "com.microsoft", "hidden_size": HIDDEN, "direction": "bidirectional"}
    feeds = {"x": noise(steps, 3, FEATURES), "h0": noise(2, 3, HIDDEN)}
    model = model_of([node("DynamicQuantizeLSTM", inputs, "y h c", **attributes)], feeds, constants, "y h c")
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    assert_matches(run, model, feeds)


@each_operator
def test_one_step_needs_no_loop(operator):
    assert not loops_of(layer(operator, steps=1)[0])


def test_the_loop_holds_one_product_and_that_is_with_constant_weights():
    (loop,) = loops_of(layer("LSTM")[0])
    assert isinstance(loop, Repetition)
    (product,) = (tensor for tensor in loop.body.origins if reduction_of(tensor.body))
    state, weights, projection = operands_of(product)
    assert state in loop.body.inputs and isinstance(weights, Constant)
    assert projection in loop.body.inputs and projection.shape == (4, 3, 4 * HIDDEN)
    assert {origin.name for origin in loop.body.origins.values()} == {"layer"}


@each_operator
def test_one_declaration_serves_every_batch_and_length(operator):
    def free(steps, batch):
        lengths = np.arange(batch) % steps + 1
        return layer(operator, steps, batch, absent="h0 c0", lengths=lengths, direction="bidirectional")

    model, feeds = free(1, 1)
    shapes = {name: x.shape for name, x in feeds.items()}
    found = generalize(read_model(model), Request(shapes, {"x": ("t", "n", None), "lengths": ("n",)}, {}))
    dimensions = found.program.dimensions
    assert len(dimensions) == 2 and not dimensions[0].assumptions.margins
    for steps, batch in [(1, 1), (6, 1), (3, 4)]:
        model, feeds = free(steps, batch)
        inputs = {tensor: feeds[tensor.name] for tensor in found.program.inputs}
        outputs = evaluate(found.program.outputs, inputs, dict(zip(dimensions, (steps, batch), strict=True)))
        expected = run_onnxruntime(model, feeds)
        assert_close(dict(zip(expected, outputs, strict=True)), expected)
