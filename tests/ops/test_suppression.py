import numpy as np
import onnx
import pytest
from support.graphs import floats, integers, noise
from support.one_node import assert_agrees, assert_same_outputs, one_node, tied

import togi
from togi.errors import InputError, ModelError
from togi.frontends import read_model
from togi.graph import evaluate_model

BOXES, SCORES = noise(2, 40, 4), tied(2, 3, 40)


def suppression(*inputs, **options):
    return one_node("NonMaxSuppression", inputs, [np.int64], **options)


@pytest.mark.parametrize("centred", [0, 1])
@pytest.mark.parametrize("constants", [(), (2, 3, 4)])
@pytest.mark.parametrize(
    "limits",
    [
        [],
        [integers(-1)],
        [integers(5)],
        [integers(2**63 - 1), floats([0.2])],
        [integers(9), floats([0.1]), floats([3])],
        [integers(9), floats([1]), floats([100])],
    ],
)
def test_limits_as_constants_and_as_data(run, limits, constants, centred):
    assert_agrees(run, *suppression(BOXES, SCORES, *limits, constants=constants, center_point_box=centred))


def test_boxes_with_no_area_and_overlaps_at_the_threshold(run):
    assert_agrees(run, *suppression(tied(1, 60, 4, kinds=4), tied(1, 2, 60), integers(60), floats([0.5])))


def test_thousands_of_boxes():
    centres, sides = noise(2, 5000, 2) * 20, np.abs(noise(2, 5000, 2, seed=1)) * 10
    inputs = (
        np.concatenate([centres, sides], 2),
        noise(2, 4, 5000),
        integers(3000),
        floats([0.3]),
        floats([-1]),
    )
    model, feeds = suppression(*inputs, center_point_box=1)
    assert_same_outputs(togi.compile(model, cache=False).run(feeds), model, feeds)


def test_nan_selects_each_box_at_most_once(run):
    boxes, scores = (np.where(tied(*x.shape) == 0, np.nan, x) for x in (BOXES, noise(*SCORES.shape)))
    triples = run(*suppression(boxes, scores, integers(40), floats([0.3])))["y0"]
    assert 0 < len(triples) == len(np.unique(triples, axis=0))
    assert ((triples >= 0) & (triples < scores.shape)).all()


def test_a_threshold_that_is_no_ratio_is_an_error(run):
    with pytest.raises(InputError, match="iou_threshold must be from 0 to 1"):
        run(*suppression(BOXES, SCORES, integers(1), floats([1.5])))


def test_scores_must_suit_the_boxes(run):
    with pytest.raises(ModelError, match=r"boxes of \[2, 40, 4\] do not suit scores of \[2, 3, 39\]"):
        run(*suppression(BOXES, SCORES[..., 1:]))


@pytest.mark.parametrize("least_score", [-9, 1.2, 9], ids=["all pass", "few pass", "none passes"])
def test_a_detector_whose_every_length_depends_on_the_one_before(least_score):
    model = onnx.parser.parse_model(
        """<ir_version: 10, opset_import: ["": 19]>
        detect (float[60, 4] boxes, float[60] scores, float least) => (float[?, 4] found)
        <int64[1] most = {20}, float iou = {0.1}, int64[1] first = {0}, int64[2] both = {0, 1},
         int64 box = {2}>
        {
            passes = Greater(scores, least)
            likely_boxes = Compress<axis = 0>(boxes, passes)
            likely_scores = Compress(scores, passes)
            passed = Shape(likely_scores)
            k = Min(passed, most)
            best_scores, best = TopK(likely_scores, k)
            best_boxes = Gather(likely_boxes, best)
            image_boxes = Unsqueeze(best_boxes, first)
            class_scores = Unsqueeze(best_scores, both)
            triples = NonMaxSuppression(image_boxes, class_scores, most, iou)
            kept = Gather<axis = 1>(triples, box)
            found = Gather(best_boxes, kept)
        }"""
    )
    feeds = {"boxes": noise(60, 4), "scores": noise(60), "least": floats(least_score)}
    assert_same_outputs(evaluate_model(read_model(model), feeds), model, feeds)
    assert_same_outputs(togi.compile(model, cache=False).run(feeds), model, feeds)
