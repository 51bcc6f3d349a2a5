"""The files of a model: their forms and names, where shapes come from, and what may be wrong."""

import pickle

import numpy as np
import pytest
from support.caffe2_nets import binary, fill, net, op, text, write_model

import togi
from togi.frontends import input_specs, output_specs, read_model
from togi.graph import evaluate_model

W, B = np.float32([[1, -2, 3], [-4, 5, -6]]), np.float32([0.5, -0.5])
X = np.float32([[1, 2, 3], [3, 2, -1]])
Y = np.maximum(X @ W.T + B, 0)
LAYER = net(op("FC", "x w b"), op("Relu", "y", "y"), inputs="x w b", outputs="y")


def layer(folder, value_info=None, suffix=".pb"):
    return write_model(folder, LAYER, {"w": W, "b": B}, value_info, suffix)


def evaluated(source, **inputs):
    return evaluate_model(read_model(source), inputs)


@pytest.mark.parametrize("suffix", [".pb", ".pbtxt"])
def test_a_folder_or_its_predict_net(suffix, tmp_path):
    layer(tmp_path, suffix=suffix)
    for source in (tmp_path, str(tmp_path / f"predict_net{suffix}")):
        np.testing.assert_array_equal(evaluated(source, x=X)["y"], Y)


@pytest.mark.parametrize(
    ("init", "predict"),
    [("model_init.pb", "model.pb"), ("exec_net.pb", "run_net.pb"), ("a_init.pb", "a_predict.prototxt")],
)
def test_other_names(init, predict, tmp_path):
    (tmp_path / init).write_bytes(binary(net(fill("w", W), fill("b", B))))
    (tmp_path / predict).write_bytes(binary(LAYER) if predict.endswith(".pb") else text(LAYER).encode())
    np.testing.assert_array_equal(evaluated(tmp_path, x=X)["y"], Y)


def test_a_read_means_the_latest_write(tmp_path):
    operators = (
        op("Scale", "x", "x", scale=2.0),
        op("Copy", "x", "y"),
        op("Add", "x y", "x"),
        op("Mul", "x y", "y"),
    )
    write_model(tmp_path, net(*operators, outputs="y"))
    np.testing.assert_array_equal(evaluated(tmp_path, x=X)["y"], 8 * X * X)


def test_an_output_may_have_the_name_of_an_input(tmp_path):
    write_model(tmp_path, net(op("Relu", "x", "x"), inputs="x", outputs="x"))
    np.testing.assert_array_equal(togi.compile(tmp_path).run({"x": X})["x"], np.maximum(X, 0))


def test_a_placeholder_is_an_input_and_what_nothing_reads_is_an_output(tmp_path):
    fills = [fill("w", W), fill("b", B), op("ConstantFill", "", "x", shape=[1])]
    predict = net(op("FC", "x w b", "h"), op("Dropout", "h", "y mask", is_test=1), inputs="w x b")
    model = read_model(write_model(tmp_path, predict, fills))
    assert [spec.name for spec in (*input_specs(model), *output_specs(model))] == ["x", "y"]


def test_training_leftovers_are_dropped(tmp_path):
    write_model(tmp_path, net(op("Relu"), op("LabelCrossEntropy", "y label", "loss"), outputs="y"))
    assert [spec.name for spec in input_specs(read_model(tmp_path))] == ["x"]


@pytest.mark.parametrize(
    ("kind", "arguments", "mean", "deviation"),
    [
        ("GaussianFill", {"mean": 2.0, "std": 3.0}, 2, 3),
        ("UniformFill", {"min": 1.0, "max": 3.0}, 2, 3**-0.5),
        ("XavierFill", {}, 0, 50**-0.5),
        ("MSRAFill", {}, 0, 0.1),
    ],
)
def test_random_weights_are_drawn_once(kind, arguments, mean, deviation, tmp_path):
    write_model(tmp_path, net(op("Add", "x w")), [op(kind, "", "w", shape=[200, 50], **arguments)])
    first, second = (evaluated(tmp_path, x=np.zeros((200, 50), np.float32))["y"] for _ in range(2))
    np.testing.assert_array_equal(first, second)
    np.testing.assert_allclose([first.mean(), first.std()], [mean, deviation], atol=deviation / 25)


def test_shapes_come_from_the_caller_or_the_file_or_the_first_call(tmp_path):
    np.testing.assert_array_equal(togi.compile(layer(tmp_path))(X), Y)
    assert togi.compile(layer(tmp_path, {"x": [1, [2, 3]]})).outputs[0].shape == (2, 2)
    overruled = togi.compile(tmp_path, shapes={"x": (1, 3)})
    np.testing.assert_array_equal(overruled(X[:1]), Y[:1])
    free = togi.compile(layer(tmp_path, {"x": ["float32", ["batch", 3]]}))
    assert free.inputs[0].shape == ("batch", 3)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(free))(X), Y)


def test_a_shape_makes_a_weight_an_input(tmp_path):
    model = togi.compile(layer(tmp_path), shapes={"x": X.shape, "w": W.shape})
    np.testing.assert_array_equal(model(X, 0 * W), [[0.5, 0]] * 2)


def test_the_cache_notices_new_weights(tmp_path):
    togi.compile(layer(tmp_path / "net"), shapes={"x": X.shape})
    changed = write_model(tmp_path / "net", LAYER, {"w": 2 * W, "b": 2 * B})
    np.testing.assert_array_equal(togi.compile(changed, shapes={"x": X.shape})(X), 2 * Y)


WEIGHTS = binary(net(fill("w", W), fill("b", B)))
FAULTS = {
    "has no init net for 'predict_net.pb'": {"init_net.pb": None},
    "has no predict net": {"predict_net.pb": None},
    "directory without Caffe2 nets": {"init_net.pb": None, "predict_net.pb": None},
    "several Caffe2 models": {"b_init.pb": WEIGHTS, "b.pb": binary(LAYER)},
    "nets are swapped": {"init_net.pb": binary(LAYER), "predict_net.pb": WEIGHTS},
    "init_net.pb' is not a valid Caffe2 model: it is truncated": {"init_net.pb": WEIGHTS[:-7]},
    "predict_net.pb' is not a valid Caffe2 model: it has no operators": {"predict_net.pb": b""},
    "text is truncated or damaged at line 2": {"predict_net.pb": b'op {\n input: : "x"'},
    "Git LFS pointer": {"init_net.pb": b"version https://git-lfs.github.com/spec/v1\n"},
    "weights 'w', which .*init_net.pb' does not fill": {"init_net.pb": b""},
    "weights 'b', which": {"init_net.pb": binary(net(fill("w", W)))},
    r"1 values for the shape \[2, 3\]": {
        "init_net.pb": binary(net(op("GivenTensorFill", "", "w", shape=[2, 3], values=[1.0])))
    },
    "nothing writes 'z'": {"predict_net.pb": binary(net(op("Relu"), outputs="z"))},
    "FC 'y': it has 2 input": {"predict_net.pb": binary(net(op("FC", "x w")))},
    r"(?s)Odd: 'a'.*SpatialBN in training mode": {
        "predict_net.pb": binary(net(op("Odd", "x", "a"), op("SpatialBN", "a w w w w")))
    },
    "it is not JSON": {"value_info.json": b"{"},
    "not an element type and a shape": {"value_info.json": b'{"x": [1, [true, 3]]}'},
    "unknown element type 99": {"value_info.json": b'{"x": [99, [1, 3]]}'},
    "describes 'data', which the predict net does not read": {"value_info.json": b'{"data": [1, [1, 3]]}'},
    "FC 'y': its operands do not suit it": {"value_info.json": b'{"x": [1, [1, 4]]}'},
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_is_named(message, tmp_path):
    folder = layer(tmp_path / "net")
    for name, content in FAULTS[message].items():
        (folder / name).unlink() if content is None else (folder / name).write_bytes(content)
    with pytest.raises(togi.TogiError, match=message):
        togi.compile(folder)


def test_a_shape_for_a_stranger_is_refused(tmp_path):
    with pytest.raises(togi.TogiError, match=r"no input named 'data'.*'x'"):
        togi.compile(layer(tmp_path), shapes={"data": (1, 3)})


@pytest.mark.parametrize("name", ["init_net.pb", "predict_net.pb"])
def test_no_damaged_byte_gives_another_kind_of_error(name, tmp_path):
    window = {"kernel": 2, "pad": 1, "order": "NHWC"}
    predict = net(op("Conv", "x k b", "c", **window), op("MaxPool", "c", "c", **window), op("Softmax", "c"))
    write_model(tmp_path, predict, {"k": np.ones((2, 2, 2, 1), np.float32), "b": B})
    whole, refusals = (tmp_path / name).read_bytes(), 0
    for place, byte in enumerate(whole):
        (tmp_path / name).write_bytes(whole[:place] + bytes([byte ^ 1 << place % 8]) + whole[place + 1 :])
        try:
            read_model(tmp_path, shapes={"x": (1, 4, 4, 1)})
        except togi.TogiError:
            refusals += 1
    assert refusals > len(whole) / 4
