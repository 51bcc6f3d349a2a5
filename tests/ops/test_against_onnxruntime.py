"""What ONNX's own cases leave out: drawn geometries, older opsets, and conversions."""

import numpy as np
import pytest
from support.graphs import floats, integers, model_of, node, noise, single
from support.peers import relative_error, run_onnxruntime

SEEDS = range(20)
IMAGE = noise(2, 4, 5, 6)
CHANNELS = noise(4)
BOXES = floats([[1, 1.5, 1.5, 4], [-3, -2, 9, 8]])


def assert_agrees(run, model, feeds):
    expected = run_onnxruntime(model, feeds)
    for name, actual in run(model, feeds).items():
        assert actual.dtype == expected[name].dtype
        assert relative_error(actual, expected[name]) < 1e-5


def draw_window(random):
    rank = random.integers(1, 4)
    kernel, strides, dilations = (random.integers(1, high, rank) for high in (4, 4, 3))
    pads = random.integers(0, np.tile(kernel, 2))
    extents = (kernel - 1) * dilations + 1 + random.integers(0, 6, rank)
    attributes = {"kernel_shape": kernel, "strides": strides, "dilations": dilations, "pads": pads}
    return extents.tolist(), {name: values.tolist() for name, values in attributes.items()}


@pytest.mark.parametrize("seed", SEEDS)
def test_conv(run, seed):
    random = np.random.default_rng(seed)
    extents, window = draw_window(random)
    batch, groups, channels, outputs = random.integers(1, 4, 4).tolist()
    x, weights = (
        noise(batch, groups * channels, *extents),
        noise(groups * outputs, channels, *window["kernel_shape"]),
    )
    assert_agrees(run, *single("Conv", x, weights, noise(groups * outputs), group=groups, **window))


@pytest.mark.parametrize("seed", SEEDS)
def test_conv_transpose(run, seed):
    random = np.random.default_rng(seed)
    extents, window = draw_window(random)
    window["output_padding"] = random.integers(0, window["strides"]).tolist()
    batch, groups, channels, outputs = random.integers(1, 4, 4).tolist()
    x, weights = (
        noise(batch, groups * channels, *extents),
        noise(groups * channels, outputs, *window["kernel_shape"]),
    )
    assert_agrees(run, *single("ConvTranspose", x, weights, noise(groups * outputs), group=groups, **window))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("operator", ["MaxPool", "AveragePool"])
def test_pool(run, operator, seed):
    random = np.random.default_rng(seed)
    extents, window = draw_window(random)
    if operator == "AveragePool":
        window["count_include_pad"] = seed // 2 % 2
        if window["count_include_pad"] and seed % 2:
            del window["dilations"]  # With `ceil_mode` too, that form is refused.
    assert_agrees(run, *single(operator, noise(2, 3, *extents), ceil_mode=seed % 2, opset=22, **window))


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("coordinates", ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"])
def test_resize(run, mode, coordinates):
    attributes = {"mode": mode, "coordinate_transformation_mode": coordinates}
    assert_agrees(run, *single("Resize", IMAGE, None, floats([1, 1, 2, 0.75]), **attributes))


CASES = {
    "BatchNormalization-7 by position": single(
        "BatchNormalization", IMAGE, *(abs(noise(4, 5, 6, seed=n)) for n in range(4)), spatial=0, opset=7
    ),
    "Clip-7": single("Clip", IMAGE, min=-0.5, max=0.25, opset=7),
    "Clip-7 from above": single("Clip", IMAGE, max=0.25, opset=7),
    "ConvTranspose SAME_LOWER": single(
        "ConvTranspose", IMAGE, noise(4, 2, 3, 3), strides=[2, 2], auto_pad="SAME_LOWER"
    ),
    "Resize of one row": single("Resize", noise(1, 3, 1, 4), None, floats([1, 1, 5, 2]), mode="linear"),
    "CumSum": single("CumSum", noise(3, 37), np.array(1), exclusive=1, reverse=1),
    "Einsum of three": single("Einsum", IMAGE, noise(6, 3), noise(4, 3), equation="b c h w, wk, ck -> khb"),
    "Einsum that broadcasts": single("Einsum", IMAGE, noise(1, 4, 6, 3), equation="...ij,...jk"),
    "GridSample": single("GridSample", IMAGE, noise(2, 3, 9, 2), padding_mode="reflection"),
    "GridSample, cubic": single("GridSample", IMAGE, noise(2, 3, 9, 2) / 2, mode="bicubic"),
    "RoiAlign-10": single(
        "RoiAlign", IMAGE, BOXES, integers(1, 0), output_width=3, sampling_ratio=2, opset=10
    ),
    "RoiAlign": single(
        "RoiAlign", IMAGE, BOXES, integers(1, 0), output_height=4, sampling_ratio=3, spatial_scale=0.8
    ),
    "DeformConv": single(
        "DeformConv",
        IMAGE,
        noise(6, 2, 3, 2),
        noise(2, 24, 3, 4),
        noise(6),
        noise(2, 12, 3, 4),
        group=2,
        offset_group=2,
        strides=[2, 1],
        dilations=[1, 2],
        pads=[1, 0, 1, 0],
        opset=22,
    ),
    "Hardmax-11": single("Hardmax", IMAGE, axis=2, opset=11),
    "ScatterElements of a corner": single("ScatterElements", IMAGE[0, 0], integers(-1, 2)[None], noise(1, 2)),
    "ScatterND": single("ScatterND", IMAGE, np.array([[1, -1], [0, 2]]), noise(2, 5, 6)),
    "STFT": single("STFT", noise(2, 100, 1), np.array(7), noise(16)),
    "Gather by a table": single("Gather", IMAGE, np.array([[3, -1], [0, 3]]), axis=2),
    "Gather by a stride": single("Gather", IMAGE, np.array([5, 3, 1]), axis=-1),
    "GroupNormalization-18": single(
        "GroupNormalization", IMAGE, noise(2), noise(2, seed=1), num_groups=2, opset=18
    ),
    "LogSoftmax-11": single("LogSoftmax", IMAGE, axis=2, opset=11),
    "MatMul of vectors": single("MatMul", CHANNELS, noise(4, seed=1)),
    "Pad-7": single("Pad", IMAGE, pads=[0, 0, 1, -1, 0, 1, -2, 2], value=1.5, opset=7),
    "Pad that crops and reflects": single("Pad", IMAGE, integers(0, 0, -1, 2, 0, 0, 2, -1), mode="reflect"),
    "ReduceMean-13": single("ReduceMean", IMAGE, axes=[1, -1], keepdims=0, opset=13),
    "ReduceSum-11": single("ReduceSum", IMAGE, axes=[2], opset=11),
    "ReduceLogSumExp": single("ReduceLogSumExp", IMAGE * 100, integers(1, 3), keepdims=0),
    "Resize-10 nearest": single("Resize", IMAGE, floats([1, 1, 0.6, 1.5]), opset=10),
    "Resize-10 linear": single("Resize", IMAGE, floats([1, 1, 2, 1.5]), mode="linear", opset=10),
    "Resize by a scale that float32 rounds down": single(
        "Resize", noise(2, 10), None, floats([1, 0.7]), mode="linear"
    ),
    "Slice-7": single("Slice", IMAGE, starts=[1, -4], ends=[100, -1], axes=[1, 3], opset=7),
    "Slice backward from before the start": single("Slice", CHANNELS, *map(integers, (-9, -99, 0, -1))),
    "Softmax-11": single("Softmax", IMAGE, opset=11),
    "Squeeze-11": single("Squeeze", noise(1, 3, 1), axes=[-1], opset=11),
    "Unsqueeze-11": single("Unsqueeze", CHANNELS, axes=[2, 0], opset=11),
    "Upsample-7": single("Upsample", IMAGE, scales=[1.0, 1.0, 2.0, 3.0], mode="linear", opset=7),
}


@pytest.mark.parametrize("name", CASES)
def test_one_node(run, name):
    assert_agrees(run, *CASES[name])


def test_split_by_attribute(run):
    feeds = {"x": IMAGE}
    split = node("Split", "x", "a b", axis=-1, split=[1, 5])
    assert_agrees(run, model_of([split], feeds, outputs="a b", opset=11), feeds)


@pytest.mark.parametrize("source", ["float32", "bool", "uint8", "int32", "int64"])
@pytest.mark.parametrize("target", ["float32", "bool", "int8", "uint16", "int64"])
def test_cast(run, source, target):
    x = np.array([0, 0.5, 1, 2, 2.9, 100]).astype(source)
    assert_agrees(run, *single("CastLike", x, np.zeros(1, target), dtype=target))


@pytest.mark.parametrize("seed", range(6))
def test_max_pool_indices(run, seed):
    extents, window = draw_window(np.random.default_rng(seed))
    feeds = {"x": noise(2, 3, *extents)}
    pool = node("MaxPool", "x", "peaks y", storage_order=seed % 2, **window)
    model = model_of([pool], feeds, dtype=np.int64)
    np.testing.assert_array_equal(run(model, feeds)["y"], run_onnxruntime(model, feeds)["y"])
