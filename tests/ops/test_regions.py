"""RoiAlign and MaxRoiPool against ONNX Runtime."""

import numpy as np
import pytest
from support.free_dimensions import assert_right_for_all
from support.graphs import floats, integers, model_of, node, noise
from support.kernels import TARGETS
from support.peers import run_onnxruntime

import togi
from togi.errors import InputError
from togi.frontends import read_model

PICTURES = noise(2, 3, 9, 11)
# Small, large, partly outside, wholly outside, empty and inside out.
BOXES = floats([[1, 2, 4.5, 3], [0, 0, 21, 17], [-5, 6, 7, 30], [40, 40, 50, 44], [3, 3, 3, 3], [9, 8, 2, 1]])
IMAGES = integers(0, 1, 1, 0, 1, 0)
ALIGNED = {"x": PICTURES, "boxes": BOXES, "images": IMAGES}
POOLED = {"x": PICTURES, "regions": np.column_stack([floats(IMAGES), BOXES])}


def aligning(opset=19, **attributes):
    subject = node("RoiAlign", "x boxes images", output_height=2, output_width=3, **attributes)
    return model_of([subject], ALIGNED, opset=opset)


def pooling(**attributes):
    return model_of([node("MaxRoiPool", "x regions", pooled_shape=[2, 3], **attributes)], POOLED)


CASES = {
    "adaptive": (aligning(spatial_scale=0.5), ALIGNED),
    "adaptive in opset 10": (aligning(opset=10), ALIGNED),
    "adaptive maximum": (aligning(mode="max", spatial_scale=0.7), ALIGNED),
    "pooled": (pooling(), POOLED),
    "pooled at half size": (pooling(spatial_scale=0.5), POOLED),
}


@pytest.mark.parametrize("name", CASES)
def test_against_onnxruntime(run, name):
    model, feeds = CASES[name]
    np.testing.assert_allclose(run(model, feeds)["y"], run_onnxruntime(model, feeds)["y"], atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(("model", "feeds"), [CASES["adaptive"], CASES["pooled"]], ids=["aligned", "pooled"])
def test_wild_boxes_read_nothing_astray(model, feeds):
    boxes = list(feeds)[1]
    wild = [feeds | {boxes: np.where(feeds[boxes] > 3, x, feeds[boxes])} for x in (np.nan, np.inf, -1e30)]
    none = {name: x if name == "x" else x[:0] for name, x in feeds.items()}
    free = {name: ("boxes", *[None] * (x.ndim - 1)) for name, x in feeds.items()} | {
        "x": ("n", "c", "h", "w")
    }
    calls = [none, feeds, feeds | {"x": noise(1, 1, 1, 1)}, *wild]
    (declared,) = assert_right_for_all(read_model(model), calls, free, target=TARGETS[-1])
    assert not declared.pinned


def test_bad_boxes_are_errors():
    model = togi.compile(aligning(), cache=False)
    with pytest.raises(InputError, match="batch index is out of range"):
        model(PICTURES, BOXES, IMAGES + 1)
    with pytest.raises(InputError, match="bins are longer than 8192 pixels"):
        model(PICTURES, BOXES * 1e9, IMAGES)
