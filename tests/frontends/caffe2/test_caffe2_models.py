"""Published nets: three with Caffe2's recorded results, eight without weights, and Glow's test files."""

import shutil

import numpy as np
import onnx
import onnx_ir as ir
import pytest
from support.caffe2_nets import binary, fill, net
from support.caffe2_weights import PICTURE, seeded_weights
from support.files import shared_file
from support.peers import relative_error, run_onnxruntime

import togi
from togi.frontends import read_model
from togi.interchange import read_standard
from togi.specialization import Specializer

WIDTH = 8


def recorded(name):
    folder = shared_file(f"caffe2/{name}")
    with np.load(folder / "reference.npz") as arrays:
        inputs, outputs = (
            {key.removeprefix(role): arrays[key] for key in arrays if key.startswith(role)}
            for role in ("input__", "output__")
        )
    return folder, inputs, outputs


def in_togi(folder, inputs):
    return togi.compile(folder, shapes={name: x.shape for name, x in inputs.items()}).run(inputs)


def in_onnxruntime(folder, inputs):
    """Converted without shapes, which is the harder way."""
    proto = ir.to_proto(read_standard(folder))
    onnx.checker.check_model(proto, full_check=True)
    return run_onnxruntime(proto, inputs)


@pytest.mark.parametrize("run", [in_togi, in_onnxruntime])
def test_squeezenet(run):
    folder, inputs, expected = recorded("squeezenet11")
    np.testing.assert_allclose(run(folder, inputs)["softmaxout"], expected["softmaxout"], rtol=1e-4)


@pytest.mark.parametrize("run", [in_togi, in_onnxruntime])
def test_style_transfer(run):
    """The last operator truncates, so the last bit of a float can move a byte."""
    folder, inputs, expected = recorded("style_crayon")
    (actual,), (wanted,) = run(folder, inputs).values(), expected.values()
    differences = np.abs(actual.astype(int) - wanted)
    assert actual.dtype == np.uint8
    assert differences.max() <= 1
    assert differences.mean() < 1e-3


def overlaps(box, others):
    def area(corners):
        return np.prod(np.maximum(corners[..., 2:] - corners[..., :2], 0), axis=-1)

    common = area(np.c_[np.maximum(box[:2], others[:, :2]), np.minimum(box[2:], others[:, 2:])])
    return common / (area(box) + area(others) - common)


@pytest.mark.parametrize("run", [pytest.param(in_togi, marks=pytest.mark.slow), in_onnxruntime])
def test_mask_rcnn(run):
    folder, inputs, expected = recorded("mask_rcnn_2go_int8")
    actual = run(folder, inputs)
    strong = np.flatnonzero(expected["score_nms"] > 0.1)
    assert len(strong) == 3
    assert (actual["score_nms"] > 0.1).sum() <= len(expected["score_nms"])
    for n in strong:
        label = int(expected["class_nms"][n])
        matches = overlaps(expected["bbox_nms"][n], actual["bbox_nms"]) * (actual["class_nms"] == label)
        assert matches.max() >= 0.9
        mask, wanted = actual["mask_fcn_probs"][matches.argmax(), label], expected["mask_fcn_probs"][n, label]
        assert np.mean((mask > 0.5) == (wanted > 0.5)) > 0.85


def with_weights(name, folder, width=WIDTH):
    (source,) = shared_file("caffe2/graph_only").glob(f"{name}_predict_net.*")
    picture, weights = seeded_weights(source, width)
    shutil.copy(source, folder)
    (folder / f"{name}_init_net.pb").write_bytes(binary(net(*(fill(*each) for each in weights.items()))))
    return {picture: np.random.default_rng(1).standard_normal(PICTURE, np.float32)}


# Between them, these have every operator of the eight.
@pytest.mark.slow
@pytest.mark.parametrize("name", ["bvlc_alexnet", "inception_v2", "resnet50"])
def test_a_net_without_weights_compiles_with_seeded_ones(name, tmp_path):
    inputs = with_weights(name, tmp_path)
    (actual,), (expected,) = in_togi(tmp_path, inputs).values(), in_onnxruntime(tmp_path, inputs).values()
    (other,) = in_onnxruntime(tmp_path, {name: 2 * x for name, x in inputs.items()}).values()
    assert relative_error(other, expected) > 1e-3, "the weights hide the input"
    assert relative_error(actual, expected) < 1e-5


@pytest.mark.slow
@pytest.mark.parametrize("name", ["densenet121", "inception_v1", "mobilenet_v2", "vgg19", "zfnet512"])
def test_the_other_nets_without_weights_are_planned(name, tmp_path):
    shapes = dict.fromkeys(with_weights(name, tmp_path), PICTURE)
    specializer = Specializer(tmp_path, "native", shapes, cache=False)
    assert specializer.outputs[0].shape[:2] == (1, WIDTH)
    assert "output 0:" in specializer.describe_stage("plan")


# By reason. Glow's tests pair the files themselves, and some disagree with their weights.
GLOW_REFUSALS = {
    "Int8Conv with quantize_groupwise": ["conv_group_quantized_pred_net"],
    "SparseLabelSplit": ["sparselabelsplit"],
    "its kernel is": [
        "conv_nhwc_predict_net",
        "convtranspose_net",
        "convtranspose_nhwc",
        "dce_test_predict_net",
    ],
    "nothing writes": ["empty_predict_net"],
    "no init net beside it": [
        "convtranspose_pads",
        "elementwise_linear_default_net",
        "elementwise_linear_net",
        "fused_rowwise_quantized_sparse_lengths_sum_predict_net_length1",
        "fused_rowwise_quantized_sparse_lengths_weighted_sum_avg_length_predict_net",
        "prelu",
        "rmsnorm",
    ],
}


def test_glows_nets_load_or_are_refused_for_a_known_reason():
    reasons = {name: reason for reason, names in GLOW_REFUSALS.items() for name in names}
    for path in shared_file("caffe2/glow_ops").iterdir():
        if reason := "is a Caffe2 init net" if "init" in path.stem else reasons.get(path.stem):
            with pytest.raises(togi.TogiError, match=reason):
                read_model(path)
        else:
            assert read_model(path).graph.outputs
