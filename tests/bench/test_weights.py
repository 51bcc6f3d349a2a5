import collections
import math

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from support.files import absent, shared_file

from togi.bench.engines import ONNX_RUNTIME, Workload
from togi.bench.mobilenet import mobilenet_v2
from togi.bench.weights import with_seeded_weights, without_final_softmax
from togi.seeded import seeded_inputs
from togi.specs import TensorSpec

SMALL_NETS = ["densenet121", "inception_v1", "inception_v2", "resnet50", "shufflenet", "squeezenet"]
LARGE_NETS = [pytest.param(name, marks=pytest.mark.slow) for name in ["bvlc_alexnet", "vgg19", "zfnet512"]]


def light(name):
    return onnx.load(shared_file(f"onnx/light_{name}.onnx"))


def logits(path, input_name, seed):
    inputs = seeded_inputs([TensorSpec(input_name, (1, 3, 224, 224), np.dtype(np.float32))], seed)
    session = ONNX_RUNTIME.load(Workload(path, inputs, threads=1))
    session.infer()
    (values,) = session.outputs().values()
    return values


def assert_gives_useful_logits(model, path):
    if not ONNX_RUNTIME.installed:
        absent("ONNX Runtime is not installed")
    (image,) = model.graph.input
    onnx.save(model, path)
    first, second = (logits(path, image.name, seed) for seed in (0, 1))
    path.unlink()  # up to 575 MB
    assert 0.1 < first.std() < 10
    # The input must matter far more than the 1e-4 to which engines are compared.
    assert np.linalg.norm(first - second) > 5e-3 * np.linalg.norm(first)


@pytest.mark.parametrize("name", SMALL_NETS + LARGE_NETS)
def test_seeded_activations_neither_explode_nor_vanish(name, tmp_path):
    model = without_final_softmax(with_seeded_weights(light(name)))
    assert not {"ConstantOfShape", "Softmax"} & {node.op_type for node in model.graph.node}
    assert_gives_useful_logits(model, tmp_path / "net.onnx")


def test_the_seed_decides_the_weights_and_the_original_is_untouched():
    model = light("squeezenet")
    seeded = with_seeded_weights(model, 1)
    onnx.checker.check_model(without_final_softmax(seeded), full_check=True)
    assert seeded == with_seeded_weights(model, 1)
    assert seeded != with_seeded_weights(model, 2)
    assert model == light("squeezenet")


def test_constants_that_are_not_weights_are_kept():
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        net (int64[2] x, float[2] y) => (int64[2] sum, float[2] clipped)
        <int64[1] shape = {2}, float low = {-3}> {
            ones = ConstantOfShape <value = int64[1] {1}> (shape)
            sum = Add(x, ones)
            clipped = Clip(y, low)
        }""")
    assert with_seeded_weights(model) == model


def test_only_a_final_softmax_is_removed():
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        net (float[2] x) => (float[2] y) { attention = Softmax(x) y = Softmax <axis = 0> (attention) }""")
    stripped = without_final_softmax(model)
    onnx.checker.check_model(stripped)
    assert [node.op_type for node in stripped.graph.node] == ["Softmax", "Identity"]


def test_mobilenet_v2_has_the_published_structure():
    model = mobilenet_v2()
    onnx.checker.check_model(model, full_check=True)
    operators = collections.Counter(node.op_type for node in model.graph.node)
    assert (operators["Conv"], operators["Clip"], operators["Add"]) == (52, 35, 10)
    trainable = [t for t in model.graph.initializer if t.name.endswith(("weight", "scale", "bias"))]
    assert sum(math.prod(tensor.dims) for tensor in trainable) == 3_504_872
    variances = [numpy_helper.to_array(t) for t in model.graph.initializer if t.name.endswith("variance")]
    assert min(variance.min() for variance in variances) > 0


def test_mobilenet_v2_gives_useful_logits(tmp_path):
    assert_gives_useful_logits(mobilenet_v2(), tmp_path / "net.onnx")
