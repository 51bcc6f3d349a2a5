"""Each converter against LiteRT, on models of one operator."""

import numpy as np
import pytest
from support.files import shared_file
from support.tflite_files import Input, one_operator, options, pack, schema

from togi.errors import UnsupportedError
from togi.frontends import read_model

GLOW_MODELS = """
    abs add add_broadcast arg_max arg_min avgpool2d_same avgpool2d_valid cast_f32_to_int32 ceil concat
    concat_neg_axis conv2d_relu conv2d_same conv2d_valid cos depth_to_space depthwise_conv2d_c1_m1
    depthwise_conv2d_c1_m2 depthwise_conv2d_c2_m1 depthwise_conv2d_c2_m2 div div_broadcast equal exp floor
    fully_connected gather_axis1 greater greater_equal hardSwish leaky_relu less less_equal log
    log_softmax logical_and logical_not logical_or max max_broadcast maxpool2d_same maxpool2d_valid
    mean_keep_dims mean_multiple_axis_keep_dims mean_multiple_axis_no_keep_dims mean_no_keep_dims min
    min_broadcast mul mul_broadcast neg not_equal pack pad pow prelu relu relu6 relu_n1to1 reshape
    reshape_neg_shape resize_bilinear resize_nearest round rsqrt sigmoid sin slice slice_neg_size softmax
    space_to_depth split sqrt square strided_slice_test0 strided_slice_test1 strided_slice_test2
    strided_slice_test3 strided_slice_test4 strided_slice_test5 strided_slice_test6 sub sub_broadcast tanh
    tile transpose unpack
"""
SAME, VALID = schema.Padding.SAME, schema.Padding.VALID
ACTIVATION = schema.ActivationFunctionType
IMAGE = Input((2, 9, 8, 4))
BLOCK = Input((3, 4, 5))


def weights(*shape):
    return np.random.default_rng(1).normal(size=shape).astype(np.float32)


def ints(*values):
    return np.array(values, np.int32)


@pytest.fixture
def check(assert_matches_litert):
    return lambda *args, **kwargs: assert_matches_litert(pack(one_operator(*args, **kwargs)))


@pytest.mark.parametrize("name", GLOW_MODELS.split())
def test_model_from_the_tensorflow_converter(name, assert_matches_litert):
    assert_matches_litert(shared_file(f"tflite/glow_ops/{name}.tflite"))


@pytest.mark.parametrize("padding", [SAME, VALID])
@pytest.mark.parametrize(
    "window",
    [
        {"strideH": 2, "strideW": 1},
        {"strideH": 4, "strideW": 3},
        {"strideH": 1, "strideW": 2, "dilationHFactor": 2, "dilationWFactor": 3},
    ],
)
class TestConvolution:
    @pytest.mark.parametrize("groups", [1, 2])
    def test_dense_and_grouped(self, check, padding, window, groups):
        operands = [IMAGE, weights(6, 3, 2, 4 // groups), weights(6)]
        check("CONV_2D", operands, options("Conv2D", padding=padding, **window))

    def test_depthwise_with_multiplier(self, check, padding, window):
        operands = [IMAGE, weights(1, 3, 2, 12), weights(12)]
        settings = options("DepthwiseConv2D", padding=padding, depthMultiplier=3, **window)
        check("DEPTHWISE_CONV_2D", operands, settings)


def test_convolution_with_weights_fed_at_run_time(check):
    check("CONV_2D", [IMAGE, Input((6, 3, 2, 4)), weights(6)], options("Conv2D", strideH=1, strideW=1))


@pytest.mark.parametrize("extent", [6, 7])
@pytest.mark.parametrize("stride", [1, 2])
def test_same_padding_of_a_free_size(assert_matches_litert, extent, stride):
    operands = [Input((1, 4, 4, 2), free=(1, 2)), weights(3, 3, 3, 2), weights(3)]
    model = one_operator("CONV_2D", operands, options("Conv2D", strideH=stride, strideW=stride))
    assert_matches_litert(pack(model), free_extent=extent)


@pytest.mark.parametrize("kind", ["AVERAGE_POOL_2D", "MAX_POOL_2D"])
def test_pool_ignores_padding(check, kind):
    check(kind, [IMAGE], options("Pool2D", padding=SAME, strideH=2, strideW=3, filterHeight=4, filterWidth=3))


@pytest.mark.parametrize("activation", [ACTIVATION.RELU, ACTIVATION.RELU6, ACTIVATION.RELU_N1_TO_1])
def test_fused_activation(check, activation):
    check("MUL", [BLOCK, 9 * weights(5)], options("Mul", fusedActivationFunction=activation))


def test_fused_activation_that_has_no_counterpart():
    model = one_operator("ADD", [BLOCK, BLOCK], options("Add", fusedActivationFunction=ACTIVATION.SIGN_BIT))
    with pytest.raises(UnsupportedError, match="ADD with fused activation 5: 'y0'"):
        read_model(pack(model))


@pytest.mark.parametrize("bias", [weights(7), None])
@pytest.mark.parametrize(("depth", "keep"), [(5, True), (5, False), (20, False)])
def test_fully_connected(check, bias, depth, keep):
    check("FULLY_CONNECTED", [BLOCK, weights(7, depth), bias], options("FullyConnected", keepNumDims=keep))


@pytest.mark.parametrize("size", [(18, 16), (13, 5), (1, 3)])
@pytest.mark.parametrize("grid", [{}, {"alignCorners": True}, {"halfPixelCenters": True}])
@pytest.mark.parametrize(
    ("kind", "name"),
    [("RESIZE_BILINEAR", "ResizeBilinear"), ("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor")],
)
def test_resize(check, kind, name, grid, size):
    check(kind, [IMAGE, ints(*size)], options(name, **grid))


@pytest.mark.parametrize("axes", [ints(0, -1, 2), np.array(1, np.int32)])
@pytest.mark.parametrize("kind", ["MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD"])
def test_reduction(check, kind, axes):
    check(kind, [BLOCK, axes], options("Reducer"))


@pytest.mark.parametrize(
    ("begin", "end", "strides", "masks"),
    [
        ([0, 3, -1], [0, 0, 0], [-1, -2, 1], {"beginMask": 1, "endMask": 1, "shrinkAxisMask": 4}),
        ([1, 0, 1], [2, 0, 4], [1, 1, 2], {"ellipsisMask": 2, "shrinkAxisMask": 1}),
        ([0, 1, 0, 2], [0, 3, 0, 3], [1, 1, 1, 1], {"newAxisMask": 5, "shrinkAxisMask": 8}),
        ([0, 0], [0, 0], [1, 1], {"ellipsisMask": 1, "newAxisMask": 2}),
        ([1, 1, 2], [1, 2, 3], [1, 1, 1], {"offset": True}),
    ],
)
def test_strided_slice(check, begin, end, strides, masks):
    operands = [BLOCK, ints(*begin), ints(*end), ints(*strides)]
    check("STRIDED_SLICE", operands, options("StridedSlice", **masks))


@pytest.mark.parametrize(
    ("kind", "operands", "settings"),
    [
        ("DEQUANTIZE", [Input((4,), dtype=np.float16)], None),
        ("GATHER", [BLOCK, ints([2, 0], [1, 1])], options("Gather", axis=0)),
        ("ELU", [BLOCK], None),
        ("EXPAND_DIMS", [BLOCK, ints(-2)], None),
        ("PADV2", [BLOCK, ints([0, 1], [2, 0], [1, 3]), weights(1)], None),
        ("RELU_0_TO_1", [BLOCK], None),
        ("RESHAPE", [BLOCK], options("Reshape", newShape=[-1, 6])),
        ("SELECT_V2", [Input((4, 1), dtype=np.bool_), BLOCK, weights(5)], None),
        ("SOFTMAX", [BLOCK], options("Softmax", beta=0.25)),
        ("SQUARED_DIFFERENCE", [BLOCK, weights(5)], None),
        ("SQUEEZE", [Input((1, 3, 1))], options("Squeeze")),
        ("SUM", [BLOCK, ints()], options("Reducer")),
        ("TRANSPOSE", [BLOCK, ints(-1, 0, 1)], None),
    ],
)
def test_operator(check, kind, operands, settings):
    check(kind, operands, settings)


def test_shape(check):
    check("SHAPE", [BLOCK], options("Shape", outType=schema.TensorType.INT32), output_dtype=np.int32)


def test_reshape_to_a_shape_fed_at_run_time(assert_matches_litert):
    model = one_operator("RESHAPE", [BLOCK, Input((2,), dtype=np.int32)])
    shape_of_other = one_operator("SHAPE", [], options("Shape", outType=schema.TensorType.INT32))
    graph = model.subgraphs[0]
    graph.tensors.append(schema.TensorT(name="other", shape=[6, 10]))
    graph.inputs = [0, 3]
    (shape,) = shape_of_other.subgraphs[0].operators
    shape.opcodeIndex, shape.inputs, shape.outputs = 1, [3], [1]
    model.operatorCodes += shape_of_other.operatorCodes
    graph.operators.insert(0, shape)
    assert_matches_litert(pack(model))


def test_axes_computed_at_run_time_are_unsupported():
    with pytest.raises(UnsupportedError, match="MEAN with parameters that are computed at run time"):
        read_model(pack(one_operator("MEAN", [BLOCK, Input((1,), dtype=np.int32)])))
