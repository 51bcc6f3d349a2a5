"""When quantised groups become integer operators, and when they must not."""

import numpy as np
import onnx_ir as ir
import pytest
from support.graphs import floats, integers, model_of, node, noise, single, value_info
from support.peers import run_onnxruntime
from support.quantized import Coded, codes, operators_of, qdq_group, run_togi, steps_apart, weights

import togi
from togi.errors import InputError
from togi.frontends import read_model
from togi.graph import declare_model, format_graph, with_integer_operators
from togi.tensor import Computed, Constant
from togi.tensor.traversal import loads, reduction_of, topological_order, walk

I8, U8 = np.int8, np.uint8
IMAGE = Coded(codes(I8, 1, 4, 6, 6), 0.05, -7)
FILTERS = weights(codes(I8, 4, 4, 3, 3), [0.002, 0.003, 0.004, 0.005])
OUTPUT = (I8, 0.1, 3)
CODING = {"s": np.float32(0.05), "z": I8(-7)}


def pair(source, result):
    return [
        node("QuantizeLinear", f"{source} s z", f"{source}_q"),
        node("DequantizeLinear", f"{source}_q s z", result),
    ]


def tensors_of(proto, rounding):
    return topological_order(declare_model(read_model(proto), {}, rounding).outputs)


def test_the_callers_model_is_left_alone():
    model = read_model(qdq_group("Conv", [IMAGE, FILTERS], OUTPUT)[0])
    before = ir.to_proto(model).SerializeToString()
    assert "togi.Conv(" in format_graph(with_integer_operators(model, "fast"))
    assert ir.to_proto(model).SerializeToString() == before


def test_a_float_model_is_not_copied():
    model = read_model(single("Relu", noise(3))[0])
    assert with_integer_operators(model, "fast") is model


def test_pairs_round_movement_and_max_pool_vanish():
    nodes = [
        *pair("x", "a"),
        node("MaxPool", "a", "b", kernel_shape=[2, 2]),
        *pair("b", "c"),
        node("Split", "c", "left right", axis=1, num_outputs=2),
        node("Concat", "right left", "d", axis=1),
        *pair("d", "e"),
        node("Flatten", "e", "f"),
        *pair("f", "y"),
    ]
    feeds = {"x": noise(1, 4, 5, 5)}
    model = model_of(nodes, feeds, CODING)
    assert operators_of(model) == [
        "togi.Quantize",
        "togi.MaxPool",
        "Split",
        "Concat",
        "Flatten",
        "togi.Dequantize",
    ]
    np.testing.assert_array_equal(run_togi(model, feeds), run_onnxruntime(model, feeds)["y"])


def test_int8_is_converted_only_at_the_boundary():
    nodes = [
        node("DequantizeLinear", "x s z", "a"),
        node("Tanh", "a", "b"),
        node("QuantizeLinear", "b s z", "c"),
        node("Transpose", "c", "d"),
        node("DequantizeLinear", "d s z", "e"),
        node("Sigmoid", "e", "f"),
        node("QuantizeLinear", "f s z"),
    ]
    model = model_of(nodes, {"x": codes(I8, 3, 4)}, CODING, dtype=I8)
    assert operators_of(model) == ["togi.FlipSign", "togi.Tanh", "Transpose", "togi.Sigmoid", "togi.FlipSign"]


def test_weights_that_are_quantised_in_the_graph():
    nodes = [
        *pair("x", "a"),
        *pair("w", "v"),
        node("Transpose", "v", "t"),
        node("MatMul", "a t", "b"),
        node("QuantizeLinear", "b s z"),
    ]
    feeds = {"x": noise(5, 8)}
    model = model_of(nodes, feeds, CODING | {"w": noise(3, 8)}, dtype=I8)
    assert operators_of(model) == ["togi.Quantize", "togi.FullyConnected", "togi.FlipSign"]
    assert steps_apart(run_togi(model, feeds), run_onnxruntime(model, feeds)["y"]) <= 1


def test_a_quantiser_for_each_consumer_shares_one_operator():
    model, _ = qdq_group("Conv", [IMAGE, FILTERS], OUTPUT)
    model.graph.node.append(node("QuantizeLinear", "result sy zy", "again"))
    model.graph.output.append(value_info("again", I8, None))
    assert operators_of(model) == ["togi.FlipSign", "togi.Conv", "togi.FlipSign", "togi.FlipSign"]


def test_asking_for_a_shape_is_not_a_use():
    model, _ = qdq_group("Conv", [IMAGE, FILTERS], OUTPUT)
    model.graph.node.append(node("Shape", "result", "shape"))
    model.graph.output.append(value_info("shape", np.int64, None))
    assert "togi.Conv" in operators_of(model)


def with_float_output(model, feeds):
    model.graph.output.append(value_info("result", np.float32, None))
    return model, feeds


def cropped(mode):
    region = np.array([0, 0, -0.25, -0.25, 1, 1, 1.25, 1.25], np.float32)
    settings = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 2.0}
    return qdq_group("Resize", [IMAGE, region, None, integers(1, 4, 4, 4)], OUTPUT, mode=mode, **settings)


def with_fed(name, model, feeds):
    (tensor,) = (tensor for tensor in model.graph.initializer if tensor.name == name)
    array = ir.from_proto(tensor).numpy()
    model.graph.initializer.remove(tensor)
    model.graph.input.append(value_info(name, array.dtype, array.shape))
    return model, feeds | {name: array}


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        (with_float_output(*qdq_group("Conv", [IMAGE, FILTERS], OUTPUT)), "its float result has another use"),
        (with_fed("s0", *qdq_group("Conv", [IMAGE, FILTERS], OUTPUT)), "'r0' is not quantised with one"),
        (with_fed("x1", *qdq_group("Conv", [IMAGE, FILTERS], OUTPUT)), "its weights are not a constant"),
        (
            with_fed("x2", *qdq_group("Conv", [IMAGE, FILTERS, noise(4)], OUTPUT)),
            "its bias is not a constant",
        ),
        (qdq_group("Conv", [IMAGE, noise(4, 4, 3, 3) / 4], OUTPUT), "its weights are not a constant"),
        (
            qdq_group("Conv", [IMAGE, weights(FILTERS.values, FILTERS.scale, axis=1)], OUTPUT),
            "the scale of its weights varies",
        ),
        (
            qdq_group("Tanh", [Coded(IMAGE.values, FILTERS.scale, axis=1)], OUTPUT),
            "'r0' is not quantised with one",
        ),
        (with_fed("x1", *qdq_group("Clip", [IMAGE, floats(-1)], OUTPUT)), "its min is not a constant"),
        (
            qdq_group("Resize", [IMAGE, None, None, integers(1, 4, 9, 9)], OUTPUT, mode="cubic"),
            "only nearest",
        ),
        (cropped("nearest"), "it crops"),
        (cropped("linear"), "it crops"),
        (qdq_group("Erf", [IMAGE], OUTPUT), "it has no integer form"),
    ],
)
def test_a_node_that_stays_in_float_says_why(case, reason):
    model, feeds = case
    assert f"stays in float: {reason}" in format_graph(with_integer_operators(read_model(model), "fast"))
    actual = togi.compile(model, cache=False).run(feeds)["y"]
    assert steps_apart(actual, run_onnxruntime(model, feeds)["y"]) <= 1


@pytest.mark.parametrize(
    ("filters", "dtype"), [(FILTERS, I8), (weights(codes(U8, 4, 4, 3, 3), 0.01, 100), np.int16)]
)
def test_a_convolution_is_a_sum_of_uint8_by_narrow_constants(filters, dtype):
    tensors = tensors_of(qdq_group("Conv", [IMAGE, filters], OUTPUT, pads=[1] * 4)[0], "fast")
    (total,) = filter(None, (reduction_of(each.body) for each in tensors if isinstance(each, Computed)))
    activation, weight = loads(total)
    assert (total.dtype, activation.dtype, weight.dtype) == (np.int32, U8, dtype)
    assert isinstance(weight.tensor, Constant)


@pytest.mark.parametrize("rounding", ["fast", "reference"])
def test_sums_beyond_int32_are_exact(rounding):
    x, w = Coded(np.full((1, 70000), 255, U8), 1.0), weights(np.full((70000, 1), 127, I8), 1.0)
    assert run_togi(*qdq_group("MatMul", [x, w], (U8, 2.0**24, 0)), rounding).item() == round(
        70000 * 255 * 127 / 2**24
    )


@pytest.mark.parametrize(
    "operator", ["Conv", "Add", "Mul", "GlobalAveragePool", "HardSwish", "Sigmoid", "Softmax"]
)
def test_reference_rounding_uses_integers_alone(operator):
    operands = [IMAGE, *{"Conv": [FILTERS], "Add": [IMAGE], "Mul": [IMAGE]}.get(operator, [])]
    tensors = tensors_of(qdq_group(operator, operands, OUTPUT)[0], "reference")
    kinds = {expr.dtype.kind for each in tensors if isinstance(each, Computed) for expr in walk(each.body)}
    assert kinds <= set("biu")


def test_the_cache_keeps_the_roundings_apart():
    halves = Coded(I8([1, 5]), 0.5)
    model, feeds = qdq_group("Identity", [halves], (I8, 1.0, 0))
    results = [togi.compile(model, rounding=mode).run(feeds)["y"].tolist() for mode in ("fast", "reference")]
    assert results == [[0, 2], [1, 3]]


def test_unknown_rounding():
    with pytest.raises(InputError, match="'fast' or 'reference', not 'exact'"):
        togi.compile(single("Relu", noise(3))[0], rounding="exact")
