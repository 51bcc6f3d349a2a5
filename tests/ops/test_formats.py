"""Packed blocks, powers of two, mel filters and unpooling, beyond what ONNX's own cases reach."""

import numpy as np
import pytest
from onnx import TensorProto
from onnx.reference import ReferenceEvaluator
from support.graphs import floats, integers, model_of, node, noise, single

from togi.errors import TogiError, UnsupportedError

BLOCK_BYTES = {
    "q4_0": 18,
    "q4_1": 20,
    "q5_0": 22,
    "q5_1": 24,
    "q8_0": 34,
    "q8_1": 36,
    "iq4_nl": 18,
    "mxfp4": 17,
    "q2_k": 84,
    "q3_k": 110,
    "q4_k": 144,
    "q5_k": 176,
    "q6_k": 210,
}


def packed(name, size):
    payload = np.random.default_rng(0).integers(0, 256, size, np.uint8)
    return single(
        "DequantizePacked", payload, opset=29, dtype=np.float32, format=f"gguf:{name}", shape=[3, 512]
    )


@pytest.mark.parametrize("name", BLOCK_BYTES)
def test_packed_blocks_decode_as_in_onnx_s_reference(run, name):
    model, feeds = packed(name, (6 if name.endswith("_k") else 48) * BLOCK_BYTES[name])
    with np.errstate(all="ignore"):
        (expected,) = ReferenceEvaluator(model).run(None, feeds)
    np.testing.assert_array_equal(run(model, feeds)["y"], expected)


def test_packed_blocks_of_another_format_or_length_are_refused(run):
    with pytest.raises(UnsupportedError, match="'gguf:iq1_s' is not supported"):
        run(*packed("iq1_s", 300))
    with pytest.raises(TogiError, match="it needs 864 bytes"):
        run(*packed("q4_0", 863))


@pytest.mark.parametrize("saturate", [0, 1])
@pytest.mark.parametrize(
    ("mode", "powers"), [("up", [1, 2, 2, 2]), ("nearest", [1, 1, 2, 2]), ("down", [1, 1, 1, 1])]
)
def test_rounding_to_a_power_of_two(run, mode, powers, saturate):
    scales = np.array([2.0**-127, 2.0**-126, 1, 2.0**126])
    feeds = {"x": floats([*np.outer(scales, [1, 1.25, 1.5, 1.75]).flat, 0, 3e38, np.inf, np.nan])}
    nodes = [
        node("Cast", "x", "power", to=TensorProto.FLOAT8E8M0, round_mode=mode, saturate=saturate),
        node("Cast", "power", to=TensorProto.FLOAT),
    ]
    beyond = [2.0**-127, 2.0**127, 2.0**127] if saturate else [np.nan] * 3
    actual = run(model_of(nodes, feeds, opset=25), feeds)["y"]
    np.testing.assert_array_equal(actual, floats([*np.outer(scales, powers).flat, *beyond, np.nan]))


@pytest.mark.parametrize(("bands", "length"), [(80, 400), (40, 511), (128, 64)])
def test_mel_filters_match_onnx_s_reference(run, bands, length):
    numbers = dict(zip("abcde", map(np.array, (bands, length, 16_000, 20.0, 7600.0)), strict=True))
    model = model_of([node("MelWeightMatrix", "a b c d e")], {}, numbers)
    np.testing.assert_allclose(run(model, {})["y"], ReferenceEvaluator(model).run(None, {})[0], atol=1e-7)


def test_unpooling_puts_each_peak_back(run):
    feeds, pairs = {"x": noise(2, 3, 4, 6)}, {"kernel_shape": [2, 2], "strides": [2, 2]}
    nodes = [node("MaxPool", "x", "peaks places", **pairs), node("MaxUnpool", "peaks places", **pairs)]
    tiles = feeds["x"].reshape(2, 3, 2, 2, 3, 2)
    expected = np.where(tiles == tiles.max(axis=(3, 5), keepdims=True), tiles, 0).reshape(2, 3, 4, 6)
    np.testing.assert_array_equal(run(model_of(nodes, feeds), feeds)["y"], expected)


def test_unpooling_checks_its_indices(run):
    feeds = {"x": noise(1, 1, 2), "places": integers(1, 4).reshape(1, 1, 2)}
    with pytest.raises(TogiError, match="out of range"):
        run(model_of([node("MaxUnpool", "x places", kernel_shape=[2], strides=[2])], feeds), feeds)
