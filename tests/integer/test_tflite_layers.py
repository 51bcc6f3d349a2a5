"""Each quantised TFLite operator against LiteRT's reference kernel."""

import numpy as np
import pytest
from support.peers import run_onnxruntime
from support.quantized import Coded, codes, litert, operators_of, run_togi, steps_apart, tflite_layer, weights
from support.tflite_files import options, schema

import togi
from togi.errors import ModelError
from togi.frontends import read_model

ACTIVATION = schema.ActivationFunctionType
SAME, VALID = schema.Padding.SAME, schema.Padding.VALID
I8, U8, I16 = np.int8, np.uint8, np.int16
EVERY_INT8 = np.arange(-128, 128, dtype=I8)
EVERY_UINT8 = np.arange(256, dtype=U8)


def int32s(*values):
    return np.array(values, np.int32)


def layer(kind, x, shape, settings, output, axis=0, scale=None, zero_point=0):
    """Unless there is one `scale`, the weights have one for each channel."""
    rng, count = np.random.default_rng(0), shape[axis]
    scales = np.float32(rng.uniform(0.002, 0.006, count) if scale is None else scale)
    values = codes(U8, *shape) if x.values.dtype == U8 else codes(I8, *shape).clip(-127)
    bias = rng.integers(-3000, 3000, count).astype(np.int64 if x.values.dtype == I16 else np.int32)
    operands = [x, weights(values, scales, zero_point, axis), weights(bias, scales * np.float32(x.scale))]
    return kind, operands, settings, output


def conv(x, shape, output, stride=1, dilation=1, activation=0, padding=SAME, **quantization):
    settings = options(
        "Conv2D",
        padding=padding,
        strideH=stride,
        strideW=stride,
        dilationHFactor=dilation,
        dilationWFactor=dilation,
        fusedActivationFunction=activation,
    )
    return layer("CONV_2D", x, shape, settings, output, **quantization)


def depthwise(x, shape, output, stride=1, **quantization):
    multiplier = shape[3] // x.values.shape[3]
    settings = options("DepthwiseConv2D", strideH=stride, strideW=stride, depthMultiplier=multiplier)
    return layer("DEPTHWISE_CONV_2D", x, shape, settings, output, axis=3, **quantization)


def dense(x, shape, output, keep=False, **quantization):
    return layer(
        "FULLY_CONNECTED", x, shape, options("FullyConnected", keepNumDims=keep), output, **quantization
    )


def all_pairs(kind, every, first, second, output, activation=0):
    operands = [Coded(every.reshape(-1, 1), *first), Coded(every.reshape(1, -1), *second)]
    return kind, operands, options(kind.title(), fusedActivationFunction=activation), (every.dtype, *output)


def pool(kind, x, size, stride, activation=0):
    settings = options(
        "Pool2D",
        filterHeight=size,
        filterWidth=size,
        strideH=stride,
        strideW=stride,
        fusedActivationFunction=activation,
    )
    return kind, [x], settings, (x.values.dtype, x.scale, x.zero_point)


def unary(kind, every, coding, output, settings=None):
    return kind, [Coded(every, *coding)], settings, (every.dtype, *output)


def image(dtype, channels, scale=0.05, zero_point=0, size=9):
    return Coded(codes(dtype, 1, size, size, channels), scale, zero_point)


def mean(x, output, *axes):
    return "MEAN", [x, int32s(*axes)], options("Reducer", keepDims=len(axes) > 1), (x.values.dtype, *output)


def softmax(dtype, length, scale, output, beta=1.0):
    return unary("SOFTMAX", codes(dtype, 40, length), (scale, 0), output, options("Softmax", beta=beta))


def resize(kind, x, size, **settings):
    name = kind.title().replace("_", "")
    return kind, [x, int32s(size, size)], options(name, **settings), (x.values.dtype, x.scale, x.zero_point)


def joined(first, second, output):
    return "CONCATENATION", [first, second], options("Concatenation", axis=3), output


# With these weights and scales that are powers of two, a quarter of all results are ties.
TYING = [
    Coded(EVERY_INT8.reshape(1, 16, 16, 1), 0.5, 3),
    weights(I8([1, -1, 3]).reshape(3, 1, 1, 1), 0.5),
    weights(int32s(0, 1, 2), 0.25),
]
TYING_ROWS = [Coded(EVERY_INT8.reshape(-1, 1), 0.5, 3), weights(I8([[1], [-1], [3]]), 0.5), TYING[2]]
SATURATING = [
    Coded(np.full((1, 4, 4, 64), 127, I8), 0.05, -128),
    weights(I8([127, -127]).repeat(576).reshape(2, 3, 3, 64), 0.001),
    weights(int32s(0, 0), 0.00005),
]
HALVES = Coded(np.arange(-300, 300, dtype=np.float32) * 0.25, None)

EXACT = {
    "conv": conv(image(I8, 3, zero_point=-7), (19, 3, 3, 3), (I8, 0.1, 5), stride=2),
    "conv relu6": conv(image(I8, 17), (9, 1, 1, 17), (I8, 0.04, -100), activation=ACTIVATION.RELU6),
    "conv dilated": conv(image(I8, 4, zero_point=127), (8, 3, 3, 4), (I8, 0.3, 0), dilation=2, padding=VALID),
    "conv grouped": conv(image(I8, 8, zero_point=9), (6, 3, 3, 4), (I8, 0.2, 0)),
    "conv enlarging": conv(Coded(codes(I8, 1, 4, 4, 1) // 32, 1.0), (4, 1, 1, 1), (I8, 0.002, 0)),
    "conv ties": ("CONV_2D", TYING, options("Conv2D", strideH=1, strideW=1), (I8, 1.0, 1)),
    "conv extremes": ("CONV_2D", SATURATING, options("Conv2D", strideH=1, strideW=1), (I8, 8.0, 0)),
    "conv uint8": conv(
        image(U8, 5, zero_point=120), (7, 3, 3, 5), (U8, 0.2, 130), scale=0.004, zero_point=100
    ),
    "conv int16": conv(image(I16, 5, 0.001), (7, 3, 3, 5), (I16, 0.004, 0), activation=ACTIVATION.RELU),
    "conv int16 deep": conv(image(I16, 600, 0.001, size=3), (3, 3, 3, 600), (I16, 0.04, 0)),
    "depthwise": depthwise(image(I8, 21, zero_point=-128), (1, 3, 3, 21), (I8, 0.1, -3), stride=2),
    "depthwise multiplier": depthwise(image(I8, 3, zero_point=4), (1, 5, 5, 6), (I8, 0.1, 0)),
    "depthwise uint8": depthwise(
        image(U8, 9, zero_point=3), (1, 3, 3, 9), (U8, 0.2, 128), scale=0.004, zero_point=140
    ),
    "dense": dense(Coded(codes(I8, 50, 37), 0.05, -20), (33, 37), (I8, 0.2, 4), scale=0.004),
    "dense by channel": dense(Coded(codes(I8, 50, 37), 0.05, -20), (33, 37), (I8, 0.2, 4)),
    "dense keeping rank": dense(
        Coded(codes(I8, 2, 5, 16), 0.05, 1), (9, 16), (I8, 0.1, 0), True, scale=0.004
    ),
    "dense ties": ("FULLY_CONNECTED", TYING_ROWS, options("FullyConnected"), (I8, 1.0, 1)),
    "dense uint8": dense(
        Coded(codes(U8, 50, 37), 0.05, 120), (33, 37), (U8, 0.2, 128), scale=0.004, zero_point=131
    ),
    "dense int16": dense(Coded(codes(I16, 50, 37), 0.001), (33, 37), (I16, 0.004, 0), scale=0.004),
    "add": all_pairs("ADD", EVERY_INT8, (0.031, -5), (0.077, 20), (0.09, 3)),
    "add ties": all_pairs("ADD", EVERY_INT8, (0.5, 0), (0.25, 1), (1.0, 1)),
    "add relu": all_pairs("ADD", EVERY_UINT8, (0.031, 100), (0.0007, 3), (0.02, 9), ACTIVATION.RELU),
    "add int16": all_pairs("ADD", codes(I16, 200), (0.0031, 0), (0.0077, 0), (0.009, 0)),
    "sub": all_pairs("SUB", EVERY_INT8, (0.031, -5), (0.077, 20), (0.09, 3), ACTIVATION.RELU_N1_TO_1),
    "mul": all_pairs("MUL", EVERY_INT8, (0.031, -5), (0.004, -128), (0.03, 3)),
    # Here the ratio of the scales, taken in float32, would tip some results over.
    "mul near ties": all_pairs("MUL", EVERY_INT8, (0.005199999, 0), (0.008469022, 0), (0.003728968, 0)),
    "mul ties": all_pairs("MUL", EVERY_UINT8, (0.5, 128), (0.25, 128), (2.0, 127)),
    "mul int16": all_pairs("MUL", codes(I16, 200), (0.0031, 0), (0.0007, 0), (0.05, 0)),
    "mean": mean(image(I8, 300, zero_point=-128, size=7), (0.033, -128), 1, 2),
    "mean same scale": mean(image(I8, 300, zero_point=3, size=2), (0.05, 3), 1, 2),
    "mean last axis": mean(image(U8, 6, zero_point=100), (0.03, 90), -1),
    "average pool": pool("AVERAGE_POOL_2D", image(I8, 11, zero_point=17), 2, 2),
    "average pool uint8": pool("AVERAGE_POOL_2D", image(U8, 11, zero_point=117), 3, 1, ACTIVATION.RELU),
    "average pool int16": pool("AVERAGE_POOL_2D", image(I16, 11), 2, 1),
    "max pool": pool("MAX_POOL_2D", image(I8, 11, zero_point=17), 3, 2, ACTIVATION.RELU6),
    "max pool int16": pool("MAX_POOL_2D", image(I16, 11), 2, 2),
    "concatenation": joined(image(I8, 3), image(I8, 5), (I8, 0.05, 0)),
    "pad": (
        "PAD",
        [image(I8, 3, zero_point=-9), int32s([0, 0], [1, 2], [0, 1], [0, 3])],
        None,
        (I8, 0.05, -9),
    ),
    "pad with a value": (
        "PADV2",
        [image(U8, 3), int32s([0, 0], [1, 2], [0, 1], [0, 0]), weights(U8([77]), 0.05)],
        None,
        (U8, 0.05, 0),
    ),
    "reshape": ("RESHAPE", [image(I8, 2), int32s(9, 18)], None, (I8, 0.05, 0)),
    "resize nearest": resize("RESIZE_NEAREST_NEIGHBOR", image(I8, 3), 20),
    "hard swish": unary("HARD_SWISH", EVERY_INT8, (0.2018, -39), (0.1325, -125)),
    "hard swish fine": unary("HARD_SWISH", EVERY_UINT8, (0.007, 130), (0.003, 100)),
    "logistic": unary("LOGISTIC", EVERY_INT8, (0.07, 11), (1 / 256, -128)),
    "logistic coarse": unary("LOGISTIC", EVERY_UINT8, (3.0, 128), (1 / 256, 0)),
    "tanh": unary("TANH", EVERY_INT8, (0.03, -4), (1 / 128, 0)),
    "relu": unary("RELU", EVERY_INT8, (0.03, -4), (0.017, -128)),
    "relu6": unary("RELU6", EVERY_UINT8, (0.1, 100), (0.1, 100)),
    "softmax": softmax(I8, 100, 0.1, (1 / 256, -128)),
    "softmax coarse": softmax(I8, 7, 0.9, (1 / 256, -128)),
    "softmax beta": softmax(U8, 12, 0.05, (1 / 256, 0), beta=0.3),
    "softmax int16": softmax(I16, 12, 0.0002, (1 / 32768, 0)),
    "softmax int16 long": softmax(I16, 300, 0.00003, (1 / 32768, 0)),
    "requantize": ("QUANTIZE", [Coded(EVERY_INT8, 0.03, -4)], None, (I8, 0.06, 7)),
    "int8 to uint8": ("QUANTIZE", [Coded(EVERY_INT8, 0.03, -4)], None, (U8, 0.03, 124)),
    "int16 to int8": ("QUANTIZE", [Coded(codes(I16, 999), 0.0003)], None, (I8, 0.06, 7)),
    "quantize": ("QUANTIZE", [HALVES], None, (I8, 0.5, 1)),
    "concatenation rescaling": joined(image(U8, 3, 0.0513, 100), image(U8, 5, 0.0217, 7), (U8, 0.0409, 90)),
    "resize bilinear int8": resize("RESIZE_BILINEAR", image(I8, 3, size=8), 16, halfPixelCenters=True),
}
# LiteRT's kernels for these have roundings of their own, which togi does not copy.
CLOSE = {
    "concatenation near ties": joined(image(U8, 3, 0.05, 100), image(U8, 5, 0.021, 7), (U8, 0.04, 90)),
    "resize bilinear": resize("RESIZE_BILINEAR", image(U8, 3), 20, alignCorners=True),
    "leaky relu": unary("LEAKY_RELU", EVERY_INT8, (0.03, -4), (0.02, -70), options("LeakyRelu", alpha=0.2)),
}
IN_FLOAT = {
    "abs": unary("ABS", EVERY_INT8, (0.03, -4), (0.02, -128)),
    "squared difference": ("SQUARED_DIFFERENCE", [image(I8, 2), image(I8, 1)], None, (I8, 0.5, -128)),
}


@pytest.mark.parametrize("name", EXACT | CLOSE | IN_FLOAT)
def test_fast_rounding_is_within_one_step(name):
    content, feeds = tflite_layer(*(EXACT | CLOSE | IN_FLOAT)[name])
    expected = litert(content, "reference")(feeds)
    assert len(np.unique(expected)) > 1
    assert steps_apart(run_togi(content, feeds), expected) <= 1


@pytest.mark.parametrize("name", EXACT | CLOSE)
def test_reference_rounding(name):
    content, feeds = tflite_layer(*(EXACT | CLOSE)[name])
    apart = steps_apart(run_togi(content, feeds, "reference"), litert(content, "reference")(feeds))
    assert apart <= (name in CLOSE)


@pytest.mark.parametrize("name", EXACT | CLOSE | IN_FLOAT)
def test_only_operators_without_an_integer_form_dequantise(name):
    content, _ = tflite_layer(*(EXACT | CLOSE | IN_FLOAT)[name])
    assert ("togi.Dequantize" in operators_of(content)) == (name in IN_FLOAT)


@pytest.mark.parametrize("name", ["conv", "depthwise uint8", "dense int16", "add", "softmax beta"])
def test_the_imported_graph_is_standard_onnx(name):
    content, feeds = tflite_layer(*EXACT[name])
    assert (
        steps_apart(run_onnxruntime(read_model(content), feeds)["y0"], litert(content, "reference")(feeds))
        <= 1
    )


def test_dequantize():
    content, feeds = tflite_layer("DEQUANTIZE", [Coded(EVERY_INT8, 0.03, -4)], None, (np.float32, None))
    np.testing.assert_array_equal(run_togi(content, feeds), litert(content, "reference")(feeds), strict=True)


@pytest.mark.parametrize(
    ("rounding", "expected"), [("fast", [0, 2, 0, 0, 127, -128]), ("reference", [1, 2, -1, 0, 127, -128])]
)
def test_quantize_on_ties_and_far_beyond_the_range(rounding, expected):
    reals = Coded(np.float32([0.25, 0.75, -0.25, 0.24999999, 1e30, -np.inf]), None)
    assert run_togi(*tflite_layer("QUANTIZE", [reals], None, (I8, 0.5, 0)), rounding).tolist() == expected


def test_specs_carry_their_quantization():
    model = togi.compile(tflite_layer("QUANTIZE", [Coded(EVERY_INT8, 0.5, -4)], None, (U8, 0.25, 7))[0])
    found = [
        (s.dtype, s.quantization.scale, s.quantization.zero_point) for s in (*model.inputs, *model.outputs)
    ]
    assert found == [(I8, 0.5, -4), (U8, 0.25, 7)]


@pytest.mark.parametrize("scale", [0, -0.5, np.nan, np.inf])
@pytest.mark.parametrize("culprit", ["x0", "x1", "y0"])
def test_impossible_scale_names_the_tensor(culprit, scale):
    scales = {"x0": 0.5, "x1": 0.5, "y0": 0.5, culprit: scale}
    operands = [Coded(codes(I8, 1, 2), scales["x0"]), weights(codes(I8, 2, 2), [0.5, scales["x1"]])]
    content, _ = tflite_layer("FULLY_CONNECTED", operands, options("FullyConnected"), (I8, scales["y0"], 0))
    with pytest.raises(ModelError, match=f"tensor '{culprit}' has .*scale"):
        togi.compile(content)


@pytest.mark.parametrize(
    ("filters", "message"),
    [
        (weights(codes(I8, 2, 2), [0.5] * 3), "tensor 'x1' has 3 scales"),
        (weights(codes(I8, 2, 2), 0.5, 300), "tensor 'x1' has a zero point of 300"),
    ],
)
def test_impossible_weights_name_the_tensor(filters, message):
    operands = [Coded(codes(I8, 1, 2), 0.5), filters]
    with pytest.raises(ModelError, match=message):
        togi.compile(tflite_layer("FULLY_CONNECTED", operands, options("FullyConnected"), (I8, 1, 0))[0])
