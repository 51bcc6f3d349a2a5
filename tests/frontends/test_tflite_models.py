"""Whole TFLite files: their results, their signatures and their errors."""

import numpy as np
import pytest
from support.real_models import FLOAT_TFLITE, tflite_file, with_float_weights
from support.tflite_files import Input, one_operator, options, pack, schema, unpack

from togi.errors import ModelError, UnsupportedError
from togi.frontends import external_files, input_specs, output_specs, read_model
from togi.specs import TensorSpec


@pytest.mark.parametrize("name", FLOAT_TFLITE)
def test_real_model(name, assert_matches_litert):
    model = assert_matches_litert(tflite_file(name))
    names = [node.name for node in model.graph]
    assert len(set(names)) == len(names)
    assert not any("auto_pad" in node.attributes for node in model.graph)
    assert external_files(model) == []


def test_dynamic_range_model_runs_in_float(assert_matches_litert):
    # On the file itself LiteRT rounds the activations to eight bits too, so it is the less exact of the two.
    content = tflite_file("mlperf_tiny_kws_dynamic_range").read_bytes()
    assert_matches_litert(content, oracle=with_float_weights(content))


def test_float16_weights_are_folded():
    graph = read_model(tflite_file("blazeface_front_fp16")).graph
    weights = [node.inputs[1].const_value.numpy() for node in graph if node.op_type == "Conv"]
    assert {array.dtype for array in weights} == {np.dtype(np.float32)}


def test_signature_keeps_layout_and_free_batch():
    model = read_model(tflite_file("mlperf_tiny_vww_fp32"))
    assert input_specs(model) == (TensorSpec("input_1", (None, 96, 96, 3), np.dtype(np.float32)),)
    assert output_specs(model) == (TensorSpec("Identity", (None, 2), np.dtype(np.float32)),)


def test_signature_keeps_quantization():
    model = one_operator("ADD", [Input((2,)), Input((2,)), Input((2,), dtype=np.uint8)])
    graph = model.subgraphs[0]
    graph.tensors[2].quantization = schema.QuantizationParametersT(scale=[0.5], zeroPoint=[3])
    graph.operators[0].inputs = [0, 1]
    *plain, quantised = input_specs(read_model(pack(model)))
    assert (quantised.quantization.scale, quantised.quantization.zero_point) == (0.5, 3)
    assert [spec.quantization for spec in plain] == [None, None]


def test_inputs_and_outputs_keep_names_that_other_tensors_share(assert_matches_litert):
    model = unpack(tflite_file("hello_world_fp32").read_bytes())
    graph = model.subgraphs[0]
    for index, tensor in enumerate(graph.tensors):
        tensor.name = "x" if index in graph.inputs else "y"
    assert_matches_litert(pack(model))


def test_output_that_is_an_input_or_repeated():
    model = one_operator("RELU", [Input((2,))])
    model.subgraphs[0].outputs = [1, 0, 1]
    assert [spec.name for spec in output_specs(read_model(pack(model)))] == ["y0", "x0", "y0/Identity"]


def test_weights_stored_after_the_flatbuffer():
    weights = np.float32([1, 2])
    model = one_operator("ADD", [Input((2,)), weights])
    model.buffers[1] = schema.BufferT(offset=1024, size=weights.nbytes)
    graph = read_model(pack(model).ljust(1024, b"\0") + weights.tobytes()).graph
    np.testing.assert_array_equal(graph.initializers["x1"].const_value.numpy(), weights)


def test_unsupported_operators_are_listed_together():
    model = unpack(tflite_file("hello_world_fp32").read_bytes())
    graph = model.subgraphs[0]
    first, _, last = graph.operators
    custom, call = schema.BuiltinOperator.CUSTOM, schema.BuiltinOperator.CALL
    model.operatorCodes += [schema.OperatorCodeT(custom, "FlexErf"), schema.OperatorCodeT(call)]
    first.opcodeIndex, last.opcodeIndex = 1, 2
    graph.tensors[first.outputs[0]].name, graph.tensors[last.outputs[0]].name = "head", "tail"
    with pytest.raises(UnsupportedError, match=r"FlexErf: 'head'\n  CALL: 'tail'\n.*SELECT_TF_OPS"):
        read_model(pack(model))


def test_stale_shapes_are_refused():
    model = unpack(tflite_file("mlperf_tiny_resnet8_fp32").read_bytes())
    image = model.subgraphs[0].tensors[model.subgraphs[0].inputs[0]]
    image.shape, image.shapeSignature = [1, 33, 33, 3], None
    with pytest.raises(UnsupportedError, match="CONV_2D whose recorded input and output sizes disagree"):
        read_model(pack(model))


@pytest.mark.parametrize(
    ("operator", "message"),
    [
        (one_operator("ADD", [Input((2,))]), "ADD 'y0' is malformed.*lacks input 1"),
        (one_operator("RELU", [Input((2,))], outputs=2), "2 outputs instead of 1"),
        (one_operator("MAX_POOL_2D", [Input((1, 2, 2, 1))], options("Pool2D")), "not all positive"),
    ],
)
def test_malformed_operator(operator, message):
    with pytest.raises(ModelError, match=message):
        read_model(pack(operator))


def test_empty_parameter_of_a_huge_shape_is_not_expanded():
    hollow, one = np.empty((2**30, 0), np.int32), np.ones(1, np.int32)
    with pytest.raises(ModelError, match="STRIDED_SLICE 'y0' is malformed"):
        read_model(pack(one_operator("STRIDED_SLICE", [Input((4,)), hollow, one, one])))
