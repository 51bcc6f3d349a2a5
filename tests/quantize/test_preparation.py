import numpy as np
import onnx
import onnx_ir as ir
import pytest
from support.graphs import floats, integers, model_of, node, noise
from support.peers import relative_error, run_onnxruntime

from togi.frontends import read_model
from togi.quantize.preparation import prepare

IMAGE, ROWS = noise(1, 4, 4, 4), noise(3, 4)
CONSTANTS = {
    "w": noise(4, 4, 1, 1),
    "matrix": noise(4, 4),
    "vector": noise(4),
    "channels": noise(4, 1, 1),
    "variance": noise(4) ** 2,
    "scalar": floats(0.3),
    "zero": floats(0),
    "filter_shape": integers(4, 4, 1, 1),
}
CONV = node("Conv", "x w", "a")
TO_LAST, TO_FIRST = {"perm": (0, 2, 3, 1)}, {"perm": (0, 3, 1, 2)}


def operators_after_preparing(nodes, x, outputs="y", opset=19):
    """Checks too that the result is valid and computes the same."""
    proto = model_of(nodes, {"x": x}, CONSTANTS, outputs, opset)
    prepared = prepare(read_model(proto), {"x": x})
    onnx.checker.check_model(ir.to_proto(prepared), full_check=True)
    actual, expected = (run_onnxruntime(model, {"x": x}) for model in (prepared, proto))
    assert list(actual) == list(expected)
    assert max(relative_error(actual[name], expected[name]) for name in expected) < 1e-6
    return " ".join(node.op_type for node in prepared.graph)


@pytest.mark.parametrize("opset", [7, 9, 13, 19])
@pytest.mark.parametrize("producer", ["Conv", "ConvTranspose"])
def test_batch_normalisation_and_scales_fold_in_any_opset(producer, opset):
    nodes = [
        node("Reshape", "matrix filter_shape", "filter"),
        node(producer, "x filter vector", "a"),
        node("BatchNormalization", "a vector variance vector variance", "b", epsilon=0.1),
        node("Mul", "channels b", "c"),
        node("Sub", "scalar c", "d"),
        node("Div", "d channels", "e"),
        node("Sub", "e channels"),
    ]
    assert operators_after_preparing(nodes, IMAGE, opset=opset) == producer


@pytest.mark.parametrize(
    "product",
    [
        node("MatMul", "x matrix", "a"),
        node("Gemm", "x matrix scalar", "a", alpha=2.0, beta=-3.0, transB=1),
    ],
)
def test_a_matrix_product_takes_its_bias(product):
    assert operators_after_preparing([product, node("Add", "a vector")], ROWS) == "Gemm"


def test_a_batched_product_takes_a_scale_but_has_no_bias():
    nodes = [node("MatMul", "x matrix", "a"), node("Mul", "a vector", "b"), node("Add", "b vector")]
    assert operators_after_preparing(nodes, IMAGE) == "MatMul Add"


@pytest.mark.parametrize(
    ("reader", "outputs"),
    [
        (node("Mul", "a vector"), "y"),  # along the width, which is as long as the channels
        (node("Div", "scalar a"), "y"),
        (node("Mul", "a a"), "y"),
        (node("Mul", "a scalar"), "y a"),
    ],
)
def test_what_is_not_a_private_scale_by_channel_stays(reader, outputs):
    assert operators_after_preparing([CONV, reader], IMAGE, outputs) == f"Conv {reader.op_type}"


def test_transposes_cancel_through_elementwise_operators():
    nodes = [
        CONV,
        node("Transpose", "a", "b", **TO_LAST),
        node("Mul", "b vector", "c"),
        node("Clip", "c zero", "d"),
        node("Add", "d d", "e"),
        node("Transpose", "e", "f", **TO_FIRST),
        node("Conv", "f w", "g"),
        node("Transpose", "g", "h", **TO_LAST),
        node("Relu", "h"),
    ]
    assert operators_after_preparing(nodes, IMAGE) == "Conv Clip Add Conv Relu Transpose"


@pytest.mark.parametrize("reader", [node("Add", "a x"), node("Transpose", "a", **TO_FIRST)])
def test_a_transpose_stays_for_a_plain_operand_or_an_output(reader):
    nodes = [node("Transpose", "x", "a", **TO_LAST), reader]
    assert operators_after_preparing(nodes, IMAGE) == f"Transpose {reader.op_type}"


def test_free_dimensions_stay_free():
    nodes = [CONV, node("Shape", "x", "shape"), node("Reshape", "a shape")]
    proto = model_of(nodes, {"x": IMAGE}, CONSTANTS)
    proto.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    batch = {"x": noise(3, 4, 4, 4)}
    prepared = prepare(read_model(proto), {"x": IMAGE})
    np.testing.assert_array_equal(run_onnxruntime(prepared, batch)["y"], run_onnxruntime(proto, batch)["y"])
