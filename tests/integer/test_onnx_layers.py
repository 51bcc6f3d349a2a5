"""QDQ groups and ONNX's quantised operators against ONNX Runtime."""

import numpy as np
import pytest
from onnx import helper
from support.graphs import floats, integers, model_of, node, noise, single
from support.peers import run_onnxruntime
from support.quantized import Coded, codes, operators_of, qdq_group, run_togi, steps_apart, weights

import togi
from togi.errors import ModelError

I8, U8, I16, U16 = np.int8, np.uint8, np.int16, np.uint16
SCALES = np.linspace(0.002, 0.005, 6, dtype=np.float32)
ROUNDINGS = pytest.mark.parametrize("rounding", ["fast", "reference"])


def image(dtype=I8, scale=0.05, zero_point=-7, seed=0):
    return Coded(codes(dtype, 1, 4, 7, 7, seed=seed), scale, zero_point)


def bias(scales):
    return weights(np.arange(-3000, 3000, 1000, dtype=np.int32), np.float32(scales) * np.float32(0.05))


def every(dtype, scale, zero_point):
    limits = np.iinfo(dtype)
    return Coded(np.arange(limits.min, limits.max + 1, dtype=dtype), scale, zero_point)


def constant(name, value):
    return node("Constant", "", name, value_float=value)


FILTERS = weights(codes(I8, 6, 4, 3, 3), SCALES)
ROWS = Coded(codes(I8, 30, 20), 0.05, 9)
COLUMNS = weights(codes(I8, 20, 6), SCALES, axis=1)
RELU6 = [constant("low", 0.0), constant("high", 6.0), node("Clip", "real low high", "result")]
PLUS_BIAS = [
    node("Constant", "", "b", value_floats=[0.5, -1, 2, 0, 3, -0.25]),
    node("Add", "b real", "result"),
]

GROUPS = {
    "conv": qdq_group("Conv", [image(), FILTERS, bias(SCALES)], (I8, 0.1, 3), pads=[1, 0, 1, 2]),
    "conv clip": qdq_group("Conv", [image(), FILTERS], (I8, 0.05, -50), RELU6, strides=[2, 1]),
    "conv relu": qdq_group(
        "Conv", [image(U8, 0.05, 99), FILTERS], (U8, 0.1, 30), [node("Relu", "real", "result")]
    ),
    "conv float bias": qdq_group("Conv", [image(), FILTERS, noise(6)], (I8, 0.1, 3)),
    "conv bias of another scale": qdq_group("Conv", [image(), FILTERS, bias(0.02)], (I8, 0.1, 3)),
    "conv uint8 weights": qdq_group(
        "Conv", [image(), weights(codes(U8, 6, 2, 3, 3), SCALES, 17)], (U8, 0.3, 128), group=2, pads=[1] * 4
    ),
    "conv 1-D": qdq_group(
        "Conv",
        [Coded(codes(I8, 2, 4, 30), 0.05, 5), weights(codes(I8, 6, 4, 5), 0.003)],
        (I8, 0.1, 0),
        pads=[2, 2],
    ),
    "conv 16 bits": qdq_group(
        "Conv",
        [image(U16, 0.0002, 30000), weights(codes(I16, 6, 4, 3, 3), 1e-5)],
        (U16, 0.001, 32000),
        pads=[1] * 4,
    ),
    "gemm": qdq_group(
        "Gemm", [ROWS, weights(codes(I8, 6, 20), SCALES), bias(SCALES)], (I8, 0.1, 0), transB=1
    ),
    "matmul": qdq_group("MatMul", [Coded(codes(U8, 2, 9, 20), 0.05, 120), COLUMNS], (U8, 0.1, 128)),
    "matmul and bias": qdq_group("MatMul", [ROWS, COLUMNS], (I8, 0.1, 0), PLUS_BIAS),
    "matmul of activations": qdq_group(
        "MatMul", [ROWS, Coded(codes(U8, 3, 20, 5), 0.003, 100)], (I8, 0.1, 0)
    ),
    "add": qdq_group("Add", [image(), image(U8, 0.02, 100, seed=1)], (I8, 0.06, 0)),
    "add a constant": qdq_group("Add", [weights(codes(I8, 4, 1, 1), 0.02, 5), image()], (I8, 0.06, 0)),
    "sub at a far finer scale": qdq_group(
        "Sub", [Coded(U8([[199], [200], [201]]), 1.0, 200), every(U8, 2**-13, 0)], (I8, 2**-13, 127)
    ),
    "mul": qdq_group("Mul", [Coded(codes(U8, 1, 4, 1, 1), 1 / 255), image()], (I8, 0.03, 0)),
    "mul 16 bits": qdq_group("Mul", [image(U16, 0.001, 0), image(U16, 0.001, 9, seed=1)], (U16, 0.07, 0)),
    "mean": qdq_group("ReduceMean", [image(), integers(1, 3)], (I8, 0.01, 0), keepdims=0),
    "global average": qdq_group("GlobalAveragePool", [image()], (U8, 0.004, 30)),
    "average pool": qdq_group("AveragePool", [image()], (I8, 0.03, 2), kernel_shape=[3, 3], pads=[1] * 4),
    "average pool with padding": qdq_group(
        "AveragePool", [image()], (I8, 0.05, -7), kernel_shape=[3, 2], pads=[1] * 4, count_include_pad=1
    ),
    "max pool": qdq_group("MaxPool", [image()], (I8, 0.07, 0), kernel_shape=[2, 2], pads=[1] * 4),
    "concat": qdq_group("Concat", [image(), image(I8, 0.02, 100)], (I8, 0.05, -7), axis=1),
    "pad": qdq_group("Pad", [image(), integers(0, 0, 1, 1, 0, 0, 2, 0), floats(1.3)], (I8, 0.05, -7)),
    "pad by reflection": qdq_group(
        "Pad", [image(), integers(0, 0, 1, 1, 0, 0, 2, 0)], (I8, 0.05, -7), mode="reflect"
    ),
    "resize": qdq_group("Resize", [image(), None, floats([1, 1, 2.5, 0.6])], (I8, 0.03, 0), mode="linear"),
    "resize in 3-D": qdq_group(
        "Resize",
        [Coded(codes(U8, 1, 2, 3, 4, 5), 0.05), None, floats([1, 1, 3, 2, 1.4])],
        (U8, 0.05, 0),
        mode="linear",
    ),
    "sigmoid": qdq_group("Sigmoid", [every(I8, 0.06, 4)], (U8, 1 / 255, 0)),
    "sigmoid 16 bits": qdq_group("Sigmoid", [every(I16, 0.0004, 0)], (U16, 1 / 65536, 0)),
    "tanh": qdq_group("Tanh", [every(U8, 0.02, 140)], (I8, 1 / 127, 0)),
    "hard sigmoid": qdq_group("HardSigmoid", [every(I8, 0.04, 0)], (U8, 1 / 255, 0), alpha=1 / 6),
    "hard swish": qdq_group("HardSwish", [every(I8, 0.04, 0)], (U8, 0.02, 19)),
    "hard swish at a far finer scale": qdq_group("HardSwish", [every(I8, 0.2, 0)], (U8, 0.001, 250)),
    "leaky relu": qdq_group("LeakyRelu", [every(I8, 0.04, 0)], (I8, 0.03, -80), alpha=0.3),
    "softmax": qdq_group("Softmax", [image()], (I8, 1 / 255, -128), axis=1),
    "softmax of a long row": qdq_group("Softmax", [Coded(codes(U8, 2, 40000), 0.02)], (U8, 2**-20, 0)),
    "softmax 16 bits": qdq_group("Softmax", [image(I16, 0.0001, 0)], (U16, 1 / 65536, 0)),
}


@ROUNDINGS
@pytest.mark.parametrize("name", GROUPS)
def test_group_is_within_one_step(name, rounding):
    model, feeds = GROUPS[name]
    expected = run_onnxruntime(model, feeds)["y"]
    assert len(np.unique(expected)) > 2
    assert steps_apart(run_togi(model, feeds, rounding), expected) <= 1
    assert {"togi.Dequantize", "togi.Quantize"}.isdisjoint(operators_of(model, rounding))


def qlinear(operator, operands, output, extra=(), first=(), **attributes):
    """Each operand is followed by its scale and zero point. The output's lie among the other inputs."""
    arrays, feeds = [], {}
    for x in operands:
        arrays += [
            x.values,
            np.array(x.scale, np.float32),
            np.full(np.shape(x.scale), x.zero_point, x.values.dtype),
        ]
    ending = [] if output is None else [np.float32(output[1]), np.array(output[2], output[0])]
    arrays = {"QLinearConcat": ending + arrays, "QGemm": [*arrays, *extra, *ending]}.get(
        operator, [*first, *arrays, *ending, *extra]
    )
    named = {f"i{number}": array for number, array in enumerate(arrays)}
    feeds = {
        name: array for name, array in named.items() if any(x.fed and x.values is array for x in operands)
    }
    constants = {name: array for name, array in named.items() if name not in feeds}
    domain = "" if operator in ("QLinearConv", "QLinearMatMul") else "com.microsoft"
    subject = node(operator, " ".join(named), domain=domain, **attributes)
    model = model_of([subject], feeds, constants, opset=12, dtype=output[0] if output else np.float32)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return model, feeds


# Without VNNI, ONNX Runtime's sums of uint8 by int8 saturate unless the weights have 7 bits.
SMALL_FILTERS = weights(FILTERS.values // 2, SCALES)
SMALL_COLUMNS = weights(COLUMNS.values // 2, SCALES)
PIXELS, OTHER_PIXELS = image(U8, 0.05, 120), image(U8, 0.02, 3, seed=1)
UNSIGNED_ROWS = Coded(codes(U8, 30, 20), 0.05, 119)

QLINEAR = {
    "conv": qlinear("QLinearConv", [PIXELS, SMALL_FILTERS], (U8, 0.05, 128), [bias(1).values], pads=[1] * 4),
    "matmul": qlinear("QLinearMatMul", [UNSIGNED_ROWS, SMALL_COLUMNS], (U8, 0.05, 128)),
    "gemm": qlinear("QGemm", [UNSIGNED_ROWS, SMALL_COLUMNS], (U8, 0.05, 128), [bias(1).values]),
    "add": qlinear("QLinearAdd", [PIXELS, OTHER_PIXELS], (U8, 0.07, 100)),
    "mul": qlinear("QLinearMul", [image(), image(seed=1)], (I8, 0.3, 0)),
    "concat": qlinear("QLinearConcat", [PIXELS, OTHER_PIXELS], (U8, 0.05, 120), axis=-1),
    "sigmoid": qlinear("QLinearSigmoid", [PIXELS], (U8, 1 / 256, 0)),
    "leaky relu": qlinear("QLinearLeakyRelu", [image()], (I8, 0.04, -60), alpha=0.1),
    "softmax": qlinear("QLinearSoftmax", [UNSIGNED_ROWS], (U8, 1 / 256, 0), axis=1, opset=12),
    "average pool": qlinear(
        "QLinearAveragePool", [PIXELS], (U8, 0.03, 120), kernel_shape=[3, 3], pads=[1] * 4
    ),
    "global average": qlinear("QLinearGlobalAveragePool", [PIXELS], (U8, 0.01, 120), channels_last=0),
    "global average, channels last": qlinear(
        "QLinearGlobalAveragePool", [PIXELS], (U8, 0.01, 120), channels_last=1
    ),
    "where": qlinear("QLinearWhere", [PIXELS, OTHER_PIXELS], (U8, 0.05, 120), first=[noise(1, 4, 7, 7) > 0]),
    "gemm with alpha": qlinear(
        "QGemm", [UNSIGNED_ROWS, SMALL_COLUMNS], (U8, 0.03, 128), [bias(1).values], alpha=0.5
    ),
}


@ROUNDINGS
@pytest.mark.parametrize("name", QLINEAR)
def test_qlinear_operator_is_within_one_step(name, rounding):
    model, feeds = QLINEAR[name]
    actual = togi.compile(model, rounding=rounding, cache=False).run(feeds)["y"]
    assert steps_apart(actual, run_onnxruntime(model, feeds)["y"]) <= 1
    assert ("togi.Dequantize" in operators_of(model)) == (name in ("where", "gemm with alpha"))


def test_qgemm_with_a_float_result():
    model, feeds = qlinear("QGemm", [UNSIGNED_ROWS, SMALL_COLUMNS], None, [bias(1).values])
    actual = togi.compile(model, cache=False).run(feeds)["y"]
    np.testing.assert_allclose(actual, run_onnxruntime(model, feeds)["y"], atol=1e-5)


def test_ties_round_to_even_before_an_odd_zero_point_is_added():
    halves = [Coded(U8([1, 3, 5, 7]).reshape(1, 1, 1, 4), 0.5), weights(np.ones((1, 1, 1, 1), U8), 1.0)]
    assert run_togi(*qlinear("QLinearConv", halves, (U8, 1.0, 1))).ravel().tolist() == [1, 3, 3, 5]


@pytest.mark.parametrize("dtype", [U8, I8])
@pytest.mark.parametrize("fed", ["x", "x xz", "x w xz wz"])
@pytest.mark.parametrize(
    ("operator", "shapes", "attributes"),
    [
        ("ConvInteger", [(1, 4, 5, 5), (6, 4, 3, 3), (), (6,)], {"pads": [1] * 4}),
        ("MatMulInteger", [(2, 5, 40), (40, 6), (), (6,)], {}),
        ("MatMulInteger", [(5, 40), (40, 6), (5,), ()], {}),
        ("MatMulInteger", [(40,), (40, 6), (), ()], {}),
    ],
)
def test_integer_products_are_exact(operator, shapes, attributes, fed, dtype):
    arrays = {
        name: codes(dtype, 1, *shape, 3)[0, ..., 1]
        for name, shape in zip(["x", "w", "xz", "wz"], shapes, strict=True)
    }
    feeds = {name: np.array(arrays.pop(name)) for name in fed.split()}
    model = model_of([node(operator, "x w xz wz", **attributes)], feeds, arrays, dtype=np.int32)
    x, w, xz, wz = ((feeds | arrays)[name].astype(np.float32) for name in ("x", "w", "xz", "wz"))
    # These sums are small enough to be exact in float32.
    centred = x - (xz[:, None] if xz.ndim else xz), w - (wz.reshape(-1, 1, 1, 1) if w.ndim == 4 else wz)
    expected = run_onnxruntime(*single(operator.removesuffix("Integer"), *centred, **attributes))["y"]
    np.testing.assert_array_equal(run_togi(model, feeds), expected.astype(np.int32), strict=True)


def test_dynamic_quantization_of_a_matrix_product():
    nodes = [
        node("DynamicQuantizeLinear", "x", "q scale zero"),
        node("MatMulInteger", "q w zero", "sum"),
        node("Cast", "sum", "real", to=1),
        node("Mul", "real scale"),
    ]
    feeds = {"x": noise(9, 20)}
    model = model_of(nodes, feeds, {"w": SMALL_COLUMNS.values})
    np.testing.assert_array_equal(run_togi(model, feeds), run_onnxruntime(model, feeds)["y"])


def test_dynamic_quantization_of_zeros():
    feeds = {"x": np.zeros(5, np.float32)}
    model = model_of([node("DynamicQuantizeLinear", "x", "q y zero")], feeds)
    assert run_togi(model, feeds) == 1


@pytest.mark.parametrize("scale", [0, -0.5, np.nan, np.inf])
@pytest.mark.parametrize("culprit", ["x0", "x1", "result"])
def test_impossible_scale_names_the_tensor(culprit, scale):
    scales = {"x0": 0.5, "x1": 0.5, "result": 0.5, culprit: scale}
    operands = [image(scale=scales["x0"]), weights(FILTERS.values, [0.5] * 5 + [scales["x1"]])]
    with pytest.raises(ModelError, match=f"tensor '{culprit}' .*has a scale of {scale}"):
        togi.compile(qdq_group("Conv", operands, (I8, scales["result"], 0))[0])


def test_wrong_channel_count_names_the_tensor():
    filters = weights(FILTERS.values, SCALES[:5])
    with pytest.raises(ModelError, match=r"tensor 'x1' of \[6, 4, 3, 3\] needs parameters of \[6\]"):
        togi.compile(qdq_group("Conv", [image(), filters], (I8, 0.1, 0))[0])
    with pytest.raises(ModelError, match="tensor 'i3'"):
        togi.compile(qlinear("QLinearConv", [PIXELS, filters], (U8, 0.1, 0))[0])


def test_missing_input_of_a_qlinear_operator():
    with pytest.raises(ModelError, match=r"QLinearAdd node '.*': input 3 is missing"):
        togi.compile(qlinear("QLinearAdd", [PIXELS], None)[0])
