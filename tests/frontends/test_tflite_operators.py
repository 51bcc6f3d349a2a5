"""Forms of the builtins that the cases of `test_tflite_builtins.py` cannot describe."""

import numpy as np
import pytest
from support.tflite_files import Input, one_operator, options, pack, schema

from togi.errors import UnsupportedError
from togi.frontends import read_model

BLOCK = Input((3, 4, 5))


def weights(*shape):
    return np.random.default_rng(1).normal(size=shape).astype(np.float32)


@pytest.mark.parametrize("extent", [6, 7])
@pytest.mark.parametrize("stride", [1, 2])
def test_same_padding_of_a_free_size(assert_matches_litert, extent, stride):
    operands = [Input((1, 4, 4, 2), free=(1, 2)), weights(3, 3, 3, 2), weights(3)]
    model = one_operator("CONV_2D", operands, options("Conv2D", strideH=stride, strideW=stride))
    assert_matches_litert(pack(model), free_extent=extent)


def test_fused_activation_that_has_no_counterpart():
    model = one_operator(
        "ADD", [BLOCK, BLOCK], options("Add", fusedActivationFunction=schema.ActivationFunctionType.SIGN_BIT)
    )
    with pytest.raises(UnsupportedError, match="ADD with fused activation 5: 'y0'"):
        read_model(pack(model))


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
